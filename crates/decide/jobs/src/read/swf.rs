//! The Standard Workload Format of the Parallel Workloads Archive.

use super::{
    blocks::{Lines, first_line},
    row::Fault,
    values::{decimal, digits, until},
    worker::Worker,
};
use crate::{Job, JobId, Kind, Limit, Resources, Second, Stage};

const FIELDS: usize = 18;

pub struct Swf {
    /// The moment from which its times count.
    pub origin: i64,
}

/// The number in a comment such as `; MaxProcs: 100`.
pub fn header_value(head: &[u8], key: &str) -> Option<u64> {
    let comments = head.split(|&byte| byte == b'\n').filter_map(|line| line.trim_ascii().strip_prefix(b";"));
    let (_, value) =
        comments.map(|comment| until(comment, b':')).find(|(name, _)| name.trim_ascii() == key.as_bytes())?;
    digits(value.trim_ascii())
}

pub fn is_row(line: &[u8]) -> bool {
    fields(line).is_ok_and(|fields| fields.iter().all(|field| number(field).is_ok()))
}

fn fields(line: &[u8]) -> Result<[&[u8]; FIELDS], Fault> {
    let (mut fields, mut found) = ([&line[..0]; FIELDS], 0);
    for word in line.split(|&byte| byte <= b' ').filter(|word| !word.is_empty()) {
        if let Some(field) = fields.get_mut(found) {
            *field = word;
        }
        found += 1;
    }
    if found < FIELDS { Err(Fault::Fields { found, wanted: FIELDS }) } else { Ok(fields) }
}

/// A negative number stands for an unknown one.
#[inline]
fn number(field: &[u8]) -> Result<Option<u32>, Fault> {
    let (size, is_known) = field.strip_prefix(b"-").map_or((field, true), |size| (size, false));
    let size = digits(size)
        .or_else(|| Some(decimal(size)?.round() as u64))
        .and_then(|size| u32::try_from(size).ok());
    size.map(|size| is_known.then_some(size)).ok_or(Fault::Value("a number"))
}

impl Swf {
    fn add(&self, line: &[u8], worker: &mut Worker) -> Result<(), Fault> {
        let [
            id,
            submit,
            wait,
            run,
            held,
            _,
            _,
            asked,
            limit,
            memory,
            status,
            user,
            group,
            _,
            queue,
            partition,
            ..,
        ] = fields(line)?;
        let status = number(status)?;
        // These are parts of a job that was swapped out, which has a row for the whole too.
        if let Some(2..=4) = status {
            return Ok(());
        }
        let moment = |seconds: i64| Second::new(self.origin + seconds).ok_or(Fault::Value("a time"));
        let submit = i64::from(number(submit)?.ok_or(Fault::Value("the submit time"))?);
        let mut job =
            Job::new(JobId::plain(number(id)?.ok_or(Fault::Value("the job's number"))?), moment(submit)?);
        let (held, asked) =
            (number(held)?.filter(|&count| count > 0), number(asked)?.filter(|&count| count > 0));
        let cpus = asked.or(held).unwrap_or(0);
        let memory_mib = u64::from(number(memory)?.unwrap_or(0)) * u64::from(cpus) / 1024;
        job.asked =
            Resources { cpus, memory_mib: memory_mib.try_into().unwrap_or(0), ..Resources::default() };
        job.asked_memory_per_cpu = true;
        job.limit = Limit::of_seconds(number(limit)?.unwrap_or(0).into());
        job.stage = Stage::Ended;
        let (wait, is_cancelled) = (number(wait)?, status == Some(5));
        if let Some(run) = number(run)?.filter(|&run| cpus > 0 && !(is_cancelled && run == 0)) {
            let start = submit + i64::from(wait.unwrap_or(0));
            (job.start, job.end) = (Some(moment(start)?), Some(moment(start + i64::from(run))?));
            job.held.cpus = held.unwrap_or(cpus);
            if wait.is_none() {
                job.stage = Stage::EndedAfterUnknownWait;
            }
        }
        let mut name =
            |kind, field: &[u8]| worker.name(kind, if field.starts_with(b"-") { &[] } else { field });
        job.user = name(Kind::User, user);
        job.account = name(Kind::Account, group);
        job.partition = name(Kind::Partition, if partition.starts_with(b"-") { queue } else { partition });
        worker.push(job);
        Ok(())
    }
}

impl Lines for Swf {
    fn record(&self, text: &[u8], worker: &mut Worker) -> usize {
        let (line, length) = first_line(text);
        if !matches!(line.trim_ascii(), [] | [0x1a] | [b';' | b'#', ..])
            && let Err(fault) = self.add(line, worker)
        {
            worker.skip(fault, line);
        }
        length
    }
}
