//! Who used the cluster: a few sums for each user and each account.

use serde::Serialize;

use crate::{History, Job, Kind, Period, stats::ratio};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Usage {
    /// Empty for the jobs that name none.
    pub name: String,
    pub jobs: u64,
    pub mean_wait_seconds: Option<f64>,
    pub core_hours: Option<f64>,
    pub gpu_hours: Option<f64>,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    jobs: u64,
    waits: u64,
    wait_seconds: u64,
    core_seconds: f64,
    gpu_seconds: f64,
}

impl Sums {
    #[inline]
    fn add(&mut self, other: &Self) {
        self.jobs += other.jobs;
        self.waits += other.waits;
        self.wait_seconds += other.wait_seconds;
        self.core_seconds += other.core_seconds;
        self.gpu_seconds += other.gpu_seconds;
    }
}

/// Both are by the number of the name.
pub(super) struct Tally {
    users: Vec<Sums>,
    accounts: Vec<Sums>,
}

impl Tally {
    pub fn new(history: &History) -> Self {
        let zeros = |kind| vec![Sums::default(); history.names.all(kind).len()];
        Self { users: zeros(Kind::User), accounts: zeros(Kind::Account) }
    }

    #[inline]
    pub fn add(&mut self, job: &Job, period: Period) {
        let is_counted = period.contains(job.submit.get());
        let wait = job.wait().filter(|_| is_counted);
        let (from, until) = job.run().map_or((0, 0), |(start, end)| period.clip(start, end));
        let seconds = job.use_within((until - from).max(0));
        let sums = Sums {
            jobs: is_counted.into(),
            waits: wait.is_some().into(),
            wait_seconds: wait.unwrap_or(0).into(),
            core_seconds: seconds * f64::from(job.held.cpus),
            gpu_seconds: seconds * f64::from(job.held.gpus),
        };
        self.users[job.user.index()].add(&sums);
        self.accounts[job.account.index()].add(&sums);
    }
}

/// Users and accounts, each with the most core-hours first. A list is empty if no job has such a name.
pub(super) fn ranked(history: &History, tallies: &[Tally]) -> [Vec<Usage>; 2] {
    let of_kind = |kind, part: fn(&Tally) -> &[Sums]| {
        let usage = |(index, name): (usize, &String)| {
            let mut sums = Sums::default();
            tallies.iter().for_each(|tally| sums.add(&part(tally)[index]));
            (sums.jobs > 0 || sums.core_seconds > 0.0).then(|| Usage {
                name: name.clone(),
                jobs: sums.jobs,
                mean_wait_seconds: ratio(sums.wait_seconds as f64, sums.waits as f64),
                core_hours: history.shows_cores.then_some(sums.core_seconds / 3600.0),
                gpu_hours: history.shows_gpus.then_some(sums.gpu_seconds / 3600.0),
            })
        };
        let mut all: Vec<_> = history.names.all(kind).iter().enumerate().filter_map(usage).collect();
        let hours = |usage: &Usage| usage.core_hours.unwrap_or(0.0);
        all.sort_by(|a, b| hours(b).total_cmp(&hours(a)).then(b.jobs.cmp(&a.jobs)).then(a.name.cmp(&b.name)));
        if all.iter().all(|usage| usage.name.is_empty()) { Vec::new() } else { all }
    };
    [of_kind(Kind::User, |tally| &tally.users), of_kind(Kind::Account, |tally| &tally.accounts)]
}
