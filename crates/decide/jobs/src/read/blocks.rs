//! Cuts a stream into blocks of whole records, and parses them on all cores.

use std::{
    io::{self, Read},
    sync::{Mutex, PoisonError},
};

use text::file::Stream;

use super::{
    input::unreadable,
    worker::{Batch, Shared, Worker},
};
use crate::Error;

/// Small enough to be still in the processor's cache when it is parsed.
const BLOCK_BYTES: usize = 256 << 10;
const MOST_RECORD_BYTES: usize = 16 << 20;

/// A format with a record on each line, or on a few.
pub trait Lines: Sync {
    /// Parses the record at the beginning of `text`, and returns its length in bytes.
    fn record(&self, text: &[u8], worker: &mut Worker) -> usize;

    /// Whether a block may begin with this line.
    fn begins_record(&self, _line: &[u8]) -> bool {
        true
    }

    /// Whether a block may end with this line. After one that breaks off in a job's name, the next line is the
    /// name's, whatever it looks like.
    fn may_end_record(&self, _line: &[u8]) -> bool {
        true
    }

    /// What the format cannot show, though figures depend on it. Each report says so.
    fn blind_spot(&self) -> Option<&'static str> {
        None
    }

    fn block(&self, mut text: &[u8], worker: &mut Worker) {
        while !text.is_empty() && !worker.has_failed() {
            text = &text[self.record(text, worker)..];
            worker.line += 1;
        }
    }
}

/// The first line without its end, and the length with it.
pub fn first_line(text: &[u8]) -> (&[u8], usize) {
    let (line, length) =
        memchr::memchr(b'\n', text).map_or((text, text.len()), |end| (&text[..end], end + 1));
    (line.strip_suffix(b"\r").unwrap_or(line), length)
}

/// In the order of the stream.
pub fn read(stream: Stream, format: &dyn Lines, shared: &Shared) -> Result<Vec<Batch>, Error> {
    let cutter = Mutex::new(Cutter { stream, carried: Vec::new(), blocks: 0, has_ended: false });
    let lock = || cutter.lock().unwrap_or_else(PoisonError::into_inner);
    let work = |_: rayon::BroadcastContext| {
        let (mut worker, mut buffer, mut batches) = (Worker::new(shared), Vec::new(), Vec::new());
        loop {
            let Some((number, length)) = lock().next(&mut buffer, format)? else { return Ok(batches) };
            format.block(&buffer[..length], &mut worker);
            if worker.has_failed() {
                lock().has_ended = true;
            }
            batches.push((number, worker.take_batch()));
        }
    };
    let by_thread: Vec<Vec<_>> = rayon::broadcast(work).into_iter().collect::<Result<_, Error>>()?;
    let mut batches: Vec<_> = by_thread.into_iter().flatten().collect();
    batches.sort_by_key(|(number, _)| *number);
    Ok(batches.into_iter().map(|(_, batch)| batch).collect())
}

struct Cutter<'a> {
    stream: Stream<'a>,
    /// What was read past the last block.
    carried: Vec<u8>,
    blocks: usize,
    has_ended: bool,
}

impl Cutter<'_> {
    /// Fills `buffer`, and returns the block's number and length.
    fn next(&mut self, buffer: &mut Vec<u8>, format: &dyn Lines) -> Result<Option<(usize, usize)>, Error> {
        if self.has_ended {
            return Ok(None);
        }
        // An error ends the stream too.
        self.has_ended = true;
        let mut length = self.carried.len();
        let mut size = length + BLOCK_BYTES;
        buffer.resize(buffer.len().max(size), 0);
        buffer[..length].copy_from_slice(&self.carried);
        let cut = loop {
            length += fill(&mut self.stream, &mut buffer[length..size]).map_err(unreadable)?;
            if length < size {
                break length;
            }
            let is_last_try = length >= MOST_RECORD_BYTES;
            let lies_between_records = |before: &[u8], line: &[u8]| {
                is_last_try || (format.begins_record(line) && format.may_end_record(before))
            };
            if let Some(cut) = last_line_where(&buffer[..length], lies_between_records) {
                self.has_ended = false;
                break cut;
            }
            if is_last_try {
                let cause = format!("a line is over the limit of {} MiB", MOST_RECORD_BYTES >> 20);
                return Err(Error::new(cause, "check that this is the right file"));
            }
            size *= 2;
            buffer.resize(buffer.len().max(size), 0);
        };
        self.carried.clear();
        self.carried.extend_from_slice(&buffer[cut..length]);
        self.blocks += 1;
        Ok(Some((self.blocks, cut)))
    }
}

/// Where the last whole line begins that is not the first, and that passes the test with the line before it.
fn last_line_where(text: &[u8], test: impl Fn(&[u8], &[u8]) -> bool) -> Option<usize> {
    let mut start = memchr::memrchr(b'\n', text)? + 1;
    let mut lines = text[..start - 1].rsplit(|&byte| byte == b'\n').peekable();
    loop {
        let line = lines.next()?;
        start -= line.len() + 1;
        if test(lines.peek()?, line) {
            return Some(start);
        }
    }
}

fn fill(stream: &mut Stream, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match stream.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}
