//! Slurm's job completion log, as `jobcomp/filetxt` writes it.
//!
//! It escapes nothing. A job's name, folder, account and WCKey are its user's text, which may hold line breaks
//! and look like any key. So each key counts only in the part of a record where Slurm writes it:
//!
//! ```text
//! JobId UserId | Name | JobState ... ProcCnt | WorkDir | ReservationName Tres Account | WcKey | Cluster SubmitTime ...
//! ```

use memchr::memmem;

use super::{
    blocks::{Lines, first_line},
    columns::{COLUMNS, Column},
    row::{self, Fault},
    values::until,
    worker::{Remark, Worker},
};

/// Slurm limits a name to 1,024 bytes, and a folder has no more than 4,096.
const MOST_RECORD_BYTES: usize = 16 << 10;

pub struct CompletionLog;

impl Lines for CompletionLog {
    fn record(&self, text: &[u8], worker: &mut Worker) -> usize {
        let (line, mut length) = first_line(text);
        if matches!(line.trim_ascii(), [] | [0x1a] | [b'#', ..]) {
            return length;
        }
        let mut more_lines = 0;
        while self.begins_record(line) && !is_whole(&text[..length]) && length < MOST_RECORD_BYTES {
            let (next, next_length) = first_line(&text[length..]);
            if next_length == 0 || (self.begins_record(next) && !ends_in_users_text(&text[..length])) {
                break;
            }
            if self.begins_record(next) {
                worker.remark(Remark::RecordInText);
            }
            length += next_length;
            more_lines += 1;
        }
        if let Err(fault) = add(text[..length].trim_ascii(), worker) {
            worker.skip(fault, line);
        }
        worker.line += more_lines;
        length
    }

    fn begins_record(&self, line: &[u8]) -> bool {
        line.trim_ascii_start().starts_with(b"JobId=")
    }

    fn may_end_record(&self, line: &[u8]) -> bool {
        is_whole(line)
    }
}

fn find(text: &[u8], key: &str) -> Option<usize> {
    memmem::find(text, key.as_bytes())
}

fn rfind(text: &[u8], key: &str) -> Option<usize> {
    memmem::rfind(text, key.as_bytes())
}

/// What follows the last of the keys, if they all stand in this order.
fn after<'a>(text: &'a [u8], keys: &[&str]) -> Option<&'a [u8]> {
    keys.iter().try_fold(text, |rest, key| Some(&rest[find(rest, key)? + key.len()..]))
}

fn is_whole(record: &[u8]) -> bool {
    after(record, &[" StartTime=", " EndTime=", " SubmitTime="]).is_some()
}

/// Where a line breaks off among Slurm's own keys, the record was cut, and the next line is another.
fn ends_in_users_text(beginning: &[u8]) -> bool {
    let own_keys = |name| after(name, &[" JobState=", " Partition=", " TimeLimit="]);
    after(beginning, &[" Name="])
        .is_some_and(|name| own_keys(name).is_none_or(|rest| find(rest, " WorkDir=").is_some()))
}

/// The keys from `JobState` up to `WorkDir`, in the text from `Name` on. Of several such, the last is Slurm's
/// unless the folder imitates them all.
fn keys_of_the_run<'a>(text: &'a [u8], worker: &mut Worker) -> &'a [u8] {
    let mut end = text.len();
    let candidates = memmem::rfind_iter(text, b" JobState=").map(|start| {
        let keys = &text[start..std::mem::replace(&mut end, start)];
        &keys[..find(keys, " WorkDir=").unwrap_or(keys.len())]
    });
    let mut whole = candidates.filter(|keys| after(keys, &[" StartTime=", " EndTime="]).is_some());
    let last = whole.next().unwrap_or(text);
    if whole.next().is_some() {
        worker.remark(Remark::RecordInText);
    }
    last
}

fn pairs(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    text.split(u8::is_ascii_whitespace).map(|word| until(word, b'='))
}

fn add(record: &[u8], worker: &mut Worker) -> Result<(), Fault> {
    if !record.starts_with(b"JobId=") {
        return Err(Fault::Sense("it does not begin with JobId="));
    }
    let mut cells: [Option<&[u8]>; COLUMNS] = [None; COLUMNS];
    let mut keep_first = |column: Column, value| _ = cells[column as usize].get_or_insert(value);
    let (head, from_name) =
        record.split_at(find(record, " Name=").or_else(|| find(record, " JobState=")).unwrap_or(0));
    for (key, value) in pairs(if head.is_empty() { record } else { head }) {
        match key {
            b"JobId" => keep_first(Column::JobId, value),
            b"UserId" => keep_first(Column::User, until(value, b'(').0),
            _ => {}
        }
    }
    if let Some(name) = from_name.strip_prefix(b" Name=") {
        keep_first(Column::JobName, &name[..find(name, " JobState=").unwrap_or(name.len())]);
    }
    for (key, value) in pairs(keys_of_the_run(from_name, worker)) {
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
    let submit = rfind(from_name, " SubmitTime=").unwrap_or(from_name.len());
    let mut cluster = None;
    for (key, value) in
        pairs(&from_name[rfind(&from_name[..submit], " ReservationName=").unwrap_or(0)..submit])
    {
        match key {
            b"Tres" => keep_first(Column::ReqTres, value),
            b"Account" => keep_first(Column::Account, value),
            b"Cluster" => cluster = Some(value),
            _ => {}
        }
    }
    let (mut array, mut task) = (None, None);
    for (key, value) in pairs(&from_name[submit..]) {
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
    row::add(&cell, worker)
}
