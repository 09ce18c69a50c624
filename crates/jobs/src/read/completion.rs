//! Slurm's job completion log, as `jobcomp/filetxt` writes it.

use super::{
    blocks::{Lines, first_line},
    columns::{COLUMNS, Column},
    row::{self, Fault},
    values::until,
    worker::Worker,
};

const MOST_LINES: usize = 200;

pub struct CompletionLog;

impl Lines for CompletionLog {
    fn record(&self, text: &[u8], worker: &mut Worker) -> usize {
        let (line, mut length) = first_line(text);
        if matches!(line.trim_ascii(), [] | [0x1a] | [b'#', ..]) {
            return length;
        }
        // A job's name or folder may hold line breaks.
        let mut more_lines = 0;
        while self.begins_record(line) && !is_whole(&text[..length]) && more_lines < MOST_LINES {
            let (next, next_length) = first_line(&text[length..]);
            if next_length == 0 || self.begins_record(next) {
                break;
            }
            length += next_length;
            more_lines += 1;
        }
        if let Err(fault) = add(text[..length].trim_ascii(), worker) {
            worker.skip(fault, line);
        }
        worker.line += more_lines as u64;
        length
    }

    fn begins_record(&self, line: &[u8]) -> bool {
        line.trim_ascii_start().starts_with(b"JobId=")
    }
}

fn is_whole(record: &[u8]) -> bool {
    memchr::memmem::rfind(record, b" SubmitTime=").is_some()
}

fn add(record: &[u8], worker: &mut Worker) -> Result<(), Fault> {
    let mut cells: [Option<&[u8]>; COLUMNS] = [None; COLUMNS];
    let (mut array, mut task) = (None, None);
    // Users' text stands at `Name` and `WorkDir`, and may look like any key. Slurm's own keys stand before the
    // name, between the last JobState and the folder, and after the last ReservationName.
    let find = |text: &[u8], key: &str| memchr::memmem::find(text, key.as_bytes());
    let rfind = |text: &[u8], key: &str| memchr::memmem::rfind(text, key.as_bytes());
    let name = find(record, " Name=").unwrap_or(0);
    let tail = rfind(record, " ReservationName=").filter(|&tail| tail >= name).unwrap_or(record.len());
    let state = rfind(&record[name..tail], " JobState=").map_or(name, |at| name + at);
    let folder =
        find(&record[state..tail], " WorkDir=").filter(|_| tail < record.len()).map_or(tail, |at| state + at);
    for word in [&record[..name], &record[state..folder], &record[tail..]]
        .into_iter()
        .flat_map(|part| part.split(|&byte| byte == b' '))
    {
        let (key, value) = until(word, b'=');
        let (column, value) = match key {
            b"JobId" => (Column::JobId, value),
            b"UserId" => (Column::User, until(value, b'(').0),
            // A run that was requeued is logged once its job is pending again.
            b"JobState" if value == b"PENDING" => (Column::State, &b"REQUEUED"[..]),
            b"JobState" => (Column::State, value),
            b"Partition" => (Column::Partition, value),
            b"TimeLimit" => (Column::TimelimitRaw, value),
            b"StartTime" => (Column::Start, value),
            b"EndTime" => (Column::End, value),
            b"NodeList" => (Column::NodeList, value),
            b"NodeCnt" => (Column::AllocNodes, value),
            b"ProcCnt" => (Column::AllocCpus, value),
            b"Tres" => (Column::ReqTres, value),
            b"Account" => (Column::Account, value),
            b"Cluster" if value != b"unknown" => (Column::Cluster, value),
            b"SubmitTime" => (Column::Submit, value),
            b"EligibleTime" => (Column::Eligible, value),
            _ => {
                array = array.or((key == b"ArrayJobId").then_some(value));
                task = task.or((key == b"ArrayTaskId").then_some(value));
                continue;
            }
        };
        cells[column as usize] = Some(value);
    }
    if cells[Column::JobId as usize].is_none() {
        return Err(Fault::Sense("it does not begin with JobId="));
    }
    let task_id = array.zip(task).map(|(array, task)| [array, task].join(&b'_'));
    let cell = |column| task_id.as_deref().filter(|_| column == Column::JobId).or(cells[column as usize]);
    row::add(&cell, worker)
}
