//! The nodes of one measurement.

use std::collections::{BTreeMap, HashSet};

use checks::{Report, Rule};
use connection::{Connection, Error, Slurm, target};
use nodeset::NodeName;
use protocol::{
    Problem, Subject,
    bench::{Release, Timed, Timing},
    wire::Exec,
};
use spec::Node;

use super::{Outcome, Request, allocation::Job};

/// Reads the site's profile first, since that is what puts a Slurm or an MPI from source on the `PATH`.
const AS_AT_LOGIN: &str = r#"PATH=$PATH:/usr/local/sbin:/usr/local/bin; . /etc/profile >/dev/null 2>&1 </dev/null
eval "$BEOWRIGHT_SETUP" >&2 </dev/null || exit; exec "$@""#;

pub struct Site<'a> {
    pub request: &'a Request<'a>,
    pub connection: Connection<'a>,
    /// Those that are still in, in the order of the cluster file.
    pub nodes: Vec<&'a Node>,
    pub jobs: Vec<Job>,
    pub report: Report,
    /// Tells this measurement's connections and folders from any other's.
    pub token: u64,
    /// Nodes by the reason for which they were left out.
    left_out: BTreeMap<String, Vec<NodeName>>,
}

impl<'a> Site<'a> {
    /// Connects to the controller and to `nodes`. Nothing is held yet.
    pub fn open(request: &'a Request<'a>, nodes: Vec<&'a Node>) -> Result<Self, Error> {
        let mut connection = Connection::to_slurm(request.cluster, request.access)?;
        connection.reach(&nodes.iter().map(|node| target(request.cluster, node)).collect::<Vec<_>>())?;
        let token =
            getrandom::u64().map_err(|error| Error::failed(format!("cannot draw a number: {error}")))?;
        let (jobs, report, left_out) = Default::default();
        let mut site = Self { request, connection, nodes, jobs, report, token, left_out };
        site.forget_dropped();
        Ok(site)
    }

    pub fn names(&self) -> Vec<NodeName> {
        self.nodes.iter().map(|node| node.name.clone()).collect()
    }

    /// Leaves out each node for which there is a reason.
    pub fn leave_out(&mut self, reason: impl Fn(&Node) -> Option<String>) {
        let left_out = &mut self.left_out;
        self.nodes.retain(|node| {
            reason(node).map(|reason| left_out.entry(reason).or_default().push(node.name.clone())).is_none()
        });
    }

    pub fn forget_dropped(&mut self) {
        let failures = self.connection.failures.iter();

        let why: BTreeMap<_, _> = failures
            .map(|failed| (failed.node.clone(), failed.failure.message.headline().to_owned()))
            .collect();
        self.leave_out(|node| why.get(&node.name).cloned());
    }

    /// Without Slurm's word, a node's own processes tell whether it runs a job.
    pub fn leave_out_those_with_jobs(&mut self) {
        let look = Exec::new(["sh", "-c", r"grep -qsa '^slurmstepd: \[' /proc/[0-9]*/cmdline"], 20);
        let answers = self.connection.ask_each(self.names().into_iter().map(|node| (node, look.clone())));
        let busy: HashSet<_> =
            answers.into_iter().filter(|(_, found)| found.succeeded()).map(|(node, _)| node).collect();
        self.forget_dropped();
        self.leave_out(|node| busy.contains(&node.name).then(|| "it runs a job".to_owned()));
    }

    pub fn need(&self, least: usize) -> Result<(), Error> {
        if self.nodes.len() >= least {
            return Ok(());
        }
        let cause = if least == 1 {
            "no node is free to measure"
        } else {
            "fewer than two nodes are free to measure"
        };
        let reasons = self.reasons().map(|reason| format!("\n  {reason}")).collect::<String>();
        Err(Error::Failed(Problem::new(
            format!("{cause}{reasons}"),
            "try again later, or give busy nodes a longer --wait",
        )))
    }

    pub fn reasons(&self) -> impl Iterator<Item = String> {
        self.left_out.iter().map(|(reason, nodes)| format!("{} left out: {reason}", nodeset::fold(nodes)))
    }

    pub fn command<S: AsRef<str>>(&self, argv: impl IntoIterator<Item = S>, seconds: u64) -> Exec {
        let mut exec = Exec::new(["bash", "-c", AS_AT_LOGIN, "bash"], seconds);
        exec.argv.extend(argv.into_iter().map(|word| word.as_ref().to_owned()));
        exec.env.push(("BEOWRIGHT_SETUP".to_owned(), self.request.setup.clone().unwrap_or_default()));
        exec
    }

    pub fn run(&self, node: &NodeName, exec: Exec) -> Result<Timing, Error> {
        self.connection.fleet.call(node, Timed(exec)).map_err(|fault| Error::on(node, Subject::Node, fault))
    }

    /// On the controller, as after a login.
    pub fn slurm(&self) -> Slurm<'_> {
        let Connection { fleet, controller, .. } = &self.connection;
        Slurm::through(Some(controller), move |exec| {
            Ok(fleet.call(controller, Timed(self.command(exec.argv, exec.seconds)))?.output)
        })
    }

    /// What was left out is listed as skipped for `rule`.
    pub fn finish<R>(mut self, rule: &Rule, results: R, figures: Vec<checks::bench::Figure>) -> Outcome<R> {
        let mut report = std::mem::take(&mut self.report);
        report.skipped.extend(self.reasons().map(|reason| rule.skipped(reason)));
        let nodes = self.nodes.iter().map(|node| node.name.to_string()).collect();
        let jobs = self.jobs.iter().map(|job| job.id.clone()).collect();
        Outcome { results, nodes, jobs, figures, comparison: None, report }
    }
}

/// Agents tidy up when they are cut off, too. Asking makes sure that they are done before we are.
impl Drop for Site<'_> {
    fn drop(&mut self) {
        self.connection.fleet.call_each(self.connection.nodes().into_iter().map(|node| (node, Release)));
    }
}
