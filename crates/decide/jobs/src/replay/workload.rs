//! What a history's jobs asked for, apart from what a policy made of it.

use std::hash::Hash;

use foldhash::HashMap;

use super::evidence::{Evidence, Tally};
use crate::{
    Error, History, Job, JobId, Kind, Limit, Name, Period, Resources, Stage,
    policy::{Memory, Policy},
    read::missing_column,
};

/// What many jobs have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Ask {
    pub partition: Name,
    pub nodes: u32,
    /// It asked for CPUs on however many nodes that takes.
    pub may_spread: bool,
    /// These two are over all its nodes.
    pub cpus: u32,
    pub gpus: u32,
    pub gpu_model: Name,
    /// It named no number of cores, so a partition's CPUs per GPU apply.
    pub takes_default_cpus: bool,
    /// `None` takes the partition's default.
    pub memory: Option<Memory>,
    pub wants_whole_nodes: bool,
}

#[derive(Debug, Clone)]
pub struct Demand {
    pub id: JobId,
    pub submit: i64,
    pub release: i64,
    pub run: u32,
    pub recorded_wait: Option<u32>,
    pub recorded: Resources,
    pub(crate) limit: Limit,
    pub(crate) ask: u32,
    pub(crate) association: u32,
}

/// A user under an account. Both are numbered as they first appear.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Association {
    pub user: u32,
    pub account: u32,
}

#[derive(Debug)]
pub struct Workload<'a> {
    pub history: &'a History,
    /// In order of release.
    pub demands: Vec<Demand>,
    pub assumptions: Vec<String>,
    pub(crate) period: Period,
    pub(crate) asks: Vec<Ask>,
    pub(crate) associations: Vec<Association>,
    pub(crate) accounts: Vec<Name>,
}

impl<'a> Workload<'a> {
    /// `recorded` is the policy under which the jobs ran, as far as that is known.
    pub fn new(history: &'a History, period: Period, recorded: &Policy) -> Result<Self, Error> {
        let submitted = history.jobs().filter(|job| period.contains(job.submit.get()));
        let mut jobs: Vec<&Job> = submitted.clone().filter(|job| job.start.is_some()).collect();
        if jobs.is_empty() {
            let cause = format!(
                "there is nothing to replay: {} jobs were submitted, and none started",
                submitted.count()
            );
            return Err(Error::new(cause, "name a longer history, or check --since and --until"));
        }
        if !history.shows_cores {
            return Err(missing_column("NCPUS or AllocTRES", "to replay it"));
        }
        let left_out = submitted.count() - jobs.len();
        // Stable, so that jobs of one second keep the order of their ids, and else that of the files.
        jobs.sort_by_key(|job| (job.release(), job.id));

        let mut evidence = Evidence::new(history, recorded, &jobs);
        let (mut asks, mut pairs) = (Numbering::default(), Numbering::default());
        let demand = |(position, job): (usize, &&Job)| Demand {
            id: job.id,
            submit: job.submit.get(),
            release: job.release(),
            run: job.seconds_run() as u32,
            recorded_wait: job.wait(),
            recorded: job.held,
            limit: evidence.limit(job),
            ask: asks.number(evidence.ask(position, job)),
            association: pairs.number((job.user, job.account)),
        };
        let demands = jobs.iter().enumerate().map(demand).collect();
        let (mut users, mut accounts) = (Numbering::default(), Numbering::default());
        let association = |&(user, account): &(Name, Name)| Association {
            user: users.number(user),
            account: accounts.number(account),
        };
        Ok(Self {
            history,
            demands,
            assumptions: assumptions(history, recorded, &jobs, left_out, &evidence.tally),
            period,
            asks: asks.values,
            associations: pairs.values.iter().map(association).collect(),
            accounts: accounts.values,
        })
    }

    /// Not counting those that it held only because it had whole nodes.
    pub fn needed_gpus(&self, demand: &Demand) -> u32 {
        self.asks[demand.ask as usize].gpus
    }
}

fn assumptions(
    history: &History,
    recorded: &Policy,
    jobs: &[&Job],
    left_out: usize,
    tally: &Tally,
) -> Vec<String> {
    let count = |test: fn(&Job) -> bool| jobs.iter().filter(|job| test(job)).count();
    let mut said = vec!["Run times are unchanged, whatever cores and memory a job gets. The cluster starts empty, and no node fails.".to_owned()];
    said.push(match count(|job| job.eligible.is_some()) {
        0 => "The history does not say when jobs became eligible, so each is released when it was submitted.".to_owned(),
        _ => "A job is released when it became eligible in the history, even if what it depended on now ends at another time.".to_owned(),
    });
    said.push(match (recorded.is_flat, count(|job| job.asked.cpus > 0)) {
        (true, _) => "A job needs the processors that it asked for, or else those that it held, and nothing else.".to_owned(),
        (false, 0) => "The history has no ReqTRES or ReqCPUS, so each job needs all that it held. For a job from exclusive times that is whole nodes, which hides what sharing would gain.".to_owned(),
        (false, _) => format!("A job from exclusive times needs what it asked for, and not the whole nodes that it held (jobs: {}).", tally.from_exclusive_times),
    });
    let counted = [
        (
            tally.chose_whole_nodes,
            "A job that held whole nodes while those around it shared keeps whole nodes",
        ),
        (
            tally.default_cpus,
            "A job that asked for no more CPUs than GPUs named no cores, so a default applies to it",
        ),
        (
            tally.default_memory,
            "A job whose memory is unknown, a whole node's or the recorded default named none",
        ),
        (
            tally.default_limit,
            "A job whose time limit is the recorded default, or without one the maximum, named none, so it gets each policy's default, or its run time if that is longer",
        ),
        (
            count(|job| job.limit == Limit::UNKNOWN),
            "Without a Timelimit, a job's run time is its limit, which flatters backfill",
        ),
        (
            count(|job| job.stage == Stage::Running),
            "A job that was still running ends where the history does",
        ),
        (
            count(|job| job.suspended > 0),
            "A job that was suspended runs without a break, for as long as it ran",
        ),
        (history.own_jobs as usize, "Beowright's own trial jobs are left out"),
        (left_out, "A job that never started is left out, since its run time is unknown"),
    ];
    said.extend(
        counted
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, text)| format!("{text} (jobs: {count}).")),
    );
    if recorded.has_gpus() && !history.shows_gpus {
        said.push("No record names a GPU, so no job needs one.".to_owned());
    }
    if history.names.all(Kind::Cluster).len() > 2 {
        said.push("The history is of several clusters, and all their jobs run on this one.".to_owned());
    }
    said
}

/// Numbers distinct values as they come.
pub(crate) struct Numbering<T> {
    pub values: Vec<T>,
    numbers: HashMap<T, u32>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self { values: Vec::new(), numbers: HashMap::default() }
    }
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    pub fn number(&mut self, value: T) -> u32 {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() as u32 - 1
        })
    }
}
