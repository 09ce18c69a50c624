//! Slurm's job completion log, as `jobcomp/filetxt` writes it.
//!
//! It escapes nothing. A job's name, folder, account and WCKey are its user's text, which may hold line breaks
//! and look like any key. So each key counts only in the part of a record where Slurm writes it:
//!
//! ```text
//! JobId UserId | Name | JobState ... ProcCnt | WorkDir | ReservationName Tres Account | WcKey | Cluster SubmitTime ...
//! ```
//!
//! A full disk cuts a record anywhere, and the next one then follows it, often on the same line.
//!
//! A name can also hold the whole end of one record and the beginning of the next. The log is then, byte for byte,
//! that of two jobs. So a report on a log says this, and no user or name in it can hide real work as our own.

use memchr::memmem;

use super::{
    blocks::{Lines, first_line},
    columns::{COLUMNS, Column},
    own_jobs,
    row::{self, Fault},
    values::{digits, leading_digits, until},
    worker::{Remark, Worker},
};

/// Slurm limits a name to 1,024 bytes, and a folder has no more than 4,096.
const MOST_RECORD_BYTES: usize = 16 << 10;
const CUT: Fault = Fault::Sense("it is cut off or damaged");

/// Slurm ends a job within a minute of its time limit.
const LATE_SECONDS: i64 = 120;

pub struct CompletionLog;

impl Lines for CompletionLog {
    fn record(&self, text: &[u8], worker: &mut Worker) -> usize {
        let (line, mut length) = first_line(text);
        if matches!(line.trim_ascii(), [] | [0x1a] | [b'#', ..]) {
            return length;
        }
        while self.begins_record(line)
            && !is_whole(&text[..length])
            && length < text.len().min(MOST_RECORD_BYTES)
        {
            length += first_line(&text[length..]).1;
        }
        let last_line = worker.line + line_breaks(&text[..length - 1]);
        let (mut record, mut follows_a_cut) = (text[..length].trim_ascii(), false);
        while let Some(at) = cut(record) {
            worker.skip(CUT, first_line(&record[..at]).0);
            worker.line += line_breaks(&record[..at]);
            (record, follows_a_cut) = (&record[at..], true);
        }
        match add(record, worker) {
            Err(fault) => worker.skip(fault, first_line(record).0),
            Ok(()) => examine_last_job(worker, follows_a_cut),
        }
        worker.line = last_line;
        length
    }

    fn begins_record(&self, line: &[u8]) -> bool {
        line.trim_ascii_start().starts_with(b"JobId=")
    }

    fn may_end_record(&self, line: &[u8]) -> bool {
        is_whole(line)
    }

    fn blind_spot(&self) -> Option<&'static str> {
        Some(
            "A job completion log records no suspension, so suspended time counts as use. A job's name in it can \
             also pass for another user's record. Bill from accounting.",
        )
    }
}

fn examine_last_job(worker: &mut Worker, follows_a_cut: bool) {
    let Some(job) = worker.last_job() else { return };
    let (id, seconds, limit) = (job.id, job.seconds_run(), job.limit.seconds());
    // What looks cut may be a name, which then chose this record's user and name.
    if follows_a_cut {
        worker.asides().never_ours.push(id);
    }
    // Its hours are not cut to the limit, which a user may lower while the job runs.
    if limit.is_some_and(|limit| seconds > i64::from(limit) + LATE_SECONDS) {
        worker.remark(Remark::OutlastsLimit);
    }
}

fn find(text: &[u8], key: &str) -> Option<usize> {
    memmem::find(text, key.as_bytes())
}

fn rfind(text: &[u8], key: &str) -> Option<usize> {
    memmem::rfind(text, key.as_bytes())
}

