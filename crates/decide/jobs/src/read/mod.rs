//! Reads histories, telling each file's format by itself.
//!
//! `input` undoes gzip and UTF-16, `detect` looks at the first lines, and `blocks` has all cores parse the rest.

mod blocks;
mod columns;
mod completion;
mod delimited;
mod detect;
mod fixed;
mod ids;
mod input;
mod json;
mod merge;
mod own_jobs;
mod pbs;
mod raw_ids;
mod recover;
mod row;
mod scan;
mod spelling;
mod steps;
mod swf;
mod times;
mod values;
mod worker;
mod xdmod;

use std::{io::Read, path::Path};

use self::{
    columns::Column,
    detect::Format,
    input::Input,
    worker::{Asides, Batch, Remark, Shared},
};
pub(crate) use self::{columns::missing_column, spelling::offset_seconds};
pub use self::{
    columns::{SACCT_COLUMNS, sacct_command},
    own_jobs::OWN_JOB_NAMES,
    spelling::DateOrder,
    times::parse_moment,
};
use crate::{Error, History, JobId, Second, Skipped, Source, Zone, history::extent};

const MOST_SKIPPED_ROWS_KEPT: usize = 1000;

#[derive(Debug, Clone, Default)]
pub struct ReadOptions {
    /// Of times that name none, and of a report's days.
    pub zone: Zone,
    pub date_order: Option<DateOrder>,
    /// They are needed only to find stranded GPUs, and on a large cluster nearly each is another.
    pub keeps_node_lists: bool,
}

/// Gathers files into one [`History`].
pub struct Reader {
    shared: Shared,
    history: History,
    asides: Asides,
    empty_files: Vec<String>,
    without_ids: Option<String>,
    /// The files with started jobs, none of which names a GPU.
    without_gpus: Vec<String>,
    /// The first file with jobs and no column of cores.
    without_cores: Option<String>,
}

impl Reader {
    pub fn new(options: ReadOptions) -> Self {
        let history = History { zone: options.zone.clone(), ..History::default() };
        let shared = Shared::new(options);
        Self {
            shared,
            history,
            asides: Asides::default(),
            empty_files: Vec::new(),
            without_ids: None,
            without_gpus: Vec::new(),
            without_cores: None,
        }
    }

    /// For a history without `JobName`: the ids of the jobs that bear one of the [`OWN_JOB_NAMES`].
    pub fn add_ids_named_like_ours(&mut self, ids: impl IntoIterator<Item = u32>) {
        self.asides.named_like_ours.extend(ids.into_iter().map(JobId::plain));
    }

    /// `-` is standard input.
    pub fn add_file(&mut self, path: &Path) -> Result<(), Error> {
        let name = if path == Path::new("-") { "standard input".into() } else { path.to_string_lossy() };
        self.add(&name, input::open(path).map_err(|error| error.at(&name))?)
    }

