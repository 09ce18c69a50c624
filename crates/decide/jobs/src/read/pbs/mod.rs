//! The accounting logs of PBS and Torque: `DATE TIME;TYPE;ID;KEY=VALUE ...`.

mod resources;

use foldhash::{HashMap, HashSet};

use super::{
    blocks::{Lines, first_line},
    row::Fault,
    values::{self, digits, leading_digits, until},
    worker::{Asides, Worker},
};
use crate::{Job, JobId, Kind, Limit, Second, Stage};

pub struct PbsLog;

struct Record<'a> {
    written: &'a [u8],
    kind: u8,
    id: &'a [u8],
    attributes: &'a [u8],
}

impl<'a> Record<'a> {
    fn of(line: &'a [u8]) -> Option<Self> {
        let (written, [kind, b';', rest @ ..]) = until(line.trim_ascii(), b';') else { return None };
        let (id, attributes) = until(rest, b';');
        let is_dated = matches!(written, [_, _, b'/', _, _, b'/', _, _, _, _, b' ', ..]);
        (is_dated && kind.is_ascii_alphabetic()).then_some(Self { written, kind: *kind, id, attributes })
    }
}

pub fn is_record(line: &[u8]) -> bool {
    Record::of(line).is_some()
}

struct Attributes<'a>(Vec<(&'a [u8], &'a [u8])>);

impl<'a> Attributes<'a> {
    fn of(text: &'a [u8]) -> Self {
        let mut is_quoted = false;
        let ends_word = |&byte: &u8| {
            is_quoted ^= byte == b'"';
            byte == b' ' && !is_quoted
        };
        let bare = |value: &'a [u8]| {
            value.strip_prefix(b"\"").and_then(|value| value.strip_suffix(b"\"")).unwrap_or(value)
        };
        // A lone quote in a job's name must not hide all that follows it.
        let words: Vec<_> = match memchr::memchr_iter(b'"', text).count() % 2 {
            0 => text.split(ends_word).collect(),
            _ => text.split(|&byte| byte == b' ').collect(),
        };
        Self(words.into_iter().map(|word| until(word, b'=')).map(|(key, value)| (key, bare(value))).collect())
    }

    fn get(&self, key: &str) -> Option<&'a [u8]> {
        self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(key.as_bytes())).map(|(_, value)| *value)
    }

    fn count(&self, key: &str) -> u32 {
        self.get(key).and_then(values::count).unwrap_or(0)
    }

    fn time(&self, key: &'static str) -> Result<Option<Second>, Fault> {
        let second =
            |text| digits(text).and_then(|second| Second::new(second as i64)).ok_or(Fault::Value(key));
        self.get(key).filter(|&text| text != b"0").map(second).transpose()
    }

    /// `HH:MM:SS`, or seconds.
    fn seconds(&self, key: &str) -> Option<u64> {
        self.get(key).and_then(|text| digits(text).or_else(|| values::duration(text)))
    }
}

/// `None` for an array as a whole, whose tasks have records of their own.
fn job_id(text: &[u8]) -> Result<Option<JobId>, Fault> {
    let number = |text| {
        let (number, rest) = leading_digits(text).ok_or(Fault::Value("the job's id"))?;
        Ok((number as u32, rest))
    };
    Ok(match number(text)? {
        (_, [b'[', b']', ..]) => None,
        (array, [b'[' | b'-', task @ ..]) => Some(JobId::task(array, number(task)?.0)),
        (number, _) => Some(JobId::plain(number)),
    })
}

/// `04/16/2025 09:23:33`, which has the month first wherever it was written.
fn time_written(text: &[u8], worker: &mut Worker) -> Option<Second> {
    let standard = [text.get(6..10)?, b"-", &text[..2], b"-", &text[3..5], &text[10..]].concat();
    Second::new(worker.clock.read(&standard).ok()??.earlier)
}

fn add(record: &Record, worker: &mut Worker) -> Result<(), Fault> {
    let (is_queued, is_over) = (record.kind == b'Q', matches!(record.kind, b'E' | b'R'));
    if record.kind == b'z' {
        worker.asides().suspensions.extend(job_id(record.id)?);
    }
    if !is_queued && !is_over && record.kind != b'S' {
        return Ok(());
    }
    let Some(id) = job_id(record.id)? else { return Ok(()) };
    let attributes = Attributes::of(record.attributes);
    let mut job = match attributes.time("ctime")?.or(attributes.time("qtime")?) {
        Some(submit) => Job::new(id, submit),
        None if is_queued || record.kind == b'R' => {
            let written = time_written(record.written, worker).ok_or(Fault::Value("its date"))?;
            Job { stage: Stage::Mentioned, ..Job::new(id, written) }
        }
        None => return Err(Fault::Sense("it has no ctime")),
    };
    job.eligible = attributes.time("etime")?;
    job.asked = attributes.asked();
    job.limit = attributes.seconds("Resource_List.walltime").map_or(Limit::UNKNOWN, Limit::of_seconds);
    if !is_queued && job.stage != Stage::Mentioned {
        (job.start, job.end) = (attributes.time("start")?, attributes.time("end")?);
        job.stage = if is_over { Stage::Ended } else { Stage::Running };
    }
    match (job.start, job.end) {
        (Some(start), Some(end)) if end < start => return Err(Fault::Sense("it ends before it starts")),
        (Some(_), None) if is_over => return Err(Fault::Sense("it has no end")),
        (Some(_), _) => job.held = attributes.held(job.asked),
        (None, _) => {}
    }
    if let Some((end, ran)) = job.end.zip(attributes.seconds("resources_used.walltime"))
        && let Ok(short @ 1..) = u32::try_from(job.seconds_run() - ran as i64)
    {
        worker.asides().seconds_short.push((id, end, short));
    }
    let mut name = |kind, keys: &[&str]| {
        worker.name(kind, keys.iter().find_map(|key| attributes.get(key)).unwrap_or_default())
    };
    job.user = name(Kind::User, &["user"]);
    job.account = name(Kind::Account, &["account", "group"]);
    job.partition = name(Kind::Partition, &["queue"]);
    worker.push(job);
    Ok(())
}

/// A wall time is short for other reasons too, so it counts only for a job that is known to have been suspended.
pub fn count_suspensions(blocks: &mut [Vec<Job>], asides: &Asides) {
    if asides.suspensions.is_empty() {
        return;
    }
    let suspended: HashSet<_> = asides.suspensions.iter().collect();
    let runs = asides.seconds_short.iter().filter(|(id, ..)| suspended.contains(id));
    let seconds: HashMap<_, _> = runs.map(|&(id, end, seconds)| ((id, Some(end)), seconds)).collect();
    for job in blocks.iter_mut().flatten() {
        if let Some(&seconds) = seconds.get(&(job.id, job.end)) {
            job.suspended = job.seconds_run().min(seconds.into()) as u32;
        }
    }
}

impl Lines for PbsLog {
    fn record(&self, text: &[u8], worker: &mut Worker) -> usize {
        let (line, length) = first_line(text);
        if !matches!(line.trim_ascii(), [] | [0x1a] | [b'#' | b';', ..]) {
            let record =
                Record::of(line).ok_or(Fault::Sense("it does not begin with a date and a record type"));
            if let Err(fault) = record.and_then(|record| add(&record, worker)) {
                worker.skip(fault, line);
            }
        }
        length
    }
}
