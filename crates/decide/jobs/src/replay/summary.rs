//! The figures of replays, and how near they come to what was recorded.

use std::ops::Range;

use rayon::prelude::*;
use serde::Serialize;

use super::{Demand, Outcome, Run, Schedule, Scheduler, Workload};
use crate::{Waits, calendar::Calendar, policy::Policy, stats::ratio};

/// In bounded slowdown, no job counts as shorter than this many seconds.
const SHORTEST_RUN: f64 = 10.0;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Mean {
    pub mean: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Figures {
    pub jobs: usize,
    pub started: usize,
    pub rejected: usize,
    pub wait_seconds: Waits,
    pub eligible_wait_seconds: Waits,
    pub bounded_slowdown: Mean,
    /// Of cores, from the first release that the history covers to the last end.
    pub utilization: Option<f64>,
    /// By GPUs that jobs asked for.
    pub gpu_utilization: Option<f64>,
    /// Those with fewer cores than GPUs.
    pub starved_gpu_jobs: usize,
    pub cores_per_gpu: Option<f64>,
}

/// Each demand of a range that ran, with its run.
fn runs<'a>(
    workload: &'a Workload,
    schedule: &'a Schedule,
    range: Range<usize>,
) -> impl Iterator<Item = (&'a Demand, &'a Run)> {
    workload.demands[range.clone()].iter().zip(&schedule.outcomes[range]).filter_map(|(demand, outcome)| {
        match outcome {
            Outcome::Ran(run) => Some((demand, run)),
            Outcome::Rejected(_) => None,
        }
    })
}

fn seconds(from: i64, to: i64) -> u32 {
    (to - from).try_into().unwrap_or(u32::MAX)
}

impl Figures {
    /// Of a range of the demands.
    pub fn of(workload: &Workload, policy: &Policy, schedule: &Schedule, range: Range<usize>) -> Self {
        let (mut waits, mut eligible_waits) =
            (Vec::with_capacity(range.len()), Vec::with_capacity(range.len()));
        let (mut slowdown, mut core_seconds, mut gpu_seconds) = (0.0, 0.0, 0.0);
        let (mut starved_gpu_jobs, mut cores_beside_gpus, mut all_gpus) = (0, 0.0, 0.0);
        let first = workload.demands.get(range.start).map_or(0, |demand| demand.release);
        let first = workload.history.covered(workload.period).map_or(first, |covered| covered.0.max(first));
        let mut last = first;
        for (demand, run) in runs(workload, schedule, range.clone()) {
            let (time, gpus) = (f64::from(demand.run), workload.needed_gpus(demand).min(run.held.gpus));
            waits.push(seconds(demand.submit, run.start));
            eligible_waits.push(seconds(demand.release, run.start));
            slowdown += (((run.start - demand.submit) as f64 + time) / time.max(SHORTEST_RUN)).max(1.0);
            let counted = (time - (first - run.start).max(0) as f64).max(0.0);
            core_seconds += f64::from(run.held.cpus) * counted;
            gpu_seconds += f64::from(gpus) * counted;
            starved_gpu_jobs += usize::from(run.held.cpus < gpus);
            cores_beside_gpus += if gpus > 0 { f64::from(run.held.cpus) } else { 0.0 };
            all_gpus += f64::from(gpus);
            last = last.max(run.start + i64::from(demand.run));
        }
        // Earlier jobs that still run are part of the use.
        for (demand, run) in runs(workload, schedule, 0..range.start) {
            let time = ((run.start + i64::from(demand.run)).min(last) - run.start.max(first)).max(0) as f64;
            core_seconds += f64::from(run.held.cpus) * time;
            gpu_seconds += f64::from(workload.needed_gpus(demand).min(run.held.gpus)) * time;
        }
        let (started, span) = (waits.len(), (last - first) as f64);
        let (wait_seconds, eligible_wait_seconds) =
            rayon::join(|| Waits::of(&mut waits), || Waits::of(&mut eligible_waits));
        Self {
            jobs: range.len(),
            started,
            rejected: range.len() - started,
            wait_seconds,
            eligible_wait_seconds,
            bounded_slowdown: Mean { mean: ratio(slowdown, started as f64) },
            utilization: ratio(core_seconds, policy.cpus() as f64 * span),
            gpu_utilization: ratio(gpu_seconds, policy.gpus() as f64 * span)
                .filter(|_| workload.history.shows_gpus),
            starved_gpu_jobs,
            cores_per_gpu: ratio(cores_beside_gpus, all_gpus),
        }
    }
}

/// The recorded waits beside the replayed ones, over the jobs that have both.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Fidelity {
    pub policy: String,
    pub jobs: usize,
    pub recorded_wait_seconds: Waits,
    pub replayed_wait_seconds: Waits,
    /// The replayed mean over the recorded one, less 1.
    pub mean_wait_error: Option<f64>,
    /// Between the two mean waits of each day.
    pub daily_correlation: Option<f64>,
    /// Jobs that got the cores, memory and GPUs that the history shows.
    pub same_resources: usize,
}

