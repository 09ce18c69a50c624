//! From a file as it was saved to a stream of text with `\n` line ends.

use std::{
    fs::File,
    io::{self, Cursor, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;

use crate::Error;

/// The format must show within this.
const HEAD_BYTES: u64 = 256 << 10;

pub type Stream<'a> = Box<dyn Read + Send + 'a>;

pub fn open(path: &Path) -> Result<Stream<'static>, Error> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    match File::open(path) {
        Ok(_) if path.is_dir() => Err(Error::new("this is a folder", "name the files in it")),
        Ok(file) => Ok(Box::new(file)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(Error::new("no such file", "check the path"))
        }
        Err(error) => Err(Error::new(format!("cannot read it: {error}"), "check its permissions")),
    }
}

pub fn unreadable(error: &io::Error) -> Error {
    Error::new(format!("cannot read it to its end: {error}"), "copy the file again; it may be cut short")
}

pub struct Input<'a> {
    pub head: Vec<u8>,
    rest: Stream<'a>,
}

impl<'a> Input<'a> {
    pub fn new(stream: Stream<'a>) -> Result<Self, Error> {
        let mut input = Self::peek(stream)?;
        if input.head.starts_with(&[0x1f, 0x8b]) {
            input = Self::peek(Box::new(MultiGzDecoder::new(input.from(0))))?;
        }
        if let Some((what, next)) = container(&input.head) {
            return Err(Error::new(format!("this is {what}"), next));
        }
        if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = input.head[..] {
            input = Self::peek(Box::new(DecodeReaderBytes::new(input.from(0))))?;
        }
        if input.head.starts_with("\u{feff}".as_bytes()) {
            input.head.drain(..3);
        }
        if !input.head.trim_ascii_end().contains(&b'\n') && input.head.trim_ascii_end().contains(&b'\r') {
            input = Self::peek(Box::new(ReturnsAsNewlines(input.from(0))))?;
        }
        Ok(input)
    }

    fn peek(mut rest: Stream<'a>) -> Result<Self, Error> {
        let mut head = Vec::new();
        rest.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(|error| unreadable(&error))?;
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
