use std::fmt;

use crate::{Name, Second};

/// One allocation. Millions are held at once, so it stays small.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Job {
    pub id: JobId,
    /// The id is a `JobIDRaw`, by which an array's task looks like any job.
    pub(crate) has_raw_id: bool,
    pub stage: Stage,
    pub submit: Second,
    pub eligible: Option<Second>,
    /// `None` if it never started.
    pub start: Option<Second>,
    /// In a finished `History`, every started job has one: a running job's is as far as it was seen.
    pub end: Option<Second>,
    /// The seconds between start and end in which it did not run.
    pub suspended: u32,
    pub limit: Limit,
    pub user: Name,
    pub account: Name,
    pub partition: Name,
    pub cluster: Name,
    pub node_list: Name,
    /// The one that it asked for.
    pub gpu_model: Name,
    pub asked: Resources,
    pub held: Resources,
    /// The history says what it asked for of GPUs, even if that is none.
    pub shows_asked_gpus: bool,
    pub asked_memory_per_cpu: bool,
}

impl Job {
    pub(crate) fn new(id: JobId, submit: Second) -> Self {
        Self {
            id,
            has_raw_id: false,
            stage: Stage::Waiting,
            submit,
            eligible: None,
            start: None,
            end: None,
            suspended: 0,
            limit: Limit::UNKNOWN,
            user: Name::NONE,
            account: Name::NONE,
            partition: Name::NONE,
            cluster: Name::NONE,
            node_list: Name::NONE,
            gpu_model: Name::NONE,
            asked: Resources::default(),
            held: Resources::default(),
            shows_asked_gpus: false,
            asked_memory_per_cpu: false,
        }
    }

    /// Start and end.
    pub fn run(&self) -> Option<(i64, i64)> {
        let start = self.start?.get();
        Some((start, self.end.map_or(start, Second::get)))
    }

    /// Without the time for which it was suspended.
    pub fn seconds_run(&self) -> i64 {
        self.run().map_or(0, |(start, end)| end - start - i64::from(self.suspended))
    }

    /// How many of these seconds between its start and end it ran. No record says when a job was suspended,
    /// so that time is spread evenly.
    #[inline]
    pub(crate) fn use_within(&self, seconds: i64) -> f64 {
        if self.suspended == 0 {
            return seconds as f64;
        }
        let run = self.seconds_run() as f64;
        seconds as f64 * run / (run + f64::from(self.suspended))
    }

    pub fn wait(&self) -> Option<u32> {
        self.wait_from(self.submit)
    }

    pub fn eligible_wait(&self) -> Option<u32> {
        self.wait_from(self.eligible?.max(self.submit))
    }

    fn wait_from(&self, moment: Second) -> Option<u32> {
        let start = self.start.filter(|_| self.stage != Stage::EndedAfterUnknownWait)?;
        Some((start.get() - moment.get()).max(0) as u32)
    }

    /// When it joined the competition for nodes.
    pub fn release(&self) -> i64 {
        let eligible = self.eligible.filter(|&eligible| self.start.is_none_or(|start| eligible <= start));
        eligible.map_or(self.submit, |eligible| eligible.max(self.submit)).get()
    }

    /// A job that gets whole nodes also holds GPUs that it did not ask for.
    pub fn needed_gpus(&self) -> u32 {
        if self.shows_asked_gpus { self.asked.gpus } else { self.held.gpus }
    }

    pub fn needed_cpus(&self) -> u32 {
        if self.asked.cpus > 0 { self.asked.cpus } else { self.held.cpus }
    }
}

/// How far a record saw its job get. Of two records of one job, the greater counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Its time is the log's own, so it cannot be matched with the job's other records.
    Mentioned,
    Waiting,
    Running,
    /// It is taken to have started when it was submitted.
    EndedAfterUnknownWait,
    Ended,
}

/// Over all of a job's nodes. What is not known is 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Resources {
    pub cpus: u32,
    pub nodes: u32,
    pub gpus: u32,
    pub memory_mib: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limit(u32);

impl Limit {
    pub const UNKNOWN: Self = Self(0);
    /// The partition's, or none.
    pub const OPEN: Self = Self(u32::MAX);

    pub fn of_seconds(seconds: u64) -> Self {
        u32::try_from(seconds).map_or(Self::OPEN, Self)
    }

    pub fn seconds(self) -> Option<u32> {
        (self != Self::UNKNOWN && self != Self::OPEN).then_some(self.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId {
    number: u32,
    /// 0, one more than an array task's number, or `CUT`.
    task: u32,
}

impl JobId {
    /// Of a history without ids.
    pub const NONE: Self = Self { number: u32::MAX, task: Self::CUT };
    const CUT: u32 = u32::MAX;

    pub fn plain(number: u32) -> Self {
        Self { number, task: 0 }
    }

    pub fn task(array: u32, task: u32) -> Self {
        Self { number: array, task: task % (Self::CUT - 1) + 1 }
    }

    /// For an id whose end was cut off. Several jobs may share it.
    pub(crate) fn cut(number: u32) -> Self {
        Self { number, task: Self::CUT }
    }

    /// For a task, that of its array.
    pub(crate) fn number(self) -> u32 {
        self.number
    }

    pub(crate) fn is_task(self) -> bool {
        self.task != 0 && self.is_whole()
    }

    pub(crate) fn is_whole(self) -> bool {
        self.task != Self::CUT
    }

    pub(crate) fn as_key(self) -> u64 {
        u64::from(self.number) << 32 | u64::from(self.task)
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.task {
            _ if *self == Self::NONE => f.write_str("?"),
            0 => write!(f, "{}", self.number),
            Self::CUT => write!(f, "{}+", self.number),
            task => write!(f, "{}_{}", self.number, task - 1),
        }
    }
}
