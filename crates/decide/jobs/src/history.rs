use rayon::prelude::*;
use serde::Serialize;

use crate::{Job, Kind, Name, Names, Period, Second, Zone, calendar::DAY};

/// The jobs of some files, each once.
#[derive(Debug, Clone, Default)]
pub struct History {
    /// As the threads filled them. Joining them would cost as much as summing them up.
    pub(crate) blocks: Vec<Vec<Job>>,
    pub names: Names,
    pub zone: Zone,
    pub sources: Vec<Source>,
    pub skipped_rows: u64,
    /// The first of them.
    pub skipped: Vec<Skipped>,
    /// Records of jobs that another record has too.
    pub repeated_records: u64,
    /// Those with which Beowright tried the cluster. They are left out.
    pub own_jobs: u64,
    /// What a reader of any figure should know.
    pub notes: Vec<String>,
    /// The machine's size, where a file states it.
    pub processors: Option<u32>,
    /// The first submission, and the last moment that any record names.
    pub span: Option<(i64, i64)>,
    pub(crate) firsts: Firsts,
    pub shows_cores: bool,
    pub shows_gpus: bool,
    /// These two say that a table of sacct's was exported without such a column.
    pub(crate) lacks_gpu_column: bool,
    pub(crate) lacks_limit_column: bool,
}

/// The first submission of these jobs and the last moment that they name, with their first start and end.
pub(crate) fn extent<'a>(jobs: impl Iterator<Item = &'a Job>) -> (Option<(i64, i64)>, Firsts) {
    let (mut first, mut last, mut firsts) = (i64::MAX, i64::MIN, Firsts::default());
    for job in jobs {
        first = first.min(job.submit.min(job.start.unwrap_or(job.submit)).get());
        last = last.max(job.submit.max(job.end.or(job.start).unwrap_or(job.submit)).get());
        firsts = firsts.min(Firsts::of(job));
    }
    ((first <= last).then_some((first, last)), firsts)
}

/// The earliest start and end of any job, or `i64::MAX`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Firsts {
    pub start: i64,
    pub end: i64,
}

impl Default for Firsts {
    fn default() -> Self {
        Self { start: i64::MAX, end: i64::MAX }
    }
}

impl Firsts {
    #[inline]
    pub fn of(job: &Job) -> Self {
        let or_never = |moment: Option<Second>| moment.map_or(i64::MAX, Second::get);
        Self { start: or_never(job.start), end: or_never(job.end) }
    }

    #[inline]
    pub fn min(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.min(other.end) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Source {
    pub file: String,
    pub format: &'static str,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Skipped {
    pub file: String,
    pub line: u64,
    /// It quotes nothing of the row.
    pub reason: String,
    /// The row's beginning. `None` once names are hidden.
    pub text: Option<String>,
}

impl History {
    /// In the order of the files.
    pub fn jobs(&self) -> impl Iterator<Item = &Job> + Clone {
        self.blocks.iter().flatten()
    }

    /// The time that it tells of. `sacct -S` also lists jobs that were submitted long before and still waited.
    /// Only a `since` says whether the machine stood idle meanwhile.
    pub(crate) fn covered(&self, period: Period) -> Option<(i64, i64)> {
        let (first, last) = self.span?;
        let first_use = self.firsts.start;
        let is_guessed = period.since.is_none() && period.contains(first_use) && first_use <= last;
        Some(period.clip(if is_guessed && first_use - first > DAY { first_use } else { first }, last))
    }

    /// Adds every job to one of a few sums, a sum for each thread.
    pub(crate) fn sum_up<T: Send>(
        &self,
        new: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, &Job) + Sync,
    ) -> Vec<T> {
        let each = self.blocks.len().div_ceil(rayon::current_num_threads()).max(1);
        let sum_of = |blocks: &[Vec<Job>]| {
            let mut sum = new();
            blocks.iter().flatten().for_each(|job| add(&mut sum, job));
            sum
        };
        self.blocks.par_chunks(each).map(sum_of).collect()
    }

    /// Numbers users and accounts as they first appear, so that a number says nothing of a name.
    pub fn anonymize(&mut self) {
        self.number_names(Kind::User, "user", |job| job.user);
        self.number_names(Kind::Account, "account", |job| job.account);
        self.skipped.iter_mut().for_each(|row| row.text = None);
    }

    fn number_names(&mut self, kind: Kind, word: &str, name_of: fn(&Job) -> Name) {
        let mut is_done = vec![false; self.names.all(kind).len()];
        let mut count = 0;
        for name in self.blocks.iter().flatten().map(name_of).filter(|&name| name != Name::NONE) {
            if !std::mem::replace(&mut is_done[name.index()], true) {
                count += 1;
                self.names.rename(kind, name, format!("{word}{count}"));
            }
        }
    }
}