impl Fidelity {
    /// `None` where the history has no waits.
    pub fn of(workload: &Workload, policy: &Policy, schedule: &Schedule) -> Option<Self> {
        let (first, last) = workload.history.span?;
        let days = Calendar::days(&workload.history.zone, first, last);
        let mut by_day = vec![[0.0; 3]; days.number_of(last) + 1];
        let (mut recorded, mut replayed, mut same_resources) = (Vec::new(), Vec::new(), 0);
        for (demand, run) in runs(workload, schedule, 0..schedule.outcomes.len()) {
            let Some(then) = demand.recorded_wait else { continue };
            let (now, day) = (seconds(demand.submit, run.start), &mut by_day[days.number_of(demand.submit)]);
            recorded.push(then);
            replayed.push(now);
            *day = [day[0] + f64::from(then), day[1] + f64::from(now), day[2] + 1.0];
            let (had, has) = (demand.recorded, run.held);
            // sacct rounds sizes to two decimals of their unit.
            let is_same_memory =
                had.memory_mib == 0 || had.memory_mib.abs_diff(has.memory_mib) <= had.memory_mib / 256;
            let is_same_otherwise =
                policy.is_flat || (is_same_memory && (had.gpus == has.gpus || !workload.history.shows_gpus));
            same_resources += usize::from(had.cpus == has.cpus && is_same_otherwise);
        }
        let means: Vec<_> =
            by_day.iter().filter(|day| day[2] > 0.0).map(|day| [day[0] / day[2], day[1] / day[2]]).collect();
        let (then, now) = rayon::join(|| Waits::of(&mut recorded), || Waits::of(&mut replayed));
        (!recorded.is_empty()).then(|| Self {
            policy: policy.name.clone(),
            jobs: recorded.len(),
            recorded_wait_seconds: then,
            replayed_wait_seconds: now,
            mean_wait_error: ratio(now.total as f64, then.total as f64).map(|share| share - 1.0),
            daily_correlation: correlation(&means),
            same_resources,
        })
    }
}

fn correlation(pairs: &[[f64; 2]]) -> Option<f64> {
    let means = [0, 1].map(|side| pairs.iter().map(|pair| pair[side]).sum::<f64>() / pairs.len() as f64);
    let products = |a: usize, b: usize| {
        pairs.iter().map(|pair| (pair[a] - means[a]) * (pair[b] - means[b])).sum::<f64>()
    };
    ratio(products(0, 1), (products(0, 0) * products(1, 1)).sqrt()).filter(|_| pairs.len() >= 3)
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Rejection {
    pub job: String,
    pub reason: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct Replay {
    pub policy: String,
    #[serde(flatten)]
    pub figures: Figures,
    pub rejected_jobs: Vec<Rejection>,
    #[serde(skip)]
    pub schedule: Schedule,
}

/// One history under several policies.
#[derive(Debug, Clone, Serialize)]
pub struct Replays {
    /// A copy of the one that was asked about, for scripts that ask about one.
    #[serde(flatten)]
    pub subject: Subject,
    pub scheduler: Scheduler,
    pub policies: Vec<Replay>,
    pub fidelity: Option<Fidelity>,
    pub assumptions: Vec<String>,
    pub skipped_rows: u64,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Subject {
    policy: String,
    #[serde(flatten)]
    pub figures: Figures,
    rejected_jobs: Vec<Rejection>,
}

impl Replays {
    /// The first policy is the recorded one. `subject` is a position among them.
    pub fn of(workload: &Workload, policies: &[Policy], subject: usize, scheduler: Scheduler) -> Self {
        let count = workload.demands.len();
        let batch = activity::Batch::of(policies.len(), "replay");
        let replay = |policy: &Policy| {
            let _part = batch.part(&policy.name);
            Schedule::of(workload, count, policy, scheduler)
        };
        let schedules: Vec<_> = policies.par_iter().map(replay).collect();
        let figures_of = |(policy, schedule)| Figures::of(workload, policy, schedule, 0..count);
        let (figures, fidelity): (Vec<_>, _) = rayon::join(
            || policies.par_iter().zip(&schedules).map(figures_of).collect(),
            || Fidelity::of(workload, &policies[0], &schedules[0]),
        );
        let mut assumptions = workload.assumptions.clone();
        let mut replays = Vec::new();
        for ((policy, schedule), figures) in policies.iter().zip(schedules).zip(figures) {
            assumptions.extend(caveats(policy, &schedule));
            let rejection = |(demand, outcome): (&Demand, &Outcome)| match outcome {
                Outcome::Rejected(reason) => Some(Rejection {
                    job: demand.id.to_string(),
                    reason: schedule.reason(*reason).to_owned(),
                }),
                Outcome::Ran(_) => None,
            };
            let rejected_jobs =
                workload.demands.iter().zip(&schedule.outcomes).filter_map(rejection).collect();
            replays.push(Replay { policy: policy.name.clone(), figures, rejected_jobs, schedule });
        }
        let Replay { policy, figures, rejected_jobs, .. } = &replays[subject];
        Self {
            subject: Subject {
                policy: policy.clone(),
                figures: figures.clone(),
                rejected_jobs: rejected_jobs.clone(),
            },
            scheduler,
            policies: replays,
            fidelity,
            assumptions,
            skipped_rows: workload.history.skipped_rows,
            notes: workload.history.notes.clone(),
        }
    }
}

/// What holds for one policy's replay alone.
pub(crate) fn caveats(policy: &Policy, schedule: &Schedule) -> Vec<String> {
    let (name, mut said) = (&policy.name, Vec::new());
    if schedule.moved > 0 && policy.partitions.len() > 1 {
        said.push(format!("A job whose partition {name} lacks goes to the default one, or else to the first that can take it (jobs: {}).", schedule.moved));
    }
    if policy.partitions.iter().any(|partition| partition.per_user.is_some()) {
        said.push(format!(
            "Under the limits of {name}, a user's jobs join the queue in order, each once it is within them."
        ));
    }
    if let Some(release) = policy.select_type_of {
        let sharing = if policy.partitions.iter().all(|partition| partition.is_exclusive) {
            "exclusive"
        } else {
            "shared"
        };
        said.push(format!("{name} has no SelectType, so it is read as by Slurm {release}, and its nodes are {sharing}. --slurm-version names another release."));
    }
    if !policy.unmodelled.is_empty() {
        said.push(format!("These settings of {name} are left out: {}.", policy.unmodelled.join(", ")));
    }
    said
}
