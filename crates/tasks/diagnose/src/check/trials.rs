//! `--deep`: a real MPI job on the idle nodes, and a short measurement of their links.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    convert::Infallible,
    time::Duration,
};

use checks::{
    Report, Severity,
    cluster::{Evidence, MpiOutcome, MpiTrial, MpiWay, Record},
};
use connection::{
    Access, Selection,
    proof_job::{self, Verdict},
};
use fleet::Fleet;
use nodeset::NodeName;
use protocol::{
    STATE_DIR,
    evidence::{NodeEvidence, Pmix},
    wire::Exec,
};
use spec::Cluster;

use super::job::SlurmNode;

/// A healthy job takes a second or two, and some faults make it hang.
const JOB_SECONDS: u64 = 30;
const SEARCH_LIMIT: Duration = Duration::from_secs(150);

/// What the ranks of one job have printed.
#[derive(Clone, Default)]
struct Said {
    /// Each node's limit on locked memory inside the job.
    memlock: BTreeMap<NodeName, u64>,
    ways: Vec<MpiWay>,
}

impl Said {
    fn read(stdout: &str) -> Self {
        let limit = |line: &str| {
            let (node, kib) = line.strip_prefix("memlock ")?.split_once(' ')?;
            Some((node.parse().ok()?, kib.parse().ok()?))
        };
        let node = |host: &str| host.split('.').next()?.parse().ok();
        let way = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            ["way", from, to, way] => Some(MpiWay { from: node(from)?, to: node(to)?, is_tcp: way == "tcp" }),
            _ => None,
        };
        Self {
            memlock: stdout.lines().filter_map(limit).collect(),
            ways: stdout.lines().filter_map(way).collect(),
        }
    }
}

struct Runner<'a> {
    controller: SlurmNode<'a>,
    user: String,
    program: String,
    trials: Vec<MpiTrial>,
}

/// Nodes with an error stay out, since the job would only fail for it again.
fn sick_nodes(evidence: &Evidence) -> HashSet<String> {
    let findings = checks::cluster::judge(evidence).findings.into_iter();
    findings.filter(|finding| finding.severity == Severity::Error).flat_map(|finding| finding.nodes).collect()
}

pub fn run(fleet: &Fleet, evidence: &Evidence, selection: &Selection, nonce: &str) -> Vec<MpiTrial> {
    let is_meant =
        |record: &&Record| record.expected.duties.compute && selection.has(record.expected.name.as_str());
    let workers: Vec<_> =
        evidence.nodes.iter().filter(is_meant).filter(|record| record.found.is_ok()).collect();
    let Some(controller) = SlurmNode::on_controller(fleet, evidence) else {
        let nodes = workers.iter().map(|record| record.expected.name.clone()).collect();
        let outcome = MpiOutcome::NotRun("Slurm does not answer".to_owned());
        return vec![MpiTrial {
            nodes,
            user: String::new(),
            outcome,
            memlock: BTreeMap::new(),
            ways: Vec::new(),
        }];
    };
    let program = format!("{STATE_DIR}/check-{nonce}");
    let user = proof_job::choose_user(
        fleet,
        workers.iter().chain([&controller.record]).map(|record| &record.expected.name),
    );
    let mut runner = Runner { controller, user: user.to_owned(), program, trials: Vec::new() };
    let groups = runner.choose(&workers, &sick_nodes(evidence));
    let chosen: Vec<_> = groups.values().flatten().copied().collect();
    let compiled = runner.compile(&chosen);
    for ((partition, ..), nodes) in groups {
        let has_pmix =
            nodes.iter().all(|record| inventory(record).is_some_and(|found| found.pmix == Ok(Pmix::Loads)));
        let nodes: Vec<_> = nodes
            .iter()
            .map(|record| record.expected.name.clone())
            .filter(|name| compiled.contains(name))
            .collect();
        if !nodes.is_empty() {
            runner.try_group(&Job { partition: &partition, has_pmix, subnet: None }, &nodes);
        }
    }
    fleet.call_each(
        chosen
            .iter()
            .map(|record| (record.expected.name.clone(), Exec::new(["rm", "-f", &runner.program], 10))),
    );
    runner.trials
}

fn inventory(record: &Record) -> Option<&protocol::evidence::Inventory> {
    record.found.as_ref().ok().and_then(|found: &NodeEvidence| found.inventory.as_ref())
}

#[derive(Clone, Copy)]
struct Job<'a> {
    partition: &'a str,
    has_pmix: bool,
    /// Holds Open MPI to this subnet.
    subnet: Option<&'a str>,
}

impl<'a> Runner<'a> {
    fn note(&mut self, nodes: &[NodeName], outcome: MpiOutcome, Said { memlock, ways }: Said) {
        self.trials.push(MpiTrial { nodes: nodes.to_vec(), user: self.user.clone(), outcome, memlock, ways });
    }

    fn leave_out(&mut self, record: &Record, why: &str) {
        self.note(
            std::slice::from_ref(&record.expected.name),
            MpiOutcome::NotRun(why.to_owned()),
            Said::default(),
        );
    }

