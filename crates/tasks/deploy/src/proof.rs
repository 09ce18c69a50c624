//! Runs a short MPI job on idle nodes, as a user would.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use connection::{
    Connection, Error, NodeFailure, Report, Unproven,
    proof_user::{self, Admission},
    registration,
};
use nodeset::NodeName;
use plan::{Site, derived::options::option};
use protocol::{
    Account, Problem, STATE_DIR, Subject,
    wire::{Exec, Output},
};
use slurm::nodes::{NodeStatus, Reason};
use spec::Cluster;

use crate::culprits;

const PROGRAM: &str = include_str!("proof.c");
/// The search for the nodes that spoil a job ends after this long.
const SEARCH_LIMIT: Duration = Duration::from_secs(300);
/// For the site's `Epilog`, whose failure shows only once it has ended.
const EPILOG_LIMIT: Duration = Duration::from_secs(60);
const JOB_NAME: &str = "beowright-proof";
/// Slurm's reasons for a node on which the site's script has failed.
const SCRIPT_FAILURES: [&str; 3] = ["Prolog error", "Epilog error", "Prolog/Epilog failure"];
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
    /// Other jobs came first.
    Busy,
    /// Slurm gave the job no nodes for another reason, which says nothing about them either.
    NotStarted(String),
    Failed(String),
}

struct Prover<'a, 'c> {
    connection: &'a mut Connection<'c>,
    cluster: &'a Cluster,
    site: &'a Site,
    program: String,
    user: &'static str,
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
    let machines = cluster.nodes.iter().zip(&site.profiles);
    let releases: HashMap<_, _> =
        machines.filter_map(|(node, machine)| Some((&node.name, machine.as_ref()?.platform.name))).collect();
    let is_open = |name: &&String| {
        let partition = cluster.slurm.partitions.iter().find(|partition| partition.name == **name);
        partition.is_some_and(|partition| {
            option(&partition.options, "State").is_none_or(|state| state.eq_ignore_ascii_case("up"))
        })
    };
    for (node, status) in due {
        let is_for_script = |reason: &&Reason| SCRIPT_FAILURES.contains(&reason.text.as_str());
        if let Some(reason) = status.reason.as_ref().filter(is_for_script) {
            connection.drop_out(taken_out(node, "Slurm has taken it out", reason));
        }
    }
    // A job would only drain these.
    let lacking = connection.failures.iter().filter(|failed| failed.failure.resource == Subject::Programs);
    let lacking: HashSet<_> = lacking.map(|failed| &failed.node).collect();
    for (node, status) in due.iter().filter(|(node, _)| connection.is_in(node) && !lacking.contains(node)) {
        let reason = match status.partitions.iter().find(is_open) {
            Some(partition) if status.is_idle() => {
                groups.entry((partition, releases.get(node).copied())).or_default().push(node.clone());
                continue;
            }
            None => "in no open partition".to_owned(),
            Some(_) if status.drain => "drained".to_owned(),
            Some(_) if status.cpus_allocated > 0 => "busy".to_owned(),
            Some(_) => status.flags.first().unwrap_or(&status.state).clone(),
        };
        report.unproven.push(Unproven { node: node.clone(), reason });
    }
    let idle: Vec<_> = groups.values().flatten().cloned().collect();
    if idle.is_empty() {
        return Ok(());
    }
    connection.progress(&format!("a proof job on {}", nodeset::fold(&idle)));
    let user = proof_user::choose(&connection.fleet, idle.iter().chain([&connection.controller]));
    let mut prover = Prover { connection, cluster, site, program: format!("{STATE_DIR}/proof"), user };
    prover.compile(&idle);
    let outcome = groups
        .into_iter()
        .try_for_each(|((partition, _), nodes)| prover.prove_partition(partition, nodes, report));
    let remove = Exec::new(["rm", "-f", &prover.program], 10);
    prover.connection.fleet.call_each(idle.into_iter().map(|node| (node, remove.clone())));
    outcome
}

fn taken_out(node: &NodeName, what: &str, reason: &Reason) -> NodeFailure {
    let next = format!(
        "read slurmd's log there and mend the cause; then `beowright node resume {node}`, and apply again"
    );
    NodeFailure::new(node, Subject::ProofJob, Problem::new(format!("{what}: {}", reason.text), next))
}

