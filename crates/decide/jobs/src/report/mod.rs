//! What a history shows: waits, use and waste, in all and by group.

mod groups;
mod split;
mod stranded;
mod usage;
mod waste;

use serde::Serialize;

pub use self::{
    groups::{By, Group, Sums},
    split::Split,
    stranded::Stranded,
    usage::Usage,
    waste::{Count, Pairing, Starved, TimeLimits, Waste},
};
use crate::{Error, History, Period, Skipped, Source, calendar::DAY, policy::Policy, read::missing_column};

#[derive(Debug, Clone, Default)]
pub struct Options<'a> {
    /// With several, a group is one value of each.
    pub by: Vec<By>,
    /// Jobs count if they were submitted in it, and hours if they were used in it.
    pub period: Period,
    pub split: Option<i64>,
    /// Gives the capacity, and the nodes on which GPUs may be stranded.
    pub cluster: Option<&'a Policy>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Capacity {
    pub source: String,
    pub cores: u64,
    pub gpus: u64,
    pub core_hours_per_day: u64,
    pub gpu_hours_per_day: u64,
}

#[derive(Debug, Clone, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub all: Sums,
    pub timezone: String,
    /// These two are seconds since 1970, and `None` without any job.
    pub since: Option<i64>,
    pub until: Option<i64>,
    pub capacity: Option<Capacity>,
    pub by: Vec<By>,
    pub groups: Vec<Group>,
    /// These two have those with the most core-hours first.
    pub users: Vec<Usage>,
    pub accounts: Vec<Usage>,
    pub split: Option<Split>,
    pub waste: Waste,
    pub sources: Vec<Source>,
    pub repeated_records: u64,
    pub own_jobs: u64,
    pub skipped_rows: u64,
    pub skipped: Vec<Skipped>,
    pub notes: Vec<String>,
}

/// The groups of a report by day, and nothing else of it.
pub fn days(history: &History, options: &Options) -> Vec<Group> {
    groups::sum_up(history, &Options { by: vec![By::Day], ..options.clone() }).1
}

/// A file does not say from when it was exported, and too early a guess understates use and load.
fn notes_on_the_beginning(history: &History, period: Period) -> Vec<String> {
    let Some(((submitted, last), (from, until))) = history.span.zip(history.covered(period)) else {
        return Vec::new();
    };
    let first_end = history.firsts.end.min(last);
    let mut notes = Vec::new();
    if period.clip(submitted, last).0 < from {
        notes.push(format!(
            "Use and --split begin with the first start, at {}. Jobs were submitted from {} on.",
            history.zone.minute(from),
            history.zone.minute(submitted)
        ));
    }
    if first_end - from > DAY.max((until - from) / 20) {
        notes.push(format!(
            "No job ends before {}. If the history was exported from about then, give that time as --since, or use and load are understated.",
            history.zone.minute(first_end)
        ));
    }
    notes
}

/// In one pass over the jobs, since fetching them from memory takes longer than adding them up.
fn waste_and_usage(history: &History, options: &Options) -> (Waste, [Vec<Usage>; 2]) {
    let new = || (waste::Tally::new(history), usage::Tally::new(history));
    let tallies = history.sum_up(new, |(waste, usage), job| {
        waste.add(job, options.period);
        usage.add(job, options.period);
    });
    let (waste, usage): (Vec<_>, Vec<_>) = tallies.into_iter().unzip();
    (Waste::of(history, options, &waste), usage::ranked(history, &usage))
}

impl Report {
    pub fn new(history: &History, options: &Options) -> Result<Self, Error> {
        let stated = history.processors.map(Policy::flat);
        let options = &Options { cluster: options.cluster.or(stated.as_ref()), ..options.clone() };
        let span = history.covered(options.period);
        options.by.iter().try_for_each(|by| by.check(history))?;
        let ((all, groups), (waste, [users, accounts])) =
            rayon::join(|| groups::sum_up(history, options), || waste_and_usage(history, options));

        let mut notes = history.notes.clone();
        notes.extend(notes_on_the_beginning(history, options.period));
        if all.started > 0 && !history.shows_cores {
            notes.push(missing_column("NCPUS or AllocTRES", "for core-hours").to_string());
        }
        if all.started > 0 && !history.shows_gpus && options.cluster.is_some_and(Policy::has_gpus) {
            notes.push("No record names a GPU, so GPU-hours are unknown. Slurm records GPUs only with accounting and AccountingStorageTRES=gres/gpu, and sacct shows them in AllocTRES.".to_owned());
        }
        if all.utilization.is_some_and(|share| share > 1.001) {
            notes.push("Use is above capacity, so these jobs ran on more cores than that.".to_owned());
        }
        let split = options.split.map(|moment| Split::of(history, options.period, moment)).transpose()?;
        if split.as_ref().is_some_and(|split| split.lacks_requests) {
            notes.push(missing_column("ReqTRES", "to compare the hours that jobs asked for").to_string());
        }
        Ok(Self {
            all,
            timezone: history.zone.name().to_owned(),
            since: span.map(|span| span.0),
            until: span.map(|span| span.1),
            capacity: options.cluster.map(|cluster| Capacity {
                source: cluster.name.clone(),
                cores: cluster.cpus(),
                gpus: cluster.gpus(),
                core_hours_per_day: cluster.cpus() * 24,
                gpu_hours_per_day: cluster.gpus() * 24,
            }),
            by: options.by.clone(),
            groups,
            users,
            accounts,
            split,
            waste,
            sources: history.sources.clone(),
            repeated_records: history.repeated_records,
            own_jobs: history.own_jobs,
            skipped_rows: history.skipped_rows,
            skipped: history.skipped.clone(),
            notes,
        })
    }
}
