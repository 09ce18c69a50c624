//! `sacct --json`, of any release. It is read job by job, since steps make it large.

use std::{
    cell::Cell,
    fmt,
    io::{self, BufReader, Read},
};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use text::file::Stream;

use super::{
    columns::{COLUMNS, Column, sacct_command},
    input::unreadable,
    row,
    worker::{Batch, Shared, Worker},
};
use crate::Error;

/// A job with twenty thousand steps stays below this. Without a limit, one endless string would fill the memory.
const MOST_JOB_BYTES: u64 = 256 << 20;

/// Releases differ in the types of these, so each is taken as it comes.
#[derive(Deserialize, Default)]
#[serde(default)]
struct Record {
    job_id: Value,
    array: Value,
    cluster: Value,
    user: Value,
    account: Value,
    partition: Value,
    time: Value,
    state: Value,
    nodes: Value,
    allocation_nodes: Value,
    required: Value,
    tres: Value,
}

/// Since 23.02, a number may be `{"set": true, "infinite": false, "number": 5}`.
fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        Value::Array(items) => text(items.first()?),
        _ if value["infinite"] == true => Some("UNLIMITED".to_owned()),
        Value::Object(_) if value["set"] != false => text(&value["number"]),
        _ => None,
    }
}

fn tres(list: &Value) -> Option<String> {
    let item = |item: &Value| {
        let name = text(&item["name"]).filter(|name| !name.is_empty()).map(|name| format!("/{name}"));
        Some(format!("{}{}={}", text(&item["type"])?, name.unwrap_or_default(), text(&item["count"])?))
    };
    Some(list.as_array()?.iter().filter_map(item).collect::<Vec<_>>().join(","))
}

impl Record {
    fn id(&self) -> Option<String> {
        let array = text(&self.array["job_id"]).filter(|id| id != "0");
        let waiting = text(&self.array["task"]).filter(|tasks| !tasks.is_empty());
        match (array, text(&self.array["task_id"]), waiting) {
            (Some(array), _, Some(tasks)) => Some(format!("{array}_[{}]", task_list(&tasks))),
            (Some(array), Some(task), None) => Some(format!("{array}_{task}")),
            _ => text(&self.job_id),
        }
    }

    /// The cells that sacct's table would have.
    fn cells(&self) -> [Option<String>; COLUMNS] {
        let mut cells = [const { None }; COLUMNS];
        let state = if self.state["current"].is_null() { &self.state } else { &self.state["current"] };
        for (column, cell) in [
            (Column::JobId, self.id().or(Some(String::new()))),
            (Column::Cluster, text(&self.cluster)),
            (Column::User, text(&self.user)),
            (Column::Account, text(&self.account)),
            (Column::Partition, text(&self.partition)),
            (Column::Submit, text(&self.time["submission"])),
            (Column::Eligible, text(&self.time["eligible"])),
            (Column::Start, text(&self.time["start"])),
            (Column::End, text(&self.time["end"]).or(Some(String::new()))),
            (Column::ElapsedRaw, text(&self.time["elapsed"])),
            (Column::TimelimitRaw, text(&self.time["limit"]).or(Some("UNLIMITED".to_owned()))),
            (Column::State, text(state)),
            (Column::NodeList, text(&self.nodes)),
            (Column::AllocNodes, text(&self.allocation_nodes)),
            (Column::ReqCpus, text(&self.required["CPUs"])),
            (Column::AllocTres, tres(&self.tres["allocated"])),
            (Column::ReqTres, tres(&self.tres["requested"])),
        ] {
            cells[column as usize] = cell;
        }
        cells
    }
}

/// The database keeps waiting tasks as a mask, such as `0x3E`.
fn task_list(tasks: &str) -> String {
    let Some(mask) = tasks.strip_prefix("0x") else { return tasks.to_owned() };
    let bits = mask
        .chars()
        .rev()
        .flat_map(|digit| (0..4).map(move |bit| digit.to_digit(16).unwrap_or(0) >> bit & 1));
    bits.enumerate()
        .filter(|(_, bit)| *bit == 1)
        .map(|(task, _)| task.to_string())
        .collect::<Vec<_>>()
        .join(",")
}

pub fn read(stream: Stream, shared: &Shared) -> Result<Batch, Error> {
    let (mut worker, place) = (Worker::new(shared), Place::default());
    let mut parser =
        serde_json::Deserializer::from_reader(Counting { bytes: BufReader::new(stream), place: &place });
    // Exports may have been appended to each other.
    loop {
        Jobs { worker: &mut worker, place: &place }.deserialize(&mut parser).map_err(|error| {
            if place.bytes_since_last_job.get() > MOST_JOB_BYTES {
                let cause = format!("a job is over the limit of {}", text::size::in_words(MOST_JOB_BYTES));
                return Error::new(cause, "export it without steps: `sacct --allocations --json`");
            }
            if error.is_io() {
                return unreadable(io::Error::from(error));
            }
            Error::new(
                format!("this is not the JSON of `sacct --json`: {error}"),
                format!("export it again, or as text: {}", sacct_command()),
            )
        })?;
        if parser.end().is_ok() {
            return Ok(worker.take_batch());
        }
    }
}

#[derive(Default)]
struct Place {
    line: Cell<u64>,
    bytes_since_last_job: Cell<u64>,
}

struct Counting<'a, R> {
    bytes: R,
    place: &'a Place,
}

impl<R: Read> Read for Counting<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Place { line, bytes_since_last_job } = self.place;
        let count = self.bytes.read(buffer)?;
        line.update(|line| line + buffer[..count].iter().filter(|&&byte| byte == b'\n').count() as u64);
        bytes_since_last_job.update(|bytes| bytes + count as u64);
        if bytes_since_last_job.get() > MOST_JOB_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        Ok(count)
    }
}

/// Takes the whole document, or just its list of jobs.
struct Jobs<'a, 'b> {
    worker: &'a mut Worker<'b>,
    place: &'a Place,
}

impl<'de> DeserializeSeed<'de> for Jobs<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Jobs<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of jobs")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut has_jobs = false;
        while let Some(key) = map.next_key::<String>()? {
            if key == "jobs" {
                map.next_value_seed(Jobs { worker: self.worker, place: self.place })?;
                has_jobs = true;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        if has_jobs { Ok(()) } else { Err(de::Error::missing_field("jobs")) }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(record) = list.next_element::<Record>()? {
            self.worker.line = self.place.line.get();
            self.place.bytes_since_last_job.set(0);
            let cells = record.cells();
            if let Err(fault) =
                row::add(&|column| cells[column as usize].as_deref().map(str::as_bytes), self.worker)
            {
                self.worker
                    .skip(fault, format!("the job that ends here, with job_id {}", record.job_id).as_bytes());
            }
        }
        Ok(())
    }
}