impl Prover<'_, '_> {
    /// On each node, which proves its compiler too and needs no share.
    fn compile(&mut self, nodes: &[NodeName]) {
        let exec =
            Exec { stdin: PROGRAM.into(), ..Exec::new(["mpicc", "-o", &self.program, "-x", "c", "-"], 120) };
        for (node, output) in self.connection.ask_each(nodes.iter().map(|node| (node.clone(), exec.clone())))
        {
            if !output.succeeded() {
                self.fail(&node, format!("mpicc fails: {}", output.complaint()).into());
            }
        }
    }

    fn fail(&mut self, node: &NodeName, message: Problem) {
        self.connection.drop_out(NodeFailure::new(node, Subject::ProofJob, message));
    }

    fn prove_partition(
        &mut self,
        partition: &str,
        mut nodes: Vec<NodeName>,
        report: &mut Report,
    ) -> Result<(), Error> {
        nodes.retain(|node| self.connection.is_in(node));
        let verdict = self.run(partition, &nodes)?;
        // A limit may allow no job that large. If it allows one at all, the nodes are proven in parts.
        if let (Verdict::NotStarted(_), [first, _, ..]) = (&verdict, &nodes[..])
            && !matches!(self.run(partition, std::slice::from_ref(first))?, Verdict::NotStarted(_))
        {
            let mut halves = nodes.chunks(nodes.len().div_ceil(2));
            return halves.try_for_each(|half| self.prove_partition(partition, half.to_vec(), report));
        }
        let verdict = match verdict {
            Verdict::Failed(why) => self.without_culprits(partition, &nodes, &why, report)?,
            // Slurm lets such a job wait, and does not say why.
            Verdict::Busy | Verdict::NotStarted(_)
                if Admission::to(self.cluster, partition) == Admission::Closed =>
            {
                Verdict::NotStarted(format!(
                    "the partition {partition} has AllowAccounts; add the account {} to that list",
                    Account::PROOF
                ))
            }
            verdict => verdict,
        };
        nodes.retain(|node| self.connection.is_in(node));
        for node in nodes {
            match &verdict {
                Verdict::Passed => report.proven.push(node),
                Verdict::Busy => report.unproven.push(Unproven { node, reason: "busy".to_owned() }),
                Verdict::NotStarted(why) => report.unproven.push(Unproven { node, reason: why.clone() }),
                Verdict::Failed(why) => {
                    let next = "check that no firewall stands between the nodes, and read slurmd's log there";
                    self.fail(&node, Problem::new(format!("an MPI job fails: {why}"), next));
                }
            }
        }
        Ok(())
    }

    /// Fails the nodes that have spoilt the job, and tries the others once more.
    fn without_culprits(
        &mut self,
        partition: &str,
        nodes: &[NodeName],
        why: &str,
        report: &mut Report,
    ) -> Result<Verdict, Error> {
        for suspects in culprits::find(nodes, why, SEARCH_LIMIT, |nodes| self.run(partition, nodes))? {
            if let ([node], Verdict::Failed(why)) = (suspects.nodes, suspects.verdict) {
                self.fail(
                    node,
                    Problem::new(format!("an MPI job fails on it: {why}"), "read slurmd's log there"),
                );
            }
        }
        let verdict = self.run(partition, nodes)?;
        if matches!(verdict, Verdict::Passed) && nodes.iter().all(|node| self.connection.is_in(node)) {
            report
                .warnings
                .push(format!("{}: an MPI job failed once, and then passed: {why}", nodeset::fold(nodes)));
        }
        Ok(verdict)
    }

    /// On those of `nodes` that are still in. One that Slurm takes out meanwhile fails, and the rest go on without it.
    fn run(&mut self, partition: &str, nodes: &[NodeName]) -> Result<Verdict, Error> {
        let mut nodes = nodes.to_vec();
        loop {
            nodes.retain(|node| self.connection.is_in(node));
            if nodes.is_empty() {
                return Ok(Verdict::Passed);
            }
            let verdict = self.submit(partition, &nodes)?;
            if !self.fail_those_taken_out(&nodes)? || matches!(verdict, Verdict::Passed) {
                return Ok(verdict);
            }
        }
    }

