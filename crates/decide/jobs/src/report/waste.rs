//! Jobs with fewer cores than GPUs, and time limits far above run times.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use super::{Options, Stranded};
use crate::{History, Job, Kind, Period, Stage};

const MOST_USERS_NAMED: usize = 5;
/// A limit is far above a run time from this factor on, if that is also `FAR_SECONDS` more.
const FAR_FACTOR: i64 = 10;
const FAR_SECONDS: i64 = 1800;

/// A part is `None` where the history cannot show it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Waste {
    pub fewer_cores_than_gpus: Option<Starved>,
    pub stranded_gpus: Option<Stranded>,
    pub time_limits: Option<TimeLimits>,
    /// Why a part is missing, and what would give it.
    pub unknown: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Starved {
    pub jobs: u64,
    pub gpu_jobs: u64,
    pub gpu_hours: f64,
    pub users: Vec<Count>,
    /// Of all GPU jobs.
    pub cores_against_gpus: Vec<Pairing>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Pairing {
    pub gpus: u32,
    pub cores: u32,
    pub jobs: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Count {
    pub user: String,
    pub jobs: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TimeLimits {
    /// Those that ended and had a limit.
    pub jobs: u64,
    pub far_above_run_time: u64,
    /// To the nearest percent below.
    pub median_share_used: f64,
    pub jobs_by_tenth_used: [u64; 10],
    pub users: Vec<Count>,
}

pub(super) struct Tally {
    /// Of the jobs that started, and of those that also ended.
    started: u64,
    ended: u64,
    pairings: HashMap<(u32, u32), u64>,
    starved_gpu_seconds: f64,
    by_percent_used: [u64; 101],
    /// These two are by user.
    starved: Vec<u64>,
    far: Vec<u64>,
}

impl Tally {
    pub fn new(history: &History) -> Self {
        let zeros = || vec![0; history.names.all(Kind::User).len()];
        Self {
            started: 0,
            ended: 0,
            pairings: HashMap::default(),
            starved_gpu_seconds: 0.0,
            by_percent_used: [0; 101],
            starved: zeros(),
            far: zeros(),
        }
    }

    #[inline]
    pub fn add(&mut self, job: &Job, period: Period) {
        if job.start.is_none() || !period.contains(job.submit.get()) {
            return;
        }
        self.started += 1;
        self.ended += u64::from(job.stage != Stage::Running);
        let run = job.seconds_run();
        let (gpus, cores) = (job.needed_gpus(), job.held.cpus);
        if gpus > 0 && cores > 0 {
            *self.pairings.entry((gpus, cores)).or_default() += 1;
            if cores < gpus {
                self.starved[job.user.index()] += 1;
                self.starved_gpu_seconds += run as f64 * f64::from(gpus);
            }
        }
        if let Some(limit) = job.limit.seconds().filter(|_| job.stage != Stage::Running).map(i64::from) {
            self.by_percent_used[(run * 100 / limit).min(100) as usize] += 1;
            self.far[job.user.index()] += u64::from(limit >= run * FAR_FACTOR && limit >= run + FAR_SECONDS);
        }
    }
}

impl Waste {
    pub(super) fn of(history: &History, options: &Options, tallies: &[Tally]) -> Self {
        let users = history.names.all(Kind::User);
        // The number of jobs, and the users with the most.
        let by_user = |counts: fn(&Tally) -> &[u64]| {
            let count = |(index, user): (usize, &String)| Count {
                user: user.clone(),
                jobs: tallies.iter().map(|tally| counts(tally)[index]).sum(),
            };
            let mut all: Vec<_> = users.iter().enumerate().map(count).collect();
            let jobs = all.iter().map(|count| count.jobs).sum::<u64>();
            all.retain(|count| count.jobs > 0 && !count.user.is_empty());
            all.sort_by(|a, b| b.jobs.cmp(&a.jobs).then_with(|| a.user.cmp(&b.user)));
            all.truncate(MOST_USERS_NAMED);
            (jobs, all)
        };

        let mut pairings = BTreeMap::<_, u64>::new();
        tallies
            .iter()
            .flat_map(|tally| &tally.pairings)
            .for_each(|(&pair, jobs)| *pairings.entry(pair).or_default() += jobs);
        let (jobs, users) = by_user(|tally| &tally.starved);
        let starved = Starved {
            jobs,
            gpu_jobs: pairings.values().sum(),
            gpu_hours: tallies.iter().map(|tally| tally.starved_gpu_seconds).sum::<f64>() / 3600.0,
            users,
            cores_against_gpus: pairings
                .iter()
                .map(|(&(gpus, cores), &jobs)| Pairing { gpus, cores, jobs })
                .collect(),
        };

        let by_percent: Vec<u64> = (0..=100)
            .map(|percent| tallies.iter().map(|tally| tally.by_percent_used[percent]).sum())
            .collect();
        let (jobs, (far_above_run_time, users)) =
            (by_percent.iter().sum::<u64>(), by_user(|tally| &tally.far));
        let median =
            (0..=100).find(|&percent| by_percent[..=percent].iter().sum::<u64>() * 2 >= jobs).unwrap_or(0);
        let mut jobs_by_tenth_used = [0; 10];
        by_percent
            .iter()
            .enumerate()
            .for_each(|(percent, jobs)| jobs_by_tenth_used[(percent / 10).min(9)] += jobs);
        let limits = TimeLimits {
            jobs,
            far_above_run_time,
            median_share_used: median as f64 / 100.0,
            jobs_by_tenth_used,
            users,
        };

        let mut unknown = Vec::new();
        let has_started = tallies.iter().any(|tally| tally.started > 0);
        let stranded = history.shows_gpus.then(|| {
            Stranded::of(history, options).map_err(|why| unknown.extend(has_started.then_some(why))).ok()
        });
        let mut say = |what: &str, column: &str, is_lacking: bool| {
            let advice = is_lacking.then(|| format!(" sacct shows that in the column {column}."));
            unknown.push(format!("{what}{}", advice.unwrap_or_default()));
        };
        let may_have_gpus = options.cluster.is_none_or(|cluster| cluster.is_flat || cluster.has_gpus());
        if has_started && !history.shows_gpus && may_have_gpus {
            say("No record names a GPU.", "AllocTRES", history.lacks_gpu_column);
        }
        if jobs == 0 && tallies.iter().any(|tally| tally.ended > 0) {
            say("No job that ended has a time limit.", "Timelimit", history.lacks_limit_column);
        }
        Self {
            fewer_cores_than_gpus: (history.shows_gpus && history.shows_cores).then_some(starved),
            stranded_gpus: stranded.flatten(),
            time_limits: (jobs > 0).then_some(limits),
            unknown,
        }
    }
}