    pub fn add<'a>(&mut self, name: &str, bytes: impl Read + Send + 'a) -> Result<(), Error> {
        let input = Input::new(Box::new(bytes)).map_err(|error| error.at(name))?;
        if input.head.trim_ascii().is_empty() {
            self.empty_files.push(name.to_owned());
            return Ok(());
        }
        let found = detect::detect(&input.head).map_err(|error| error.at(name))?;
        self.shared.date_order =
            self.shared.options.date_order.or_else(|| DateOrder::evident_in(&input.head));
        let text = input.from(found.body_offset);
        let batches = match &found.format {
            Format::Json => vec![json::read(text, &self.shared).map_err(|error| error.at(name))?],
            Format::Lines(lines) => {
                blocks::read(text, lines.as_ref(), &self.shared).map_err(|error| error.at(name))?
            }
        };
        self.history.processors = self.history.processors.or(found.processors);
        if found.is_synthetic {
            self.history.notes.push(format!("{name} is synthetic: no cluster ran these jobs."));
        }
        if let Some(layout) = &found.header {
            if layout.id_position().is_none() {
                self.without_ids = Some(name.to_owned());
            }
            let gpus = [Column::AllocTres, Column::ReqTres, Column::AllocGres, Column::ReqGres];
            self.history.lacks_gpu_column |= !layout.has_any(&gpus);
            self.history.lacks_limit_column |= !layout.has_any(&[Column::Timelimit, Column::TimelimitRaw]);
        }
        self.history.sources.push(Source { file: name.to_owned(), format: found.name });
        self.take(name, found.body_line, batches)?;
        if let Format::Lines(lines) = &found.format
            && let Some(note) = lines.blind_spot()
            && !self.history.notes.iter().any(|known| known == note)
        {
            self.history.notes.push(note.to_owned());
        }
        Ok(())
    }

    fn take(&mut self, file: &str, mut first_line: u64, batches: Vec<Batch>) -> Result<(), Error> {
        let history = &mut self.history;
        let mut remarks: Vec<(Remark, u64, u64)> = Vec::new();
        let (mut has_jobs, mut has_gpus, mut first_skipped) = (false, false, None);
        let has_cores = batches.iter().any(|batch| batch.shows_cores);
        for batch in batches {
            if let Some((line, error)) = batch.fatal {
                return Err(error.at(format!("{file}:{}", first_line + line)));
            }
            for (line, reason, text) in batch.skipped {
                let row =
                    Skipped { file: file.to_owned(), line: first_line + line, reason, text: Some(text) };
                first_skipped.get_or_insert_with(|| row.clone());
                if history.skipped.len() < MOST_SKIPPED_ROWS_KEPT {
                    history.skipped.push(row);
                }
            }
            for (remark, line, count) in batch.remarks {
                match remarks.iter_mut().find(|known| known.0 == remark) {
                    Some(known) => known.2 += count,
                    None => remarks.push((remark, first_line + line, count)),
                }
            }
            first_line += batch.lines;
            has_jobs |= !batch.jobs.is_empty();
            has_gpus |= batch.shows_gpus;
            history.skipped_rows += batch.skipped_rows;
            history.firsts = history.firsts.min(batch.firsts);
            history.shows_cores |= batch.shows_cores;
            if let Some((first, last)) = batch.span {
                let (so_far, until) = history.span.unwrap_or((first, last));
                history.span = Some((so_far.min(first), until.max(last)));
            }
            history.blocks.push(batch.jobs);
            self.asides.append(batch.asides);
        }
        if let Some(row) = first_skipped.filter(|_| !has_jobs) {
            let cause = format!("{file}:{}: {}, and no other row can be read either", row.line, row.reason);
            return Err(Error::new(cause, format!("export it again: {}", columns::sacct_command())));
        }
        history.shows_gpus |= has_gpus;
        if has_jobs && !has_cores {
            self.without_cores.get_or_insert_with(|| file.to_owned());
        }
        if has_jobs && !has_gpus {
            self.without_gpus.push(file.to_owned());
        }
        history.notes.extend(remarks.into_iter().map(|(remark, line, count)| {
            format!("{file}:{line}: {} Rows like it: {count}.", remark.words())
        }));
        Ok(())
    }

    pub fn finish(self) -> Result<History, Error> {
        let Self { shared, mut history, asides, empty_files, without_ids, without_gpus, without_cores } =
            self;
        if let Some(file) = without_cores.filter(|_| history.shows_cores) {
            history
                .notes
                .push(format!("{file} has no column NCPUS or AllocTRES, so its jobs add no core-hours."));
        }
        if let Some(file) = empty_files.first().filter(|_| history.sources.is_empty()) {
            return Err(Error::new(
                format!("{file} is empty"),
                format!("fill it: {}", columns::sacct_command()),
            ));
        }
        if let Some(file) = without_ids.filter(|_| history.sources.len() > 1) {
            return Err(missing_column("JobID", "to count a job once that stands in several files").at(file));
        }
        history.notes.extend(empty_files.iter().map(|file| format!("{file} is empty.")));
        if let Some(file) = without_gpus.first().filter(|_| history.shows_gpus) {
            history.notes.push(format!("No record in {file} names a GPU, so its jobs count as having none."));
        }
        if history.sources.len() > 1 && history.jobs().any(|job| !job.id.is_whole()) {
            let note = "sacct cut some ids short, so those jobs count once for each file that has them. `sacct -P` cuts nothing.";
            history.notes.push(note.to_owned());
        }
        history.names = shared.into_names();
        if history.sources.len() > 1 {
            raw_ids::name_tasks(&mut history.blocks, &history.names);
        }
        history.repeated_records = merge::drop_repeats(&mut history.blocks, &history.names);
        pbs::count_suspensions(&mut history.blocks, &asides);
        history.own_jobs = own_jobs::leave_out(&mut history, &asides);
        if history.own_jobs > 0 {
            (history.span, history.firsts) = extent(history.jobs());
        }
        end_running_jobs(&mut history);
        Ok(history)
    }
}

/// A job that was still running has run at least until the last moment that the history knows of.
fn end_running_jobs(history: &mut History) {
    use rayon::prelude::*;
    let last = history.span.and_then(|(_, last)| Second::new(last));
    history.blocks.par_iter_mut().flatten_iter().for_each(|job| {
        if job.start.is_some() && job.end.is_none() {
            job.end = last;
            let covered = job.run().map_or(0, |(start, end)| (end - start).max(0));
            job.suspended = i64::from(job.suspended).min(covered) as u32;
        }
    });
}
