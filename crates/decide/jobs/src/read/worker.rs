//! What one thread keeps while it parses.

use std::sync::{
    Mutex, PoisonError,
    atomic::{AtomicU64, Ordering},
};

use foldhash::HashMap;

use super::{DateOrder, MOST_SKIPPED_ROWS_KEPT, ReadOptions, ids::Id, row::Fault, times::Clock};
use crate::{
    Error, Job, JobId, Kind, Name, Names, Second,
    history::{Firsts, extent},
    names::KINDS,
};

const MOST_JOBS: u64 = 50_000_000;
/// A short row can stand for many waiting tasks, so they have a limit of their own.
const MOST_WAITING_TASKS: u64 = 5_000_000;
const EXCERPT_BYTES: usize = 160;

pub struct Shared {
    pub options: ReadOptions,
    /// Of the file that is being read.
    pub date_order: Option<DateOrder>,
    names: Mutex<Names>,
    jobs: AtomicU64,
    waiting_tasks: AtomicU64,
}

impl Shared {
    pub fn new(options: ReadOptions) -> Self {
        Self { options, date_order: None, names: Mutex::default(), jobs: 0.into(), waiting_tasks: 0.into() }
    }

    pub fn into_names(self) -> Names {
        self.names.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Something about a row that was read all the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Remark {
    StartsBeforeSubmit,
    CutCell,
    CutTasks,
    PerhapsStep,
    SeparatorInText,
    Continuation,
    RecordInText,
    OutlastsLimit,
}

impl Remark {
    pub fn words(self) -> &'static str {
        match self {
            Self::StartsBeforeSubmit => {
                "This job starts before it is submitted, so its wait counts as 0. If clocks went back, give --timezone."
            }
            Self::CutCell => {
                "sacct cut a value short here, so it counts as missing. `sacct -P` cuts nothing."
            }
            Self::CutTasks => {
                "sacct cut this list of waiting tasks short, so it counts as one job. Export with SLURM_BITSTR_LEN=0."
            }
            Self::PerhapsStep => {
                "sacct cut this id short, so it counts as a job but may be a step. `sacct -X` lists no steps."
            }
            Self::SeparatorInText => {
                "This row has a separator too many, which may belong to more than one column, so names such as its user may be wrong. Export without JobName, or with another --delimiter."
            }
            Self::Continuation => "This line is taken to go on with the last column of the row before it.",
            Self::RecordInText => {
                "This job's name or folder holds what looks like another record, which is taken for its text."
            }
            Self::OutlastsLimit => {
                "This job lasted longer than its time limit. It may have been suspended, and then its hours are too high."
            }
        }
    }
}

/// What one block held. Lines count from 0 at its beginning.
#[derive(Default)]
pub struct Batch {
    pub jobs: Vec<Job>,
    pub lines: u64,
    pub skipped_rows: u64,
    /// Line, reason and text of the first of them.
    pub skipped: Vec<(u64, String, String)>,
    /// Each with its first line and its count.
    pub remarks: Vec<(Remark, u64, u64)>,
    pub fatal: Option<(u64, Error)>,
    pub span: Option<(i64, i64)>,
    pub firsts: Firsts,
    pub shows_cores: bool,
    pub shows_gpus: bool,
    pub asides: Asides,
}

/// What is known of a few jobs only, and counts once all files are read.
#[derive(Default)]
pub struct Asides {
    /// The jobs that bear the name of one of our trials.
    pub named_like_ours: Vec<JobId>,
    /// The jobs whose user and name may be another job's text.
    pub never_ours: Vec<JobId>,
    /// PBS tells of a suspension in a record of its own,
    pub suspensions: Vec<JobId>,
    /// and of its length only by a job's wall time. This is by how much that is short, with the job's end.
    pub seconds_short: Vec<(JobId, Second, u32)>,
}

impl Asides {
    pub fn append(&mut self, other: Self) {
        self.named_like_ours.extend(other.named_like_ours);
        self.never_ours.extend(other.never_ours);
        self.suspensions.extend(other.suspensions);
        self.seconds_short.extend(other.seconds_short);
    }
}

/// A name's length, beginning and end, where those cover it. Numbers compare sooner than bytes.
type ShortKey = (usize, u64, u64);

#[inline]
fn short_key(text: &[u8]) -> Option<ShortKey> {
    let (first, last) = match text.len() {
        1..4 => (u64::from(text[0]) << 8 | u64::from(text[text.len() / 2]), text[text.len() - 1].into()),
        4..8 => {
            (u32::from_le_bytes(*text.first_chunk()?).into(), u32::from_le_bytes(*text.last_chunk()?).into())
        }
        8..=16 => (u64::from_le_bytes(*text.first_chunk()?), u64::from_le_bytes(*text.last_chunk()?)),
        _ => return None,
    };
    Some((text.len(), first, last))
}

pub struct Worker<'a> {
    shared: &'a Shared,
    pub clock: Clock<'a>,
    pub line: u64,
    /// Spares the lock on the shared names.
    names: [HashMap<Box<[u8]>, Name>; KINDS],
    short_names: [HashMap<ShortKey, Name>; KINDS],
    batch: Batch,
    kept_rows: usize,
}

