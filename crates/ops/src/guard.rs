//! Refuses a change that jobs would not survive, and a `slurm.conf` that Slurm would not read.

use std::collections::HashSet;

use model::{
    Action, Bytes, Facts, PathInfo, Resource,
    wire::{Exec, Look},
};
use nodeset::NodeName;
use plan::{
    Refusal, Release,
    services::slurm::{SLURMCTLD, SLURMD},
    survey,
};
use slurm::{
    Conf, Version,
    impact::{Hazard, hazards},
    queue::{self, Job},
};

use crate::{Error, NodeChange, connection::Connection, ledger::Ledger};

const JOBS_NAMED: usize = 50;
/// A saved queue has a header of about 40 bytes, and any job takes several hundred.
const EMPTY_QUEUE_BYTES: u64 = 128;

/// The controller's present `slurm.conf`, with its includes.
pub fn present_conf(connection: &Connection, controller: &Facts) -> Option<Result<Conf, slurm::Error>> {
    let path = Release::of(&controller.os)?.slurm_conf();
    let mut include = |path: &str| {
        let look = Look { stat: Vec::new(), read: vec![path.to_owned()] };
        let sight = connection.fleet.call(&connection.controller, look).map_err(|fault| fault.to_string())?;
        sight.content(path).map(|text| text.text().into_owned()).ok_or_else(|| "it cannot be read".to_owned())
    };
    Some(Conf::parse(&path, &controller.sight.content(&path)?.text(), &mut include))
}

fn parse(text: &Bytes) -> Option<Conf> {
    Conf::parse("slurm.conf", &text.text(), &mut |_| Ok(String::new())).ok()
}

enum Danger {
    Hazard(Hazard),
    Everything(String),
    WorkersStop(Vec<NodeName>, HashSet<String>),
}

impl Danger {
    fn hits(&self, job: &Job) -> bool {
        match self {
            Self::Hazard(hazard) => hazard.hits(job),
            Self::Everything(_) => true,
            Self::WorkersStop(_, names) => {
                job.holds_nodes() && job.nodes.iter().any(|node| names.contains(node))
            }
        }
    }

    fn clause(&self) -> String {
        match self {
            Self::Hazard(hazard) => hazard.to_string(),
            Self::Everything(clause) => clause.clone(),
            Self::WorkersStop(nodes, _) => format!("slurmd stops on {}", nodeset::fold(nodes)),
        }
    }
}

/// What a run would do to jobs. The queue is asked anew at each `refusals`, since it moves.
pub struct Guard {
    dangers: Vec<Danger>,
    pub controller_runs: bool,
    state_dir: Option<String>,
    assume_no_jobs: bool,
}

impl Guard {
    /// `next_conf` is `None` where `slurm.conf` stays as it is.
    pub fn new(
        (head, controller): (&NodeName, &Facts),
        present: Option<&Result<Conf, slurm::Error>>,
        ledger: &Ledger,
        next_conf: Option<&Bytes>,
        changes: &[NodeChange],
        assume_no_jobs: bool,
    ) -> Self {
        let stops = |unit: &str| -> Vec<_> {
            let id = Resource::service_id(unit);
            let stopping = changes
                .iter()
                .filter(|planned| planned.change.action == Action::Stop && planned.change.resource == id);
            stopping.map(|planned| planned.node.clone()).collect()
        };
        let installed = controller
            .packages
            .get(survey::SLURM_PLUGINS)
            .and_then(|version| version.parse::<Version>().ok());
        let mut dangers = Vec::new();
        if let (Some(version), Some(next)) = (installed, next_conf.and_then(parse)) {
            // The daemons run on the file that is there or, after a hand edit, on the one applied last.
            let applied = ledger.slurm_conf().and_then(parse);
            let mut clauses = HashSet::new();
            let found = present
                .into_iter()
                .flatten()
                .chain(&applied)
                .flat_map(|before| hazards(before, &next, version));
            dangers.extend(found.filter(|hazard| clauses.insert(hazard.to_string())).map(Danger::Hazard));
            if let (Some(Err(error)), None) = (present, &applied) {
                dangers
                    .push(Danger::Everything(format!("the present slurm.conf cannot be compared ({error})")));
            }
        }
        if stops(SLURMCTLD).contains(head) {
            dangers = vec![Danger::Everything("slurmctld stops".to_owned())];
        }
        let workers = stops(SLURMD);
        if !workers.is_empty() {
            let names = workers.iter().map(NodeName::to_string).collect();
            dangers.push(Danger::WorkersStop(workers, names));
        }
        let state_dir =
            plan::state_folder_in_use(ledger.roster(), present.and_then(|conf| conf.as_ref().ok()))
                .map(str::to_owned);
        Self { dangers, controller_runs: controller.runs(SLURMCTLD), state_dir, assume_no_jobs }
    }

