//! Refuses a change that jobs would not survive, and a `slurm.conf` that Slurm would not read.

use std::collections::{BTreeSet, HashSet};

use model::{
    Action, Bytes, Change, Facts, Link, PathInfo, Resource,
    wire::{Exec, Look},
};
use nodeset::NodeName;
use plan::{
    Refusal, Release,
    services::{
        shares::{is_mount, is_mount_over},
        slurm::{SLURMCTLD, SLURMD},
    },
    survey,
};
use slurm::{
    Conf, Version,
    impact::{Hazard, enforces_accounts, hazards},
    queue::Job,
};

use crate::{Error, NodeChange, connection::Connection, ledger::Ledger, registration};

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
    /// To the jobs that run on these nodes.
    OnNodes(String, HashSet<String>),
    /// To the jobs of all but these users.
    Enforcement(HashSet<String>),
}

impl Danger {
    fn hits(&self, job: &Job) -> bool {
        match self {
            Self::Hazard(hazard) => hazard.hits(job),
            Self::Everything(_) => true,
            Self::Enforcement(known) => !known.contains(&job.user),
            Self::OnNodes(_, names) => job.holds_nodes() && job.nodes.iter().any(|node| names.contains(node)),
        }
    }

    fn clause(&self) -> String {
        match self {
            Self::Hazard(hazard) => hazard.to_string(),
            Self::Everything(clause) | Self::OnNodes(clause, _) => clause.clone(),
            Self::Enforcement(_) => {
                "only users who were in the file already keep their jobs once limits are enforced".to_owned()
            }
        }
    }
}

/// What a run would do to jobs. The queue is asked anew at each `refusals`, since it moves.
pub struct Guard {
    dangers: Vec<Danger>,
    /// The share that holds the state would go from beneath slurmctld.
    loses_state: bool,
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
        let nodes_where = |holds: &dyn Fn(&Change) -> bool| -> BTreeSet<_> {
            changes
                .iter()
                .filter(|planned| holds(&planned.change))
                .map(|planned| planned.node.to_string())
                .collect()
        };
        let stops = |unit: &str| {
            nodes_where(&|change| {
                change.action == Action::Stop && change.resource == Resource::service_id(unit)
            })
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
            if enforces_accounts(&next) && applied.as_ref().is_some_and(|before| !enforces_accounts(before)) {
                let users = ledger.roster().into_iter().flat_map(|roster| roster.ids.keys().cloned());
                dangers.push(Danger::Enforcement(users.chain(["root".to_owned()]).collect()));
            }
            if let (Some(Err(error)), None) = (present, &applied) {
                dangers
                    .push(Danger::Everything(format!("the present slurm.conf cannot be compared ({error})")));
            }
        }
        if stops(SLURMCTLD).contains(head.as_str()) {
            dangers = vec![Danger::Everything("slurmctld stops".to_owned())];
        }
        let unmounts = |change: &Change| change.action == Action::Stop && is_mount(&change.resource);
        let loses_address = |change: &Change| {
            change.resource.starts_with(Link::ID_PREFIX) && change.diff.contains("\n-address ")
        };
        for (what, nodes) in [
            ("slurmd stops", stops(SLURMD)),
            ("a share is unmounted", nodes_where(&unmounts)),
            ("an address is taken away", nodes_where(&loses_address)),
        ] {
            if !nodes.is_empty() {
                dangers.push(Danger::OnNodes(
                    format!("{what} on {}", nodeset::fold(&nodes)),
                    nodes.into_iter().collect(),
                ));
            }
        }
        let state_dir =
            plan::state_folder_in_use(ledger.roster(), present.and_then(|conf| conf.as_ref().ok()))
                .map(str::to_owned);
        let under_state = |change: &Change| {
            unmounts(change)
                && state_dir.as_ref().is_some_and(|folder| is_mount_over(&change.resource, folder))
        };
        let loses_state =
            nodes_where(&under_state).contains(head.as_str()) && !stops(SLURMCTLD).contains(head.as_str());
        Self { loses_state, dangers, controller_runs: controller.runs(SLURMCTLD), state_dir, assume_no_jobs }
    }

    /// For a run whose plan has checked that the new state folder holds a copy of the state.
    pub fn allowing_copied_state(mut self) -> Self {
        self.dangers.retain(|danger| !matches!(danger, Danger::Hazard(hazard) if hazard.is_state_move()));
        self
    }

    pub fn refusals(&self, connection: &Connection) -> Result<Vec<Refusal>, Error> {
        if let Some(folder) = self.state_dir.as_ref().filter(|_| self.loses_state && self.controller_runs) {
            let cause = format!("the share that holds Slurm's state in {folder} would be unmounted");
            return Ok(vec![Refusal::new(
                cause,
                "keep that share, or move the state with `state_dir` first",
            )]);
        }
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
            return registration::jobs(connection);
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