fn line_breaks(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

/// Whether the key's last value is one that Slurm could have written.
fn has(text: &[u8], key: &str, parses: fn(&[u8]) -> bool) -> bool {
    rfind(text, key).is_some_and(|at| parses(&text[at + key.len()..]))
}

fn begins_with_state(text: &[u8]) -> bool {
    text.first().is_some_and(u8::is_ascii_uppercase)
}

fn begins_with_time(text: &[u8]) -> bool {
    match leading_digits(text) {
        Some((_, [b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', _, b'0'..=b'9', ..])) => true,
        Some((since_1970, _)) => since_1970 >= 1_000_000_000,
        None => [&b"Unknown"[..], b"unknown", b"None"].iter().any(|word| text.starts_with(word)),
    }
}

/// Each stretch from `JobState` up to `WorkDir` that has a state and both times, with its place. The last comes
/// first, and is Slurm's unless the folder imitates them all.
fn runs(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut end = text.len();
    let candidates = memmem::rfind_iter(text, b" JobState=").map(move |start| {
        let keys = &text[start..std::mem::replace(&mut end, start)];
        (start, &keys[..find(keys, " WorkDir=").unwrap_or(keys.len())])
    });
    candidates.filter(|(_, keys)| {
        has(keys, " JobState=", begins_with_state)
            && [" StartTime=", " EndTime="].iter().all(|key| has(keys, key, begins_with_time))
    })
}

fn is_whole(record: &[u8]) -> bool {
    runs(record).next().is_some_and(|(at, _)| has(&record[at..], " SubmitTime=", begins_with_time))
}

/// Where, after its own beginning, the text looks like that of another record.
fn other_beginnings(text: &[u8]) -> impl Iterator<Item = usize> {
    memmem::find_iter(text, b"JobId=").filter(move |&at| {
        let (id, rest) = until(&text[at + "JobId=".len()..], b' ');
        at > 0 && digits(id).is_some() && rest.starts_with(b"UserId=")
    })
}

/// Where the first record breaks off and another begins. That one has a run of its own, which a folder's text
/// lacks, and it does not begin within the first one's name.
fn cut(text: &[u8]) -> Option<usize> {
    other_beginnings(text).find(|&at| {
        let (before, next) = text.split_at(at);
        let has_group = find(next, " Name=").is_some_and(|name| find(&next[..name], " GroupId=").is_some());
        let is_past_the_name =
            has(before, " JobState=", begins_with_state) || has(before, " SubmitTime=", begins_with_time);
        runs(next).next().is_some()
            && (find(before, " Name=").is_none()
                || runs(before).next().is_some()
                || (is_past_the_name && has_group))
    })
}

fn pairs(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    text.split(u8::is_ascii_whitespace).map(|word| until(word, b'='))
}

fn add(record: &[u8], worker: &mut Worker) -> Result<(), Fault> {
    if !record.starts_with(b"JobId=") {
        return Err(Fault::Sense("it does not begin with JobId="));
    }
    let mut runs = runs(record);
    let (run_at, run) = runs.next().ok_or(CUT)?;
    let (before_run, from_run) = record.split_at(run_at);
    if !has(from_run, " SubmitTime=", begins_with_time) {
        return Err(CUT);
    }
    if runs.next().is_some() || other_beginnings(record).next().is_some() {
        worker.remark(Remark::RecordInText);
    }
    let mut cells: [Option<&[u8]>; COLUMNS] = [None; COLUMNS];
    let mut keep_first = |column: Column, value| _ = cells[column as usize].get_or_insert(value);
    let (head, name) = before_run.split_at(find(before_run, " Name=").unwrap_or(run_at));
    for (key, value) in pairs(head) {
        match key {
            b"JobId" => keep_first(Column::JobId, value),
            b"UserId" => keep_first(Column::User, until(value, b'(').0),
            _ => {}
        }
    }
    if let Some(name) = name.strip_prefix(b" Name=") {
        keep_first(Column::JobName, name);
    }
    for (key, value) in pairs(run) {
        match key {
            // A run that was requeued is logged once its job is pending again.
            b"JobState" if value == b"PENDING" => keep_first(Column::State, b"REQUEUED"),
            b"JobState" => keep_first(Column::State, value),
            b"Partition" => keep_first(Column::Partition, value),
            b"TimeLimit" => keep_first(Column::TimelimitRaw, value),
            b"StartTime" => keep_first(Column::Start, value),
            b"EndTime" => keep_first(Column::End, value),
            b"NodeList" => keep_first(Column::NodeList, value),
            b"NodeCnt" => keep_first(Column::AllocNodes, value),
            b"ProcCnt" => keep_first(Column::AllocCpus, value),
            _ => {}
        }
    }
    let submit = rfind(from_run, " SubmitTime=").unwrap_or(from_run.len());
    let mut cluster = None;
    for (key, value) in pairs(&from_run[rfind(&from_run[..submit], " ReservationName=").unwrap_or(0)..submit])
    {
        match key {
            b"Tres" => keep_first(Column::ReqTres, value),
            b"Account" => keep_first(Column::Account, value),
            b"Cluster" => cluster = Some(value),
            _ => {}
        }
    }
    let (mut array, mut task) = (None, None);
    for (key, value) in pairs(&from_run[submit..]) {
        match key {
            b"SubmitTime" => keep_first(Column::Submit, value),
            b"EligibleTime" => keep_first(Column::Eligible, value),
            b"ArrayJobId" => array = Some(value),
            b"ArrayTaskId" => task = Some(value),
            _ => {}
        }
    }
    cells[Column::Cluster as usize] = cluster.filter(|&name| name != b"unknown");
    let task_id = array.zip(task).map(|(array, task)| [array, task].join(&b'_'));
    let cell = |column| task_id.as_deref().filter(|_| column == Column::JobId).or(cells[column as usize]);
    row::add(&cell, worker)?;
    let claims_to_be_ours = cell(Column::User) == Some(own_jobs::USER.as_bytes())
        || cell(Column::JobName).is_some_and(own_jobs::is_own_name);
    if let Some(id) =
        worker.last_job().filter(|job| claims_to_be_ours && own_jobs::is_work(job)).map(|job| job.id)
    {
        worker.asides().never_ours.push(id);
    }
    Ok(())
}
