//! From the cells of one row of sacct to a job.

use super::{
    columns::Column,
    ids::{self, Id},
    own_jobs,
    spelling::BadTime,
    steps,
    times::Stamp,
    values,
    worker::{Remark, Worker},
};
use crate::{Error, Job, JobId, Kind, Name, Resources, Second, Stage};

/// A start may precede its submission by this much where clocks went back.
const CLOCK_CHANGE: i64 = 3600;

/// Why a row cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0} cannot be read")]
    Value(&'static str),
    #[error("it has {found} fields, and {wanted} are expected")]
    Fields { found: usize, wanted: usize },
    #[error("{0}")]
    Sense(&'static str),
    /// Nor can the rest of the file.
    #[error("{0}")]
    Fatal(Error),
}

pub trait Cells<'a> {
    /// `None` if there is no such column.
    fn get(&self, column: Column) -> Option<&'a [u8]>;

    #[inline(always)]
    fn text(&self, column: Column) -> &'a [u8] {
        self.get(column).unwrap_or_default()
    }

    /// `None` also where the cell is empty.
    #[inline(always)]
    fn filled(&self, column: Column) -> Option<&'a [u8]> {
        self.get(column).filter(|text| !text.is_empty())
    }
}

impl<'a, F: Fn(Column) -> Option<&'a [u8]>> Cells<'a> for F {
    #[inline]
    fn get(&self, column: Column) -> Option<&'a [u8]> {
        self(column)
    }
}

/// Adds the row's jobs. After a fault nothing was added, so another reading of the row may be tried.
#[inline]
pub fn add<'a>(cells: &impl Cells<'a>, worker: &mut Worker) -> Result<(), Fault> {
    let id = match cells.get(Column::JobId).or(cells.get(Column::JobIdRaw)) {
        Some(text) => ids::parse(text).ok_or(Fault::Value("JobID"))?,
        None => Id::Job(JobId::NONE),
    };
    let job_id = match id {
        Id::Step => match steps::job_with_decimal(cells, worker)? {
            Some(id) => id,
            None => return Ok(()),
        },
        Id::Job(id) => id,
        Id::Tasks(array, _) => JobId::plain(array),
        Id::Cut(number) if steps::sign(cells).is_none() && steps::is_cut_step(cells, number, worker) => {
            return Ok(());
        }
        Id::Cut(number) => whole_id(cells, number),
    };
    // sacct leaves a step's user and partition blank, which shows it where its id was cut short or rounded.
    let has_users = cells.get(Column::User).is_some();
    let sign = if has_users { Column::User } else { Column::Partition };
    if cells.get(sign).is_some_and(<[u8]>::is_empty) && cells.filled(Column::Partition).is_none() {
        let follows_its_job = |last: &Job| {
            (if has_users { last.user } else { last.partition }) != Name::NONE
                && (last.id == job_id || matches!(id, Id::Cut(_)))
        };
        if worker.last_job().is_some_and(follows_its_job) {
            return Ok(());
        }
    }

    if matches!(id, Id::Cut(_)) && cells.text(Column::JobId).contains(&b'[') {
        worker.remark(Remark::CutTasks);
    }

    let submit = time(cells, Column::Submit, "Submit", worker)?.ok_or(Fault::Value("Submit"))?;
    let mut job = Job::new(job_id, second(submit.earlier, "Submit")?);
    job.has_raw_id = cells.get(Column::JobId).is_none() || (matches!(id, Id::Cut(_)) && job_id.is_whole());
    let model = resources(cells, &mut job)?;
    times(cells, &mut job, worker)?;

    if let Some(text) = cells.get(Column::Timelimit).or(cells.get(Column::TimelimitRaw)) {
        job.limit = values::limit(text);
    }
    job.user = worker.name(Kind::User, cells.get(Column::User).unwrap_or(cells.text(Column::Uid)));
    job.account = worker.name(Kind::Account, cells.text(Column::Account));
    job.partition = worker.name(Kind::Partition, cells.text(Column::Partition));
    job.cluster = worker.name(Kind::Cluster, cells.text(Column::Cluster));
    job.gpu_model = worker.name(Kind::GpuModel, model);
    if job.start.is_some() {
        job.node_list = worker.name(Kind::NodeList, cells.text(Column::NodeList));
    }
    if cells.get(Column::JobName).is_some_and(own_jobs::is_own_name) && job_id.is_whole() {
        worker.asides().named_like_ours.push(job_id);
    }
    worker.push_as(&id, job);
    Ok(())
}

#[cold]
fn whole_id<'a>(cells: &impl Cells<'a>, number: u32) -> JobId {
    if let Some(Id::Job(raw)) = cells.get(Column::JobIdRaw).and_then(ids::parse) {
        return raw;
    }
    JobId::cut(number)
}

