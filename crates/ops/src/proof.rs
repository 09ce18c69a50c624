//! Runs a short MPI job on idle nodes, as a user would.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use model::{
    STATE_DIR,
    wire::{Exec, Output},
};
use nodeset::NodeName;
use plan::{Site, services::slurm_conf::option};
use slurm::nodes::NodeStatus;
use spec::Cluster;

use crate::{Error, NodeFailure, Report, Unproven, connection::Connection, culprits};

const PROGRAM: &str = include_str!("proof.c");
const RESOURCE: &str = "proof job";
/// The search for the nodes that spoil a job ends after this long.
const SEARCH_LIMIT: Duration = Duration::from_secs(300);
/// Slurm's words for a job that must wait, and for one that the site's rules keep out. Neither is a fault.
const BUSY: [&str; 4] = ["busy", "Immediate", "Connection timed out", "Required node not available"];
const RULES: [&str; 9] = [
    "permission denied",
    "not permitted",
    "account",
    "qos",
    "policy",
    "node count",
    "time limit",
    "partition",
    "reservation",
];

pub enum Verdict {
    Passed,
    /// Slurm gave the job no nodes, which says nothing about them.
    NotStarted(String),
    Failed(String),
}

struct Prover<'a, 'c> {
    connection: &'a mut Connection<'c>,
    cluster: &'a Cluster,
    site: &'a Site,
    program: String,
}

pub fn prove(
    connection: &mut Connection,
    cluster: &Cluster,
    site: &Site,
    due: &[(NodeName, NodeStatus)],
    report: &mut Report,
) -> Result<(), Error> {
    // One job can span neither two partitions nor two releases of Open MPI.
    let mut groups: BTreeMap<(&str, Option<&str>), Vec<NodeName>> = BTreeMap::new();
    let machines = cluster.nodes.iter().zip(&site.machines);
    let releases: HashMap<_, _> =
        machines.filter_map(|(node, machine)| Some((&node.name, machine.as_ref()?.release.name))).collect();
    let is_open = |name: &&String| {
        let partition = cluster.slurm.partitions.iter().find(|partition| partition.name == **name);
        partition.is_some_and(|partition| {
            option(&partition.options, "State").is_none_or(|state| state.eq_ignore_ascii_case("up"))
        })
    };
    for (node, status) in due.iter().filter(|(node, _)| connection.is_in(node)) {
        let reason = match status.partitions.iter().find(is_open) {
            Some(partition) if status.is_idle() => {
                groups.entry((partition, releases.get(node).copied())).or_default().push(node.clone());
                continue;
            }
            None => "in no open partition".to_owned(),
            Some(_) if status.cpus_allocated > 0 => "busy".to_owned(),
            Some(_) if status.drain => "drained".to_owned(),
            Some(_) => status.flags.first().unwrap_or(&status.state).clone(),
        };
        report.unproven.push(Unproven { node: node.clone(), reason });
    }
    let idle: Vec<_> = groups.values().flatten().cloned().collect();
    if idle.is_empty() {
        return Ok(());
    }
    connection.progress(&format!("a proof job on {}", nodeset::fold(&idle)));
    let mut prover = Prover { connection, cluster, site, program: format!("{STATE_DIR}/proof") };
    prover.compile(&idle);
    let outcome = groups
        .into_iter()
        .try_for_each(|((partition, _), nodes)| prover.prove_partition(partition, nodes, report));
    let remove = Exec::new(["rm", "-f", &prover.program], 10);
    prover.connection.fleet.call_each(idle.into_iter().map(|node| (node, remove.clone())));
    outcome
}

impl Prover<'_, '_> {
    /// On each node, which proves its compiler too and needs no share.
    fn compile(&mut self, nodes: &[NodeName]) {
        let exec =
            Exec { stdin: PROGRAM.into(), ..Exec::new(["mpicc", "-o", &self.program, "-x", "c", "-"], 120) };
        for (node, output) in self.connection.ask_each(nodes.iter().map(|node| (node.clone(), exec.clone())))
        {
            if !output.succeeded() {
                self.fail(&node, format!("mpicc fails: {}", output.complaint()));
            }
        }
    }

    fn fail(&mut self, node: &NodeName, message: String) {
        self.connection.drop_out(NodeFailure::new(node, RESOURCE, message));
    }

    fn prove_partition(
        &mut self,
        partition: &str,
        mut nodes: Vec<NodeName>,
        report: &mut Report,
    ) -> Result<(), Error> {
        nodes.retain(|node| self.connection.is_in(node));
        let mut verdict = self.run(partition, &nodes)?;
        if let Verdict::Failed(why) = &verdict {
            for suspects in culprits::find(&nodes, why, SEARCH_LIMIT, |nodes| self.run(partition, nodes))? {
                if let ([node], Verdict::Failed(why)) = (suspects.nodes, suspects.verdict) {
                    self.fail(
                        node,
                        format!("an MPI job fails on it: {why}\n  next: read slurmd's log there"),
                    );
                }
            }
            let has_culprits = nodes.extract_if(.., |node| !self.connection.is_in(node)).count() > 0;
            let warning =
                format!("{}: an MPI job failed once, and then passed: {why}", nodeset::fold(&nodes));
            verdict = self.run(partition, &nodes)?;
            report.warnings.extend((!has_culprits && matches!(verdict, Verdict::Passed)).then_some(warning));
        }
        for node in nodes {
            match &verdict {
                Verdict::Passed => report.proven.push(node),
                Verdict::NotStarted(why) => report.unproven.push(Unproven { node, reason: why.clone() }),
                Verdict::Failed(why) => {
                    let next = "check that no firewall stands between the nodes, and read slurmd's log there";
                    self.fail(&node, format!("an MPI job fails: {why}\n  next: {next}"));
                }
            }
        }
        Ok(())
    }

