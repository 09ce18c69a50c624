//! The sums over all jobs, and over each group of them.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rayon::prelude::*;
use serde::Serialize;

use super::Options;
use crate::{
    Error, History, Job, Kind, Name, Period, Waits, calendar::Calendar, read::missing_column, stats::ratio,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum By {
    Day,
    Week,
    User,
    Account,
    Partition,
    /// Cores, in powers of two.
    Size,
}

impl By {
    pub fn word(self) -> &'static str {
        ["day", "week", "user", "account", "partition", "size"][self as usize]
    }

    fn kind(self) -> Option<(Kind, &'static str)> {
        match self {
            Self::User => Some((Kind::User, "User")),
            Self::Account => Some((Kind::Account, "Account")),
            Self::Partition => Some((Kind::Partition, "Partition")),
            _ => None,
        }
    }

    pub(super) fn check(self, history: &History) -> Result<(), Error> {
        let missing = match self.kind() {
            Some((kind, column)) => (!history.names.has_any(kind)).then_some(column),
            None => (self == Self::Size && !history.shows_cores).then_some("NCPUS"),
        };
        let purpose = format!("to group by {}", self.word());
        missing
            .filter(|_| history.span.is_some())
            .map_or(Ok(()), |column| Err(missing_column(column, &purpose)))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Sums {
    pub jobs: u64,
    pub started: u64,
    pub wait_seconds: Waits,
    /// `None` where the history does not say when jobs became eligible.
    pub eligible_wait_seconds: Option<Waits>,
    pub core_hours: Option<f64>,
    pub gpu_hours: Option<f64>,
    /// Of started jobs.
    pub mean_cores: Option<f64>,
    pub capacity_core_hours: Option<f64>,
    pub utilization: Option<f64>,
    pub gpu_utilization: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Group {
    /// Its values, joined by commas.
    pub key: String,
    #[serde(flatten)]
    pub values: BTreeMap<By, String>,
    /// Where its day or week begins.
    #[serde(skip)]
    pub begins: Option<i64>,
    #[serde(flatten)]
    pub sums: Sums,
}

#[derive(Default)]
struct Tally {
    jobs: u64,
    started: u64,
    cores: u64,
    core_seconds: f64,
    gpu_seconds: f64,
    waits: Vec<u32>,
    eligible_waits: Vec<u32>,
}

impl Tally {
    fn add(&mut self, other: &Self) {
        self.jobs += other.jobs;
        self.started += other.started;
        self.cores += other.cores;
        self.core_seconds += other.core_seconds;
        self.gpu_seconds += other.gpu_seconds;
        self.waits.extend_from_slice(&other.waits);
        self.eligible_waits.extend_from_slice(&other.eligible_waits);
    }

    fn add_use(&mut self, job: &Job, seconds: i64) {
        let seconds = job.use_within(seconds);
        self.core_seconds += seconds * f64::from(job.held.cpus);
        self.gpu_seconds += seconds * f64::from(job.held.gpus);
    }

    /// `capacity` is core-seconds and GPU-seconds.
    fn into_sums(mut self, history: &History, capacity: Option<(f64, f64)>) -> Sums {
        let shows_cores = history.shows_cores || history.span.is_none();
        let (cores, gpus) =
            (shows_cores.then_some(self.core_seconds), history.shows_gpus.then_some(self.gpu_seconds));
        let (waits, eligible) =
            rayon::join(|| Waits::of(&mut self.waits), || Waits::of(&mut self.eligible_waits));
        Sums {
            jobs: self.jobs,
            started: self.started,
            wait_seconds: waits,
            eligible_wait_seconds: eligible.mean.map(|_| eligible),
            core_hours: cores.map(|seconds| seconds / 3600.0),
            gpu_hours: gpus.map(|seconds| seconds / 3600.0),
            mean_cores: cores.and(ratio(self.cores as f64, self.started as f64)),
            capacity_core_hours: capacity.map(|capacity| capacity.0 / 3600.0),
            utilization: cores.zip(capacity).and_then(|(used, capacity)| ratio(used, capacity.0)),
            gpu_utilization: gpus.zip(capacity).and_then(|(used, capacity)| ratio(used, capacity.1)),
        }
    }
}

/// What is not grouped by is 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Key {
    time: u32,
    size: u32,
    user: u32,
    account: u32,
    partition: u32,
}

struct Grouping<'a> {
    history: &'a History,
    options: &'a Options<'a>,
    span: (i64, i64),
    calendar: Option<Calendar>,
    /// By `By`.
    is_by: [bool; 6],
}

pub fn sum_up(history: &History, options: &Options) -> (Sums, Vec<Group>) {
    let (first, last) = history.span.unwrap_or_default();
    let calendar = match () {
        () if options.by.contains(&By::Day) => Some(Calendar::days(&history.zone, first, last)),
        () if options.by.contains(&By::Week) => Some(Calendar::weeks(&history.zone, first, last)),
        () => None,
    };
    let is_by = std::array::from_fn(|number| options.by.iter().any(|&by| by as usize == number));
    let span = history.covered(options.period).unwrap_or((first, last));
    let grouping = Grouping { history, options, span, calendar, is_by };

    let (mut all, mut tallies) = (Tally::default(), HashMap::<Key, Tally>::default());
    for (key, tally) in
        history.sum_up(HashMap::default, |tallies, job| grouping.add(tallies, job)).into_iter().flatten()
    {
        all.add(&tally);
        if !options.by.is_empty() {
            tallies.entry(key).or_default().add(&tally);
        }
    }
    let group = |(key, tally): (Key, Tally)| (key, grouping.group(key, tally));
    let (all, mut groups) = rayon::join(
        || all.into_sums(history, grouping.capacity(grouping.span, None)),
        || tallies.into_par_iter().map(group).collect::<Vec<_>>(),
    );
    let by_value = |by: &By, a: &(Key, Group), b: &(Key, Group)| match by {
        By::Size => a.0.size.cmp(&b.0.size),
        _ => a.1.values[by].cmp(&b.1.values[by]),
    };
    groups.sort_by(|a, b| {
        options.by.iter().fold(std::cmp::Ordering::Equal, |order, by| order.then_with(|| by_value(by, a, b)))
    });
    (all, groups.into_iter().map(|(_, group)| group).collect())
}

impl Grouping<'_> {
    fn add(&self, tallies: &mut HashMap<Key, Tally>, job: &Job) {
        let if_by = |by: By, value: u32| if self.is_by[by as usize] { value } else { 0 };
        let cores = if job.start.is_some() { job.held.cpus } else { job.asked.cpus };
        let key = Key {
            time: 0,
            size: if_by(By::Size, u64::from(cores).next_power_of_two().ilog2()),
            user: if_by(By::User, job.user.0),
            account: if_by(By::Account, job.account.0),
            partition: if_by(By::Partition, job.partition.0),
        };
        let number_of = |second| self.calendar.as_ref().map_or(0, |calendar| calendar.number_of(second));
        let bounds =
            |number| self.calendar.as_ref().map_or((i64::MIN, i64::MAX), |calendar| calendar.bounds(number));
        let (mut from, end) = job.run().map_or((0, 0), |(start, end)| self.options.period.clip(start, end));
        if self.options.period.contains(job.submit.get()) {
            let number = number_of(job.submit.get());
            let tally = tallies.entry(Key { time: number as u32, ..key }).or_default();
            tally.jobs += 1;
            tally.started += u64::from(job.start.is_some());
            tally.cores += u64::from(job.held.cpus);
            tally.waits.extend(job.wait());
            tally.eligible_waits.extend(job.eligible_wait());
            // Most jobs start on the day of their submission, which spares a second search.
            let (begins, until) = (bounds(number).0, bounds(number).1.min(end));
            if (begins..until).contains(&from) {
                tally.add_use(job, until - from);
                from = until;
            }
        }
        while from < end {
            let number = number_of(from);
            let until = bounds(number).1.min(end);
            tallies.entry(Key { time: number as u32, ..key }).or_default().add_use(job, until - from);
            from = until;
        }
    }

    fn capacity(&self, (from, until): (i64, i64), partition: Option<&str>) -> Option<(f64, f64)> {
        let cluster = self.options.cluster?;
        let (cores, gpus) = match partition.filter(|_| !cluster.is_flat) {
            Some(name) => cluster
                .nodes_of(&cluster.partitions[cluster.partition_named(name)?])
                .fold((0, 0), |(cores, gpus), node| {
                    (cores + u64::from(node.cpus), gpus + u64::from(node.gpu_count()))
                }),
            None => (cluster.cpus(), cluster.gpus()),
        };
        let seconds = (until - from) as f64;
        Some((cores as f64 * seconds, gpus as f64 * seconds))
    }

    fn group(&self, key: Key, tally: Tally) -> Group {
        let name = |kind, number| match self.history.names.text(kind, Name(number)) {
            "" => "(none)".to_owned(),
            text => text.to_owned(),
        };
        let date = self.calendar.as_ref().map(|calendar| calendar.date(key.time as usize));
        let value = |by: By| match (by, date) {
            (By::Week, Some(date)) => date.strftime("%G-W%V").to_string(),
            (By::Day | By::Week, _) => date.map(|date| date.to_string()).unwrap_or_default(),
            (By::User, _) => name(Kind::User, key.user),
            (By::Account, _) => name(Kind::Account, key.account),
            (By::Partition, _) => name(Kind::Partition, key.partition),
            (By::Size, _) if key.size < 2 => (key.size + 1).to_string(),
            (By::Size, _) => format!("{}-{}", (1_u64 << (key.size - 1)) + 1, 1_u64 << key.size),
        };
        let values: BTreeMap<_, _> = self.options.by.iter().map(|&by| (by, value(by))).collect();
        let bounds = self.calendar.as_ref().map(|calendar| calendar.bounds(key.time as usize));
        // A day keeps its whole capacity, which is the figure that admins know.
        let within = match self.is_by[By::Day as usize] {
            true => self.options.period,
            false => Period { since: Some(self.span.0), until: Some(self.span.1) },
        };
        let span = bounds.map_or(self.span, |(from, until)| within.clip(from, until));
        let capacity = self.capacity(span, values.get(&By::Partition).map(String::as_str));
        Group {
            key: self.options.by.iter().map(|by| values[by].as_str()).collect::<Vec<_>>().join(","),
            values,
            begins: bounds.map(|bounds| bounds.0),
            sums: tally.into_sums(self.history, capacity),
        }
    }
}
