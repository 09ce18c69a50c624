//! From a file as it was saved to a stream of text with `\n` line ends.

use std::{
    io::{self, Cursor, Read},
    path::Path,
};

use text::file::{self, Stream, Unreadable};

use crate::Error;

/// Room for the most jobs that a history may have, in sacct's JSON. It is never held in memory.
const MOST_BYTES: u64 = 256 << 30;
/// The format must show within this.
const HEAD_BYTES: u64 = 256 << 10;

pub fn open(path: &Path) -> Result<Stream<'static>, Error> {
    file::open(path, MOST_BYTES).map_err(unreadable)
}

pub fn unreadable(why: impl Into<Unreadable>) -> Error {
    let why: Unreadable = why.into();
    Error::new(why.to_string(), why.next())
}

pub struct Input<'a> {
    pub head: Vec<u8>,
    rest: Stream<'a>,
}

impl<'a> Input<'a> {
    pub fn new(stream: Stream<'a>) -> Result<Self, Error> {
        let mut input = Self::peek(file::stream(stream, MOST_BYTES).map_err(unreadable)?)?;
        if let Some((what, next)) = container(&input.head) {
            return Err(Error::new(format!("this is {what}"), next));
        }
        if !input.head.trim_ascii_end().contains(&b'\n') && input.head.trim_ascii_end().contains(&b'\r') {
            input = Self::peek(Box::new(ReturnsAsNewlines(input.from(0))))?;
        }
        Ok(input)
    }

    fn peek(mut rest: Stream<'a>) -> Result<Self, Error> {
        let mut head = Vec::new();
        rest.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(unreadable)?;
        Ok(Self { head, rest })
    }

    /// All from this offset in the head on.
    pub fn from(mut self, offset: usize) -> Stream<'a> {
        self.head.drain(..offset);
        Box::new(Cursor::new(self.head).chain(self.rest))
    }
}

fn container(head: &[u8]) -> Option<(&'static str, &'static str)> {
    match head {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            Some(("a workbook or a zip archive", "save it as CSV, or unpack it"))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            Some(("packed with zstd", "pipe it in: `zstdcat FILE |`, with `-` as the file"))
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            Some(("packed with xz", "pipe it in: `xzcat FILE |`, with `-` as the file"))
        }
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => {
            Some(("packed with bzip2", "pipe it in: `bzcat FILE |`, with `-` as the file"))
        }
        _ => None,
    }
}

struct ReturnsAsNewlines<'a>(Stream<'a>);

impl Read for ReturnsAsNewlines<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        buffer[..count].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        Ok(count)
    }
}
