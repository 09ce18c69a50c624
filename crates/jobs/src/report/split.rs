//! The jobs submitted before a moment against those submitted from then on.

use serde::Serialize;

use crate::{Change, Error, History, Job, Period, calendar::DAY, stats::Estimate};

/// A side with fewer days is cut into `SHORT_BATCHES` parts instead.
const FEWEST_DAYS: i64 = 4;
const SHORT_BATCHES: i64 = 8;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Split {
    pub at: i64,
    pub jobs_before: u64,
    pub jobs_after: u64,
    pub mean_wait_seconds: Option<Change>,
    pub mean_cores: Option<Change>,
    /// The share of GPU jobs with fewer cores than GPUs.
    pub starved_share: Option<Change>,
    /// These three are the load: what was submitted, and not what the policy made of it.
    pub jobs_per_day: Option<Change>,
    pub asked_core_hours_per_day: Option<Change>,
    pub asked_gpu_hours_per_day: Option<Change>,
    pub load_changed: Option<bool>,
}

#[derive(Clone, Copy, Default)]
struct Batch {
    days: f64,
    jobs: f64,
    waits: f64,
    wait_seconds: f64,
    started: f64,
    cores: f64,
    gpu_jobs: f64,
    starved: f64,
    core_hours: f64,
    gpu_hours: f64,
}

impl Batch {
    fn add(&mut self, job: &Job) {
        self.jobs += 1.0;
        if let Some(wait) = job.wait() {
            self.waits += 1.0;
            self.wait_seconds += f64::from(wait);
        }
        let Some((start, end)) = job.run() else { return };
        let hours = (end - start) as f64 / 3600.0;
        self.started += 1.0;
        self.cores += f64::from(job.held.cpus);
        self.gpu_jobs += f64::from(job.needed_gpus() > 0);
        self.starved += f64::from(job.held.cpus < job.needed_gpus());
        self.core_hours += hours * f64::from(job.needed_cpus());
        self.gpu_hours += hours * f64::from(job.needed_gpus());
    }
}

fn batches(history: &History, from: i64, until: i64) -> Vec<Batch> {
    let length = until - from;
    let count = if length >= FEWEST_DAYS * DAY { (length + DAY / 2) / DAY } else { SHORT_BATCHES };
    let days = length as f64 / (count * DAY) as f64;
    let mut batches = vec![Batch { days, ..Batch::default() }; count as usize];
    for job in history.jobs().filter(|job| (from..until).contains(&job.submit.get())) {
        batches[((job.submit.get() - from) * count / length) as usize].add(job);
    }
    batches
}

impl Split {
    pub(super) fn of(history: &History, period: Period, at: i64) -> Result<Self, Error> {
        let period = Period { since: period.since.max(history.covered().map(|covered| covered.0)), ..period };
        let submits = history.jobs().map(|job| job.submit.get()).filter(|&submit| period.contains(submit));
        let (first, last) = submits.clone().min().zip(submits.clone().max()).unwrap_or((at, at));
        if !(first + 1..=last).contains(&at) {
            let [at, first, last] = [at, first, last].map(|second| history.zone.minute(second));
            return Err(Error::new(
                format!("a split at {at} leaves one side without jobs"),
                format!("choose a time between {first} and {last}"),
            ));
        }
        // Ending right at the last job would overstate the later side's rates.
        let usual_gap = ((last - first) / (submits.count() as i64 - 1)).max(1);
        let sides = [batches(history, first, at), batches(history, at, last + usual_gap)];
        let change = |sums: fn(&Batch) -> (f64, f64)| {
            let [before, after] = sides.each_ref().map(|side| Estimate::of(side.iter().map(sums)));
            Some(Change::between(before?, after?))
        };
        let [jobs_before, jobs_after] =
            sides.each_ref().map(|side| side.iter().map(|batch| batch.jobs as u64).sum());
        let load = [
            change(|batch| (batch.jobs, batch.days)),
            change(|batch| (batch.core_hours, batch.days)).filter(|_| history.shows_cores),
            change(|batch| (batch.gpu_hours, batch.days)).filter(|_| history.shows_gpus),
        ];
        Ok(Self {
            at,
            jobs_before,
            jobs_after,
            mean_wait_seconds: change(|batch| (batch.wait_seconds, batch.waits)),
            mean_cores: change(|batch| (batch.cores, batch.started)).filter(|_| history.shows_cores),
            starved_share: change(|batch| (batch.starved, batch.gpu_jobs)).filter(|_| history.shows_cores),
            load_changed: load.iter().filter_map(|change| change.as_ref()?.exceeds_noise).max(),
            jobs_per_day: load[0],
            asked_core_hours_per_day: load[1],
            asked_gpu_hours_per_day: load[2],
        })
    }
}