impl<'a> Worker<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        Self {
            shared,
            clock: Clock::new(&shared.options.zone, shared.date_order),
            line: 0,
            names: Default::default(),
            short_names: Default::default(),
            batch: Batch::default(),
            kept_rows: 0,
        }
    }

    #[inline(always)]
    pub fn name(&mut self, kind: Kind, text: &[u8]) -> Name {
        if text.is_empty() || (kind == Kind::NodeList && !self.shared.options.keeps_node_lists) {
            return Name::NONE;
        }
        self.filled_name(kind, text)
    }

    fn filled_name(&mut self, kind: Kind, text: &[u8]) -> Name {
        let known = match short_key(text) {
            Some(key) => self.short_names[kind as usize].get(&key),
            None => self.names[kind as usize].get(text),
        };
        known.copied().unwrap_or_else(|| self.new_name(kind, text))
    }

    #[cold]
    fn new_name(&mut self, kind: Kind, text: &[u8]) -> Name {
        let mut names = self.shared.names.lock().unwrap_or_else(PoisonError::into_inner);
        let name = names.add(kind, &String::from_utf8_lossy(text));
        match short_key(text) {
            Some(key) => self.short_names[kind as usize].insert(key, name),
            None => self.names[kind as usize].insert(text.into(), name),
        };
        name
    }

    pub fn last_job(&self) -> Option<&Job> {
        self.batch.jobs.last()
    }

    pub fn asides(&mut self) -> &mut Asides {
        &mut self.batch.asides
    }

    #[inline]
    pub fn push(&mut self, job: Job) {
        self.batch.jobs.push(job);
    }

    /// Adds the job, or one like it for each task of a range.
    #[inline]
    pub fn push_as(&mut self, id: &Id, job: Job) {
        let Id::Tasks(array, tasks) = id else { return self.push(job) };
        if self.shared.waiting_tasks.fetch_add(tasks.count(), Ordering::Relaxed) + tasks.count()
            > MOST_WAITING_TASKS
        {
            let cause = format!("waiting array tasks are over the limit of {MOST_WAITING_TASKS}");
            return self.fail(Error::new(cause, "check this row, or export without pending jobs"));
        }
        tasks.iter().for_each(|task| self.push(Job { id: JobId::task(*array, task), ..job }));
    }

    #[cold]
    pub fn skip(&mut self, fault: Fault, text: &[u8]) {
        if let Fault::Fatal(error) = fault {
            return self.fail(error);
        }
        self.batch.skipped_rows += 1;
        // A file's first block is some thread's first, so its first rows are always kept.
        if self.kept_rows < MOST_SKIPPED_ROWS_KEPT {
            self.kept_rows += 1;
            let text = String::from_utf8_lossy(&text[..text.len().min(EXCERPT_BYTES)]);
            self.batch.skipped.push((self.line, fault.to_string(), text.into_owned()));
        }
    }

    #[cold]
    pub fn remark(&mut self, remark: Remark) {
        match self.batch.remarks.iter_mut().find(|known| known.0 == remark) {
            Some(known) => known.2 += 1,
            None => self.batch.remarks.push((remark, self.line, 1)),
        }
    }

    pub fn fail(&mut self, error: Error) {
        self.batch.fatal.get_or_insert((self.line, error));
    }

    pub fn has_failed(&self) -> bool {
        self.batch.fatal.is_some()
    }

    pub fn take_batch(&mut self) -> Batch {
        let count = self.batch.jobs.len() as u64;
        if self.shared.jobs.fetch_add(count, Ordering::Relaxed) + count > MOST_JOBS {
            self.fail(Error::new(
                format!("the history is over the limit of {MOST_JOBS} jobs"),
                "read a part of it",
            ));
        }
        let mut batch = std::mem::take(&mut self.batch);
        // The vector that has grown to a block's size stays here, and a copy of the exact size goes.
        self.batch.jobs = std::mem::take(&mut batch.jobs);
        batch.jobs = self.batch.jobs.clone();
        self.batch.jobs.clear();
        batch.lines = std::mem::take(&mut self.line);
        (batch.span, batch.firsts) = extent(batch.jobs.iter().inspect(|job| {
            batch.shows_cores |= job.needed_cpus() > 0;
            batch.shows_gpus |= job.held.gpus > 0 || job.asked.gpus > 0;
        }));
        batch
    }
}