    /// For a run whose plan has checked that the new state folder holds a copy of the state.
    pub fn allowing_copied_state(mut self) -> Self {
        self.dangers.retain(|danger| !matches!(danger, Danger::Hazard(hazard) if hazard.is_state_move()));
        self
    }

    pub fn refusals(&self, connection: &Connection) -> Result<Vec<Refusal>, Error> {
        let Some(first) = self.dangers.first() else { return Ok(Vec::new()) };
        let mut jobs = match self.queue(connection)? {
            Ok(jobs) => jobs,
            Err(_) if self.assume_no_jobs => Vec::new(),
            Err(why) => {
                let cause = format!(
                    "{}, and the queue cannot be read to see whether that kills jobs: {why}",
                    first.clause()
                );
                return Ok(vec![Refusal::new(cause, "start slurmctld, or pass --assume-no-jobs")]);
            }
        };
        jobs.sort_by_cached_key(|job| (job.id.len(), job.id.clone()));
        let refusal = |danger: &Danger| {
            let victims: Vec<_> = jobs.extract_if(.., |job| danger.hits(job)).collect();
            let named = victims
                .iter()
                .take(JOBS_NAMED)
                .map(|job| format!("job {} ({}, {})", job.id, job.user, job.state.to_lowercase()));
            let rest = (victims.len() > JOBS_NAMED).then(|| format!("{} more", victims.len() - JOBS_NAMED));
            let cause = format!(
                "{}, which would kill {}",
                danger.clause(),
                named.chain(rest).collect::<Vec<_>>().join(", ")
            );
            let remedy = if let Danger::Hazard(hazard) = danger { hazard.remedy() } else { None };
            let remedy = remedy.map(|remedy| format!(", or {remedy}")).unwrap_or_default();
            let next = format!(
                "wait for those jobs (`beowright node drain` keeps new ones off a node), cancel them{remedy}"
            );
            (!victims.is_empty()).then(|| Refusal::new(cause, next))
        };
        Ok(self.dangers.iter().filter_map(refusal).collect())
    }

    fn queue(&self, connection: &Connection) -> Result<Result<Vec<Job>, String>, Error> {
        if self.controller_runs {
            return Ok(connection
                .slurm(queue::COMMAND)?
                .and_then(|text| queue::parse(&text).map_err(|error| error.to_string())));
        }
        let Some(folder) = &self.state_dir else { return Ok(Ok(Vec::new())) };
        let [_, saved] = survey::state_files(folder);
        Ok(match connection.ask_controller(survey::state_look([folder.as_str()]))?.get(&saved) {
            PathInfo::Missing | PathInfo::File { size: ..EMPTY_QUEUE_BYTES, .. } => Ok(Vec::new()),
            _ => Err(format!("slurmctld is not running, and {saved} holds jobs")),
        })
    }
}

/// Has Slurm's own parser read the new file, before any daemon depends on it.
pub fn trial(connection: &Connection, conf: &Bytes) -> Result<Option<Refusal>, Error> {
    let env = vec![("SLURM_CONF".to_owned(), "/dev/stdin".to_owned())];
    let exec = Exec { env, stdin: conf.clone(), ..Exec::new(["scontrol", "show", "aliases"], 60) };
    // Without Slurm's client there is no verdict yet. It is asked again once the packages are in.
    let Ok(output) = connection.fleet.call(&connection.controller, exec) else { return Ok(None) };
    let cause = format!(
        "Slurm refuses the new slurm.conf: {}",
        output.complaint().replace("/dev/stdin", "slurm.conf")
    );
    Ok(output
        .stderr
        .contains("fatal:")
        .then(|| Refusal::new(cause, "correct that option in the cluster file")))
}