    /// As root where a rule on users or groups keeps our own out.
    fn submit(&self, partition: &str, nodes: &[NodeName]) -> Result<Verdict, Error> {
        let submit = |user: Option<&str>| {
            let exec =
                Exec { user: user.map(str::to_owned), ..Exec::new(self.command(partition, nodes), 100) };
            self.connection.ask_controller(exec).map(|output| judge(&output, nodes))
        };
        match submit(Some(self.user))? {
            Verdict::NotStarted(_) => submit(None),
            verdict => Ok(verdict),
        }
    }

    /// Returns whether there were any.
    fn fail_those_taken_out(&mut self, nodes: &[NodeName]) -> Result<bool, Error> {
        let (named, owned) = (format!("--name={JOB_NAME}"), format!("--user={},root", self.user));
        let (ours, began) = (["squeue", "--all", "--noheader", &named, &owned], self.connection.stopwatch());
        while began.elapsed() < EPILOG_LIMIT
            && self.connection.slurm(&ours)?.is_ok_and(|jobs| !jobs.is_empty())
        {
            self.connection.sleep(Duration::from_millis(100).max(began.elapsed() / 8));
        }
        let statuses = registration::statuses(self.connection)?.unwrap_or_default();
        let out = statuses.iter().filter(|status| status.drain || status.state == "down");
        let reasons: HashMap<_, _> =
            out.filter_map(|status| Some((status.name.as_str(), status.reason.as_ref()?))).collect();
        for (node, reason) in nodes.iter().filter_map(|node| Some((node, reasons.get(node.as_str())?))) {
            self.connection.drop_out(taken_out(node, "Slurm took it out when the job ran", reason));
        }
        Ok(nodes.iter().any(|node| !self.connection.is_in(node)))
    }

    fn command(&self, partition: &str, nodes: &[NodeName]) -> Vec<String> {
        let mut argv = launcher(self.site.has_pmix, partition, nodes, JOB_NAME);
        if let Admission::Labelled(account) = Admission::to(self.cluster, partition) {
            argv.push(format!("--account={account}"));
        }
        let mut add = |words: &[&str]| argv.extend(words.iter().map(|&word| word.to_owned()));

        if !self.site.has_pmix {
            add(&["mpirun", "--allow-run-as-root"]);
        } else if option(&self.cluster.slurm.options, "MpiDefault").is_some()
            || self.cluster.slurm.defaults == spec::SlurmDefaults::Slurm
        {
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
        Some(why) if BUSY.iter().any(|words| why.contains(words)) => Verdict::Busy,
        Some(why) if RULES.iter().any(|words| why.to_lowercase().contains(words)) => {
            Verdict::NotStarted(format!("Slurm would not start the job: {why}"))
        }
        Some(why) => Verdict::Failed(why.to_owned()),
        None if !output.succeeded() && output.stderr.lines().any(denies_task_prolog) => {
            Verdict::NotStarted("the job's user may not run the TaskProlog".to_owned())
        }
        None if !output.succeeded() => Verdict::Failed(output.complaint()),
        None if nodes.iter().all(|node| said.contains(&(Some(node.as_str()), Some(nodes.len())))) => {
            Verdict::Passed
        }
        None => Verdict::Failed("its ranks did not find each other".to_owned()),
    }
}

/// A site may keep it for a group of its people.
fn denies_task_prolog(line: &str) -> bool {
    line.contains("task_prolog") && line.contains("Permission denied")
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
        assert!(matches!(busy, Verdict::Busy));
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

    #[test]
    fn a_task_prolog_for_one_group_says_nothing_of_the_nodes() {
        let denied = "slurmstepd: error: Could not run slurm task_prolog [/opt/p]: Permission denied\n";
        assert!(matches!(verdict(1, "", denied), Verdict::NotStarted(_)));
        assert!(matches!(verdict(1, "", "error: TaskProlog failed status=1\n"), Verdict::Failed(_)));
    }
}
