//! The jobs submitted before a moment against those submitted from then on.

use serde::Serialize;

use crate::{Change, Error, History, Job, Period, calendar::DAY, stats::Estimate};

/// A side with fewer days is cut into `SHORT_BATCHES` parts instead.
const FEWEST_DAYS: i64 = 4;
const SHORT_BATCHES: i64 = 8;
/// So that a few odd rows do not hide the load.
const MOST_SHARE_WITHOUT_REQUESTS: f64 = 0.01;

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
    /// Some hours are left out of the load, since the history shows only what jobs held.
    #[serde(skip)]
    pub lacks_requests: bool,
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
    /// These two are the jobs of which only what they held is known.
    without_asked_cores: f64,
    without_asked_gpus: f64,
}

impl Batch {
    fn add(&mut self, job: &Job) {
        self.jobs += 1.0;
        if let Some(wait) = job.wait() {
            self.waits += 1.0;
            self.wait_seconds += f64::from(wait);
        }
        if job.start.is_none() {
            return;
        }
        let hours = job.seconds_run() as f64 / 3600.0;
        self.started += 1.0;
        self.cores += f64::from(job.held.cpus);
        self.gpu_jobs += f64::from(job.needed_gpus() > 0);
        self.starved += f64::from(job.held.cpus < job.needed_gpus());
        self.core_hours += hours * f64::from(job.needed_cpus());
        self.gpu_hours += hours * f64::from(job.needed_gpus());
        self.without_asked_cores += f64::from(job.asked.cpus < job.needed_cpus());
        self.without_asked_gpus += f64::from(job.asked.gpus < job.needed_gpus());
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
        let period = Period { since: history.covered(period).map(|covered| covered.0), ..period };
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
        // What a job held is the policy's doing: on exclusive nodes it is far more than it asked for.
        let sum = |part: fn(&Batch) -> f64| sides.iter().flatten().map(part).sum::<f64>();
        let most_without = MOST_SHARE_WITHOUT_REQUESTS * sum(|batch| batch.started);
        let lacks_cores = sum(|batch| batch.without_asked_cores) > most_without;
        let lacks_gpus = sum(|batch| batch.without_asked_gpus) > most_without;
        let load = [
            change(|batch| (batch.jobs, batch.days)),
            change(|batch| (batch.core_hours, batch.days)).filter(|_| history.shows_cores && !lacks_cores),
            change(|batch| (batch.gpu_hours, batch.days)).filter(|_| history.shows_gpus && !lacks_gpus),
        ];
        Ok(Self {
            at,
            jobs_before,
            jobs_after,
            mean_wait_seconds: change(|batch| (batch.wait_seconds, batch.waits)),
            mean_cores: change(|batch| (batch.cores, batch.started)).filter(|_| history.shows_cores),
            starved_share: change(|batch| (batch.starved, batch.gpu_jobs)).filter(|_| history.shows_cores),
            load_changed: load.iter().filter_map(|change| change.as_ref()?.exceeds_noise).max(),
            lacks_requests: lacks_cores || lacks_gpus,
            jobs_per_day: load[0],
            asked_core_hours_per_day: load[1],
            asked_gpu_hours_per_day: load[2],
        })
    }
}
