//! Refuses a change that jobs would not survive, and a `slurm.conf` that Slurm would not read.

mod effects;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use connection::{Connection, Error, NodeChange, Place, Slurm, ledger::Ledger};
use nodeset::NodeName;
use plan::{
    Refusal,
    derived::slurm_state::state_files,
    installed_slurm,
    services::{
        shares::is_export,
        slurm::{SLURMCTLD, SLURMD},
    },
    survey,
};
use protocol::{Action, Bytes, Facts, PathInfo, Problem, ResourceId, wire::Look};
use slurm::{
    Conf,
    impact::{Hazard, enforces_accounts, hazards},
    queue::Job,
};
use spec::Cluster;

use self::effects::Consequences;
use crate::{
    Consent,
    recovery::conf_of,
    saved_state::{ControllerStart, EMPTY_QUEUE_BYTES, jobs_on_nodes},
};

const JOBS_NAMED: usize = 50;

/// The first of many jobs, and how many follow.
pub fn listed(jobs: impl ExactSizeIterator<Item = String>) -> String {
    let rest = jobs.len().checked_sub(JOBS_NAMED).filter(|&rest| rest > 0).map(|rest| format!("{rest} more"));
    jobs.take(JOBS_NAMED).chain(rest).collect::<Vec<_>>().join(", ")
}

/// The controller's present `slurm.conf`, with its includes.
pub fn present_conf(connection: &Connection, controller: &Facts) -> Option<Result<Conf, slurm::Error>> {
    let path = installed_slurm::file_in_use(controller, "slurm.conf")?;
    let mut include = |path: &str| {
        let look = Look { stat: Vec::new(), read: vec![path.to_owned()] };
        let paths = connection.fleet.call(&connection.controller, look).map_err(|fault| fault.to_string())?;
        paths.content(path).map(|text| text.text().into_owned()).ok_or_else(|| "it cannot be read".to_owned())
    };
    Some(Conf::parse(&path, &controller.paths.content(&path)?.text(), &mut include))
}

pub fn parse(text: &Bytes) -> Option<Conf> {
    Conf::parse("slurm.conf", &text.text(), &mut |_| Ok(String::new())).ok()
}

/// Without the release of Slurm, nobody can tell which changes it survives.
const UNKNOWN_SLURM: &str = "slurm.conf changes under a Slurm whose release cannot be told";

enum Danger {
    Hazard(Hazard),
    /// To the jobs that run on these nodes, which alone get the file.
    HazardOn(Hazard, HashSet<String>),
    Everything(String),
    /// To the jobs that run on these nodes.
    OnNodes(String, HashSet<String>),
    /// To the jobs of all but these users.
    Enforcement(HashSet<String>),
}

impl Danger {
    fn hits(&self, job: &Job) -> bool {
        let runs_on =
            |names: &HashSet<String>| job.holds_nodes() && job.nodes.iter().any(|node| names.contains(node));
        match self {
            Self::Hazard(hazard) => hazard.hits(job),
            Self::HazardOn(hazard, names) => hazard.hits(job) && runs_on(names),
            Self::Everything(_) => true,
            Self::Enforcement(known) => !known.contains(&job.user),
            Self::OnNodes(_, names) => runs_on(names),
        }
    }

    fn clause(&self) -> String {
        match self {
            Self::Hazard(hazard) | Self::HazardOn(hazard, _) => hazard.to_string(),
            Self::Everything(clause) | Self::OnNodes(clause, _) => clause.clone(),
            Self::Enforcement(_) => {
                "only users who were in the file already keep their jobs once limits are enforced".to_owned()
            }
        }
    }
}

/// The cluster before a run, and what the run would change.
pub struct Scene<'a> {
    pub cluster: &'a Cluster,
    /// Of the controller, and of the other nodes that answered.
    pub facts: &'a HashMap<NodeName, Arc<Facts>>,
    pub ledger: &'a Ledger,
    /// The controller's `slurm.conf`, or the nodes' if it has none.
    pub present: Option<&'a Result<Conf, slurm::Error>>,
    /// `None` where `slurm.conf` stays as it is.
    pub next_conf: Option<&'a Bytes>,
    pub next_state_dir: Option<&'a str>,
    pub changes: &'a [NodeChange],
    pub consent: Consent,
}

/// What a run would do to jobs. The queue is asked anew at each `refusals`, since it moves.
pub struct Guard {
    dangers: Vec<Danger>,
    /// The share that holds the state would go from beneath slurmctld.
    loses_state: bool,
    pub controller_runs: bool,
    /// A standby that runs while the primary does not.
    deputy: Option<NodeName>,
    state_dir: Option<String>,
    /// A run of ours has started slurmctld before.
    has_run: bool,
    start: Option<(ControllerStart, StateFolder)>,
    /// The queue that a restore is about to bring.
    expected: Option<Vec<Job>>,
    consent: Consent,
}