    /// One job can span neither two partitions nor two releases of Open MPI.
    fn choose<'r>(
        &mut self,
        workers: &[&'r Record],
        sick: &HashSet<String>,
    ) -> BTreeMap<(String, String), Vec<&'r Record>> {
        let view = inventory(self.controller.record).and_then(|found| found.view.as_ref()?.as_ref().ok());
        let statuses = view.and_then(|view| slurm::nodes::parse(&view.nodes).ok()).unwrap_or_default();
        let statuses: HashMap<_, _> = statuses.iter().map(|status| (status.name.as_str(), status)).collect();
        let partitions = view.into_iter().flat_map(|view| slurm::records::one_a_line(&view.partitions));
        let is_up =
            |partition: &slurm::records::Record| partition.get("State").is_some_and(|state| state == "UP");
        let open: HashSet<_> =
            partitions.filter(is_up).filter_map(|mut partition| partition.remove("PartitionName")).collect();
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &record in workers {
            let name = record.expected.name.as_str();
            let idle = statuses.get(name).filter(|status| status.is_idle());
            match idle.map(|status| status.partitions.iter().find(|name| open.contains(*name))) {
                _ if sick.contains(name) => self.leave_out(record, "it has an error, so it got no job"),
                None => self.leave_out(record, "it is not idle, so it got no job"),
                Some(None) => self.leave_out(record, "it is in no open partition"),
                Some(Some(partition)) => {
                    let system = inventory(record).map(|found| found.system.clone()).unwrap_or_default();
                    groups.entry((partition.clone(), system)).or_default().push(record);
                }
            }
        }
        groups
    }

    /// On each node, so that it needs no share. A login shell finds an MPI that is not on the usual path.
    fn compile(&mut self, nodes: &[&Record]) -> HashSet<NodeName> {
        const NOT_FOUND: i32 = 127;
        let script = "umask 022; exec mpicc -o \"$0\" -x c -";
        let exec = Exec {
            stdin: include_str!("trial.c").into(),
            ..Exec::new(["bash", "-lc", script, &self.program], 120)
        };
        let answers = self
            .controller
            .fleet
            .call_each(nodes.iter().map(|record| (record.expected.name.clone(), exec.clone())));
        let mut compiled = HashSet::new();
        for (node, answer) in answers {
            let outcome = match answer {
                Ok(output) if output.succeeded() => {
                    compiled.insert(node);
                    continue;
                }
                Ok(output) if output.code == Some(NOT_FOUND) => {
                    MpiOutcome::NotRun("it has no mpicc".to_owned())
                }
                Ok(output) => MpiOutcome::Failed(format!("mpicc fails: {}", output.complaint())),
                Err(fault) => MpiOutcome::NotRun(fault.to_string()),
            };
            self.note(&[node], outcome, Said::default());
        }
        compiled
    }

    fn try_group(&mut self, job: &Job, nodes: &[NodeName]) {
        let (verdict, said) = self.launch(job, nodes);
        // The site's rules keep our own user out.
        if matches!(verdict, Verdict::NotStarted(_)) && self.user != "root" {
            let user = std::mem::replace(&mut self.user, "root".to_owned());
            self.try_group(job, nodes);
            self.user = user;
            return;
        }
        let Verdict::Failed(why) = verdict else { return self.note(nodes, outcome(verdict), said) };
        let subnet =
            self.controller.record.expected.ports.first().map(|port| port.address.trunc().to_string());
        let passes = |job: &Job| matches!(self.launch(job, nodes).0, Verdict::Passed);
        if nodes.len() > 1 && passes(&Job { subnet: subnet.as_deref(), ..*job }) {
            // A failure that does not come back says nothing about interfaces.
            let outcome = if passes(job) { MpiOutcome::Passed } else { MpiOutcome::PassedOnSubnet(why) };
            return self.note(nodes, outcome, said);
        }
        let run = |nodes: &[NodeName]| Ok::<_, Infallible>(self.launch(job, nodes).0);
        let Ok(found) = proof_job::find_culprits(nodes, &why, SEARCH_LIMIT, run);
        for suspects in found {
            self.note(suspects.nodes, outcome(suspects.verdict), said.clone());
        }
    }

    fn launch(&self, job: &Job, nodes: &[NodeName]) -> (Verdict, Said) {
        let mut argv = proof_job::launcher(job.has_pmix, job.partition, nodes, "beowright-check");
        let starter: &[&str] = if job.has_pmix {
            &["--kill-on-bad-exit", "--mpi=pmix"]
        } else {
            &["bash", "-lc", "exec mpirun --allow-run-as-root \"$@\"", "-"]
        };
        let rank = ["sh", "-c", "echo memlock $SLURMD_NODENAME $(ulimit -l); exec \"$0\"", &self.program];
        argv.extend(starter.iter().chain(&rank).map(|&word| word.to_owned()));
        let mut exec = Exec { argv, user: Some(self.user.clone()), ..self.controller.exec(&[], JOB_SECONDS) };
        for subnet in job.subnet.iter() {
            exec.env.extend(
                ["btl", "oob"].map(|part| (format!("OMPI_MCA_{part}_tcp_if_include"), (*subnet).to_owned())),
            );
            exec.env.push(("OMPI_MCA_btl_tcp_if_exclude".to_owned(), String::new()));
        }
        let output = match self.controller.call(exec) {
            Ok(output) => output,
            Err(why) => return (Verdict::NotStarted(why), Said::default()),
        };
        (proof_job::judge(&output, nodes), Said::read(&output.stdout))
    }
}

fn outcome(verdict: Verdict) -> MpiOutcome {
    match verdict {
        Verdict::Passed => MpiOutcome::Passed,
        Verdict::Busy => MpiOutcome::NotRun("busy".to_owned()),
        Verdict::NotStarted(why) => MpiOutcome::NotRun(why),
        Verdict::Failed(why) => MpiOutcome::Failed(why),
    }
}

/// Among the healthy nodes, since a fault that is known would show again as a slow link.
pub fn measure_links(
    cluster: &Cluster,
    evidence: &Evidence,
    selection: &Selection,
    access: &Access,
) -> Report {
    let sick = sick_nodes(evidence);
    let workers = selection.nodes(cluster).filter(|node| node.roles.compute);
    let healthy = workers.filter(|node| !sick.contains(node.name.as_str())).map(|node| node.name.clone());
    bench::quick_net(cluster, &Selection::of(healthy), access)
}