    /// As the first user, or as root where there is none or the partition keeps that user out.
    fn run(&self, partition: &str, nodes: &[NodeName]) -> Result<Verdict, Error> {
        if nodes.is_empty() {
            return Ok(Verdict::Passed);
        }
        let mut verdict = Verdict::Passed;
        for user in self.cluster.users.first().map(|user| Some(user.name.clone())).into_iter().chain([None]) {
            let output = self
                .connection
                .ask_controller(Exec { user, ..Exec::new(self.command(partition, nodes), 100) })?;
            verdict = judge(&output, nodes);
            if !matches!(&verdict, Verdict::NotStarted(why) if why != "busy") {
                break;
            }
        }
        Ok(verdict)
    }

    fn command(&self, partition: &str, nodes: &[NodeName]) -> Vec<String> {
        let mut argv = launcher(self.site.has_pmix, partition, nodes, "beowright-proof");
        let mut add = |words: &[&str]| argv.extend(words.iter().map(|&word| word.to_owned()));

        if !self.site.has_pmix {
            add(&["mpirun", "--allow-run-as-root"]);
        } else if option(&self.cluster.slurm.options, "MpiDefault").is_some() {
            add(&["--kill-on-bad-exit", "--mpi=pmix"]);
        } else {
            add(&["--kill-on-bad-exit"]);
        }
        add(&[&self.program]);
        argv
    }
}

/// The words that ask Slurm for one rank on each node, at once or not at all.
pub fn launcher(has_pmix: bool, partition: &str, nodes: &[NodeName], job_name: &str) -> Vec<String> {
    let mut argv = vec![
        if has_pmix { "srun" } else { "salloc" }.to_owned(),
        format!("--partition={partition}"),
        format!("--nodelist={}", nodeset::fold(nodes)),
        format!("--nodes={}", nodes.len()),
        format!("--job-name={job_name}"),
    ];
    argv.extend(["--ntasks-per-node=1", "--time=1", "--immediate=10", "--chdir=/tmp"].map(str::to_owned));
    argv
}

pub fn judge(output: &Output, nodes: &[NodeName]) -> Verdict {
    // A host name may have a domain.
    let said = output.stdout.lines().filter_map(|line| line.strip_prefix("proof ")?.split_once(' '));
    let said: HashSet<_> = said.map(|(host, ranks)| (host.split('.').next(), ranks.parse().ok())).collect();
    let refusal = ["Unable to allocate resources: ", "Job submit/allocate failed: "]
        .iter()
        .find_map(|start| output.stderr.split_once(start));
    match refusal.and_then(|(_, rest)| rest.lines().next()) {
        Some(why) if BUSY.iter().any(|words| why.contains(words)) => Verdict::NotStarted("busy".to_owned()),
        Some(why) if RULES.iter().any(|words| why.to_lowercase().contains(words)) => {
            Verdict::NotStarted(format!("Slurm would not start the job: {why}"))
        }
        Some(why) => Verdict::Failed(why.to_owned()),
        None if !output.succeeded() => Verdict::Failed(output.complaint()),
        None if nodes.iter().all(|node| said.contains(&(Some(node.as_str()), Some(nodes.len())))) => {
            Verdict::Passed
        }
        None => Verdict::Failed("its ranks did not find each other".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(code: i32, stdout: &str, stderr: &str) -> Verdict {
        let output =
            Output { code: Some(code), timed_out: false, stdout: stdout.into(), stderr: stderr.into() };
        judge(&output, &["a".parse().unwrap(), "b".parse().unwrap()])
    }

    #[test]
    fn ranks_that_each_ran_alone_prove_nothing() {
        assert!(matches!(verdict(0, "proof b 2\nproof a 2\n", ""), Verdict::Passed));
        assert!(matches!(verdict(0, "proof a 1\nproof b 1\n", ""), Verdict::Failed(_)));
    }

    #[test]
    fn a_job_that_got_no_nodes_is_no_failure() {
        let busy = verdict(1, "", "srun: error: Unable to allocate resources: Requested nodes are busy\n");
        assert!(matches!(busy, Verdict::NotStarted(why) if why == "busy"));
    }

    #[test]
    fn a_job_that_slurm_cannot_place_at_all_is_one() {
        for why in
            ["Requested node configuration is not available", "Socket timed out on send/recv operation"]
        {
            let stderr = format!("srun: error: Unable to allocate resources: {why}\n");
            assert!(matches!(verdict(1, "", &stderr), Verdict::Failed(_)));
        }
    }
}