pub enum Queue {
    Read(Vec<Job>),
    Unknown(Problem),
}

/// How much can be told of the state folder before the run.
#[derive(Clone, Copy)]
enum StateFolder {
    Ready,
    /// The run makes it, mends it or makes its owner.
    Unmade,
    /// It lies in a share that the run mounts.
    Unmounted,
}

impl Scene<'_> {
    /// A node that does not answer shows no unmounting, and loses the share all the same.
    fn unexported(&self) -> Option<Danger> {
        let mut changes = self.changes.iter().map(|planned| &planned.change);
        changes.find(|change| change.action == Action::Remove && is_export(&change.resource))?;
        let members =
            self.ledger.roster().into_iter().flat_map(|roster| &roster.members).map(|member| &member.name);
        let names = self.cluster.nodes.iter().map(|node| &node.name).chain(members);
        let silent: HashSet<_> =
            names.filter(|name| !self.facts.contains_key(*name)).map(ToString::to_string).collect();
        let clause = format!("a share is no longer exported to {}", nodeset::fold(&silent));
        (!silent.is_empty()).then_some(Danger::OnNodes(clause, silent))
    }

    fn controller_start(
        &self,
        state_dir: Option<&str>,
        follows: &Consequences,
    ) -> Option<(ControllerStart, StateFolder)> {
        let head = &self.cluster.controller().name;
        if !follows.controller_starts {
            return None;
        }

        let to = self.next_state_dir.or(state_dir)?.to_owned();
        let from = state_dir.unwrap_or(&to).to_owned();
        let present =
            self.present.and_then(|conf| conf.as_ref().ok()).filter(|_| self.facts[head].runs(SLURMCTLD));
        let user = present.map_or("slurm", |conf| conf.get("SlurmUser").unwrap_or("root")).to_owned();
        // A running slurmctld saves its queue where it is. One that is down reads it where it will be.
        let first_used = if self.facts[head].runs(SLURMCTLD) { &from } else { &to };
        let is_made = self
            .changes
            .iter()
            .any(|planned| planned.change.resource == ResourceId::Folder(first_used.clone()));
        let folder = if follows.mounts_over(first_used) {
            StateFolder::Unmounted
        } else if is_made || self.facts[head].user(&user).is_none() {
            StateFolder::Unmade
        } else {
            StateFolder::Ready
        };
        // Before a first apply, a node that is off has no jobs.
        let has_run =
            self.ledger.slurm_conf().is_some() || self.facts.values().any(|facts| facts.runs(SLURMD));
        let may_work =
            |name: &&NodeName| self.facts.get(*name).map_or(has_run, |facts| conf_of(facts).is_some());
        let workers = self.cluster.nodes.iter().filter(|node| node.roles.compute).map(|node| &node.name);
        let listed: HashSet<_> = self.cluster.nodes.iter().map(|node| &node.name).collect();
        let workers = workers.chain(self.facts.keys().filter(|name| !listed.contains(name))).filter(may_work);
        let standby = self.cluster.standby().map(|node| node.name.clone());
        Some((
            ControllerStart {
                from,
                to,
                moves_state: follows.moves_state,
                user,
                standby,
                workers: workers.cloned().collect(),
                consent: self.consent,
            },
            folder,
        ))
    }
}