#[inline]
fn second(since_1970: i64, column: &'static str) -> Result<Second, Fault> {
    Second::new(since_1970).ok_or(Fault::Value(column))
}

#[inline(always)]
fn time<'a>(
    cells: &impl Cells<'a>,
    column: Column,
    name: &'static str,
    worker: &mut Worker,
) -> Result<Option<Stamp>, Fault> {
    let Some(text) = cells.get(column) else { return Ok(None) };
    worker.clock.read(text).map_err(|why| bad_time(why, name, text))
}

#[cold]
fn bad_time(why: BadTime, column: &'static str, text: &[u8]) -> Fault {
    match why {
        BadTime::Unreadable => Fault::Value(column),
        BadTime::Ambiguous => Fault::Fatal(Error::new(
            format!("in {:?}, the day may come first or the month", String::from_utf8_lossy(text)),
            "say which with --date-order dmy or --date-order mdy",
        )),
    }
}

#[inline]
fn times<'a>(cells: &impl Cells<'a>, job: &mut Job, worker: &mut Worker) -> Result<(), Fault> {
    let submit = job.submit.get();
    let eligible = time(cells, Column::Eligible, "Eligible", worker)?;
    let (start, end) =
        (time(cells, Column::Start, "Start", worker)?, time(cells, Column::End, "End", worker)?);
    job.eligible = eligible.and_then(|stamp| Second::new(stamp.not_before(submit)));
    let Some(start) = start.filter(|&start| has_run(cells, job, Some(start) == end)) else {
        job.end = end.and_then(|stamp| Second::new(stamp.not_before(submit)));
        job.stage = if job.end.is_some() { Stage::Ended } else { Stage::Waiting };
        // Nothing says when it was cancelled, so it must not pass for eligible to this day.
        if cells.get(Column::End).is_none() && !matches!(cells.text(Column::State), b"PENDING" | b"PD") {
            job.eligible = None;
        }
        job.asked.cpus = job.needed_cpus();
        job.held = Resources::default();
        return Ok(());
    };

    let ran = seconds_run(cells, job.held.cpus);
    let elapsed = || ran.or_else(|| Some(values::duration(cells.get(Column::Elapsed)?)? as i64));
    let is_over =
        end.is_some() || (cells.get(Column::End).is_none() && cells.text(Column::State) != b"RUNNING");
    let (start, end) = match end {
        Some(end)
            if start.earlier == start.later && end.earlier == end.later && start.earlier <= end.earlier =>
        {
            (start.earlier, Some(end.earlier))
        }
        _ => doubtful_run(submit, start, end, elapsed())?,
    };
    if is_over && end.is_none() {
        return Err(Fault::Value("Elapsed"));
    }
    if start < submit - CLOCK_CHANGE {
        return Err(Fault::Sense("it starts before it is submitted"));
    }
    job.start = Some(second(start, "Start")?);
    let end = end.map(|end| true_end(start, end, ran));
    job.end = end.map(|end| second(end, "End")).transpose()?;
    job.suspended = suspended(cells, start, end, ran);
    job.stage = if is_over { Stage::Ended } else { Stage::Running };
    if start < submit {
        worker.remark(Remark::StartsBeforeSubmit);
    }
    Ok(())
}

/// As sacct counts them: without the time for which the job was suspended, and whatever the clocks did.
#[inline]
fn seconds_run<'a>(cells: &impl Cells<'a>, cpus: u32) -> Option<i64> {
    let seconds = |raw, spelled| {
        let number = cells
            .get(raw)
            .and_then(|text| values::digits(text).or_else(|| values::count(text).map(u64::from)));
        number.or_else(|| values::whole_duration(cells.get(spelled)?))
    };
    // CPU time is the elapsed time by the CPUs that the job held, which may be more than it asked for.
    let by_cpu_time = || {
        cells.filled(Column::AllocCpus).or(cells.filled(Column::AllocTres))?;
        let total = seconds(Column::CpuTimeRaw, Column::CpuTime)?;
        (total.checked_rem(cpus.into())? == 0).then(|| total / u64::from(cpus))
    };
    seconds(Column::ElapsedRaw, Column::Elapsed).or_else(by_cpu_time).map(|seconds| seconds as i64)
}

/// Where clocks went back under a job and the times name no zone, it ran for longer than they show.
#[inline]
fn true_end(start: i64, end: i64, ran: Option<i64>) -> i64 {
    // Less than a minute may be seconds that a spreadsheet dropped.
    ran.map(|ran| start + ran).filter(|later| (60..CLOCK_CHANGE + 60).contains(&(later - end))).unwrap_or(end)
}