impl Guard {
    pub fn new(scene: &Scene) -> Self {
        let Scene { ledger, present, next_conf, changes, .. } = *scene;
        let head = &scene.cluster.controller().name;
        let controller = &scene.facts[head];
        let follows = Consequences::of(head, changes);
        let installed = installed_slurm::of_cluster(controller, scene.facts.values().map(|facts| &**facts));
        let mut dangers = Vec::new();
        if let Some(next) = next_conf.and_then(parse) {
            // The daemons run on the file that is there or, after a hand edit, on the one applied last.
            let applied = ledger.slurm_conf().and_then(parse);
            let mut befores = present.into_iter().flatten().chain(&applied);
            if let Some(version) = installed {
                let mut clauses = HashSet::new();
                let found = befores.flat_map(|before| hazards(before, &next, version));
                dangers.extend(found.filter(|hazard| clauses.insert(hazard.to_string())).map(Danger::Hazard));
            } else if befores.next().is_some() {
                dangers.push(Danger::Everything(UNKNOWN_SLURM.to_owned()));
            }
            let in_force = applied.as_ref().or(present.and_then(|conf| conf.as_ref().ok()));
            if enforces_accounts(&next) && in_force.is_some_and(|before| !enforces_accounts(before)) {
                let users = ledger.roster().into_iter().flat_map(|roster| roster.ids.keys().cloned());
                dangers.push(Danger::Enforcement(users.chain(["root".to_owned()]).collect()));
            }
            if let (Some(Err(error)), None) = (present, &applied) {
                dangers
                    .push(Danger::Everything(format!("the present slurm.conf cannot be compared ({error})")));
            }
        }
        if follows.controller_stops {
            dangers = vec![Danger::Everything("slurmctld stops".to_owned())];
        }
        dangers.extend(follows.losses.iter().map(|(loss, nodes)| {
            Danger::OnNodes(format!("{loss} on {}", nodeset::fold(nodes)), nodes.iter().cloned().collect())
        }));
        dangers.extend(scene.unexported());
        // Where a share leaves, its unmounting says whose jobs that hits.
        if !follows.file_servers_stop.is_empty()
            && !changes.iter().any(|planned| is_export(&planned.change.resource))
        {
            let clause = format!("the NFS server stops on {}", nodeset::fold(&follows.file_servers_stop));
            dangers.push(Danger::OnNodes(
                clause,
                scene.cluster.nodes.iter().map(|node| node.name.to_string()).collect(),
            ));
        }
        // The state goes along with `slurm.conf`. Until it has, the roster may be ahead of it.
        let moves_state = follows.moves_state;
        dangers.retain(|danger| {
            !(moves_state && matches!(danger, Danger::Hazard(hazard) if hazard.is_state_move()))
        });
        let state_dir = plan::state_folder_in_use(
            ledger.roster().filter(|_| !moves_state),
            present.and_then(|conf| conf.as_ref().ok()),
        )
        .map(str::to_owned);
        let loses_state = !follows.controller_stops
            && state_dir.as_ref().is_some_and(|folder| follows.unmounts_over(folder));
        let controller_runs = controller.runs(SLURMCTLD);
        let is_in_charge = |name: &NodeName| {
            !controller_runs && scene.facts.get(name).is_some_and(|facts| facts.runs(SLURMCTLD))
        };
        Self {
            loses_state,
            expected: None,
            dangers,
            controller_runs,
            has_run: ledger.slurm_conf().is_some(),
            deputy: scene.cluster.standby().map(|node| node.name.clone()).filter(is_in_charge),
            start: scene.controller_start(state_dir.as_deref(), &follows),
            state_dir,
            consent: scene.consent,
        }
    }

    /// For nodes whose own `slurm.conf` changes while the controller's may not.
    pub fn mind_own_conf(&mut self, nodes: &[&NodeName], (before, after): (&Bytes, &Bytes), facts: &Facts) {
        let (Some(before), Some(after)) = (parse(before), parse(after)) else { return };
        let Some(version) = installed_slurm::of_cluster(facts, []) else {
            return self.mind_running_jobs(UNKNOWN_SLURM, nodes.iter().copied());
        };
        let names: HashSet<_> = nodes.iter().map(|node| node.to_string()).collect();
        let found = hazards(&before, &after, version).into_iter();
        self.dangers.extend(found.map(|hazard| Danger::HazardOn(hazard, names.clone())));
    }