#[inline]
fn suspended<'a>(cells: &impl Cells<'a>, start: i64, end: Option<i64>, ran: Option<i64>) -> u32 {
    let stated = || cells.get(Column::Suspended).and_then(values::whole_duration).unwrap_or(0) as i64;
    let Some(end) = end else { return u32::try_from(stated()).unwrap_or(u32::MAX) };
    let seconds = ran.map_or_else(stated, |ran| end - start - ran);
    // A spreadsheet may have dropped the seconds of Start and End.
    if seconds <= 0 || (seconds < 60 && start % 60 == 0 && end % 60 == 0) {
        return 0;
    }
    seconds.min(end - start) as u32
}

/// Start and end of a job that still runs, or that ran while clocks went back.
fn doubtful_run(
    submit: i64,
    start: Stamp,
    end: Option<Stamp>,
    elapsed: Option<i64>,
) -> Result<(i64, Option<i64>), Fault> {
    let first = start.not_before(submit);
    let Some(end) = end else { return Ok((first, elapsed.map(|elapsed| first + elapsed))) };
    let readings = [(first, end.earlier), (first, end.later), (start.later, end.later)];
    let agreeing = readings.into_iter().find(|(start, end)| Some(end - start) == elapsed);
    match (agreeing.unwrap_or((first, end.not_before(first))), elapsed) {
        ((start, end), _) if start <= end => Ok((start, Some(end))),
        ((start, end), Some(elapsed)) if start - end <= CLOCK_CHANGE => Ok((start, Some(start + elapsed))),
        _ => Err(Fault::Sense("it ends before it starts")),
    }
}

/// Older Slurm gives a job that was cancelled while pending a Start equal to its End.
#[inline]
fn has_run<'a>(cells: &impl Cells<'a>, job: &Job, took_no_time: bool) -> bool {
    let state = cells.text(Column::State);
    match cells.filled(Column::NodeList) {
        _ if matches!(state, b"PENDING" | b"PD") => false,
        Some([b'N', b'o', b'n', b'e', b' ' | b'+', ..] | b"None" | b"(null)") => false,
        Some(_) => true,
        None if !took_no_time => true,
        None => !(state.starts_with(b"CA") || (job.held.cpus == 0 && cells.get(Column::AllocCpus).is_some())),
    }
}

/// Returns the model of the GPUs that it asked for.
#[inline]
fn resources<'a>(cells: &impl Cells<'a>, job: &mut Job) -> Result<&'a [u8], Fault> {
    let tres = |column, name| {
        cells.filled(column).map(|text| values::tres(text).ok_or(Fault::Value(name))).transpose()
    };
    let count = |column, name, otherwise| match cells.filled(column) {
        Some(text) => values::count(text).ok_or(Fault::Value(name)),
        None => Ok(otherwise),
    };
    let (held, asked) = (tres(Column::AllocTres, "AllocTRES")?, tres(Column::ReqTres, "ReqTRES")?);
    let mut model;
    (job.held, (job.asked, model)) = (held.unwrap_or_default().0, asked.unwrap_or_default());
    job.shows_asked_gpus = asked.is_some();
    job.held.cpus = count(Column::AllocCpus, "AllocCPUS", job.held.cpus)?;
    job.asked.cpus = count(Column::ReqCpus, "ReqCPUS", job.asked.cpus)?;
    job.held.nodes = count(Column::AllocNodes, "NNodes", job.held.nodes)?;
    if let Some(text) = cells.filled(Column::ReqNodes) {
        job.asked.nodes = values::count(values::until(text, b'-').0).unwrap_or(job.asked.nodes);
    }
    if let Some(text) = cells.filled(Column::ReqGres).filter(|_| job.asked.gpus == 0) {
        let (each, of_model) = values::gres(text);
        (job.asked.gpus, model) = (each.saturating_mul(job.held.nodes.max(1)), of_model);
        job.shows_asked_gpus = true;
    }
    if job.held.gpus == 0 {
        job.held.gpus = cells.filled(Column::AllocGres).map_or(job.asked.gpus, |text| values::gres(text).0);
    }
    if held.is_none() && cells.get(Column::AllocCpus).is_none() {
        job.held.cpus = job.asked.cpus;
    }
    if let Some(text) = cells.filled(Column::ReqMem) {
        asked_memory(text, job);
    }
    Ok(model)
}

/// sacct prints many odd values here, and none is a reason to drop a job.
fn asked_memory(text: &[u8], job: &mut Job) {
    let (size, times) = match text {
        [size @ .., b'c'] => (size, job.needed_cpus()),
        [size @ .., b'n'] => (size, job.held.nodes.max(job.asked.nodes)),
        size => (size, 1),
    };
    job.asked_memory_per_cpu = text.ends_with(b"c");
    if job.asked.memory_mib == 0 {
        job.asked.memory_mib = values::mebibytes(size).unwrap_or(0).saturating_mul(times.max(1));
    }
}