    /// For a change that no job on these nodes survives.
    pub fn mind_running_jobs<'a>(&mut self, clause: &str, nodes: impl Iterator<Item = &'a NodeName>) {
        let names: HashSet<_> = nodes.map(ToString::to_string).collect();
        self.dangers.extend((!names.is_empty()).then(|| Danger::OnNodes(clause.to_owned(), names)));
    }

    pub fn expect_queue(&mut self, jobs: Vec<Job>) {
        self.expected = Some(jobs);
    }

    pub fn starts_controller(&self) -> bool {
        self.start.is_some()
    }

    /// Just before slurmctld starts, when its folder is as it will find it.
    pub fn last_look(&self, connection: &Connection) -> Result<Option<Refusal>, Error> {
        self.start.as_ref().map_or(Ok(None), |(start, _)| start.refusal(connection))
    }

    /// The same, for a start with the files from before the run.
    pub fn look_back(&self, connection: &Connection) -> Result<Option<Refusal>, Error> {
        let Some((start, _)) = &self.start else { return Ok(None) };
        ControllerStart { to: start.from.clone(), ..start.clone() }.refusal(connection)
    }

    /// For a run whose plan has checked that the new state folder holds a copy of the state.
    pub fn allowing_copied_state(mut self) -> Self {
        self.dangers.retain(|danger| !matches!(danger, Danger::Hazard(hazard) if hazard.is_state_move()));
        self
    }

    pub fn refusals(&self, connection: &Connection) -> Result<Vec<Refusal>, Error> {
        let is_held = self.controller_runs || self.deputy.is_some();
        let of_start = match &self.start {
            Some((start, StateFolder::Ready)) => start.refusal(connection)?,
            Some((start, StateFolder::Unmade)) if !is_held => start.forgotten_jobs(connection)?,
            _ => None,
        };
        Ok(of_start.into_iter().chain(self.of_changes(connection)?).collect())
    }

    fn of_changes(&self, connection: &Connection) -> Result<Vec<Refusal>, Error> {
        if let Some(folder) = self.state_dir.as_ref().filter(|_| self.loses_state && self.controller_runs) {
            let cause = format!("the share that holds Slurm's state in {folder} would be unmounted");
            return Ok(vec![Refusal::new(
                cause,
                "keep that share, or move the state with `state_dir` first",
            )]);
        }
        let Some(first) = self.dangers.first() else { return Ok(Vec::new()) };
        let jobs = match self.queue(connection)? {
            Queue::Read(jobs) => jobs,
            Queue::Unknown(_) if self.consent.assume_no_jobs => Vec::new(),
            Queue::Unknown(why) => {
                let cause = format!(
                    "{}, and the queue cannot be read to see whether that kills jobs: {why}",
                    first.clause()
                );
                return Ok(vec![Refusal::new(cause, "start slurmctld, or pass --assume-no-jobs")]);
            }
        };
        Ok(self.refusals_for(jobs))
    }

    /// In mid-run, for the jobs that have come meanwhile. By then Slurm may rightly have stopped answering.
    pub fn late_refusals(&self, connection: &Connection) -> Vec<Refusal> {
        if self.dangers.is_empty() || !self.controller_runs {
            return Vec::new();
        }
        self.refusals_for(connection.slurm().jobs().unwrap_or_default())
    }

    fn refusals_for(&self, mut jobs: Vec<Job>) -> Vec<Refusal> {
        jobs.sort_by_cached_key(|job| (job.id.len(), job.id.clone()));
        let refusal = |danger: &Danger| {
            let victims: Vec<_> = jobs.extract_if(.., |job| danger.hits(job)).collect();
            let named = victims
                .iter()
                .map(|job| format!("job {} ({}, {})", job.id, job.user, job.state.to_lowercase()));
            let cause = format!("{}, which would kill {}", danger.clause(), listed(named));
            let remedy = if let Danger::Hazard(hazard) = danger { hazard.remedy() } else { None };
            let remedy = remedy.map(|remedy| format!(", or {remedy}")).unwrap_or_default();
            let next = format!(
                "wait for those jobs (`beowright node drain` keeps new ones off a node), cancel them{remedy}"
            );
            (!victims.is_empty()).then(|| Refusal::new(cause, next))
        };
        self.dangers.iter().filter_map(refusal).collect()
    }

    pub fn queue(&self, connection: &Connection) -> Result<Queue, Error> {
        if self.controller_runs {
            return connection
                .slurm()
                .jobs()
                .map(Queue::Read)
                .or_else(|error| error.complaint().map(Queue::Unknown));
        }
        if let Some(deputy) = &self.deputy {
            let jobs = Slurm::at(Place::Node(&connection.fleet, deputy)).jobs();
            return Ok(jobs.map_or_else(|error| Queue::Unknown(error.problem), Queue::Read));
        }
        if let Some(jobs) = &self.expected {
            return Ok(Queue::Read(jobs.clone()));
        }
        let Some(folder) = &self.state_dir else { return Ok(Queue::Read(Vec::new())) };
        let [_, saved] = state_files(folder);
        Ok(match connection.ask_controller(survey::state_look([folder.as_str()]))?.get(&saved) {
            // Before a start, `ControllerStart` asks the nodes for the jobs that the saved queue lacks.
            PathInfo::Missing | PathInfo::File { size: ..EMPTY_QUEUE_BYTES, .. }
                if self.start.is_some() || self.consent.abandon_jobs =>
            {
                Queue::Read(Vec::new())
            }
            PathInfo::Missing if self.has_run && !connection.unreachable.is_empty() => {
                let silent = nodeset::fold(&connection.unreachable);
                Queue::Unknown(
                    format!("slurmctld is not running, {saved} is gone, and {silent} cannot be asked").into(),
                )
            }
            PathInfo::Missing | PathInfo::File { size: ..EMPTY_QUEUE_BYTES, .. } => {
                Queue::Read(jobs_on_nodes(connection))
            }
            _ => Queue::Unknown(format!("slurmctld is not running, and {saved} holds jobs").into()),
        })
    }
}

/// Has Slurm's own parser read the new file, before any daemon depends on it.
pub fn trial(connection: &Connection, conf: &Bytes) -> Option<Refusal> {
    // Without Slurm's client there is no verdict yet. It is asked again once the packages are in.
    let why = connection.slurm().objection_to(conf).ok()??;
    let cause = format!("Slurm refuses the new slurm.conf: {why}");
    Some(Refusal::new(cause, "correct that option in the cluster file"))
}

#[cfg(test)]
mod installed_slurm_tests;
