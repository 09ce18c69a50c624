//! Reads a file that a user names.
//!
//! `-` is standard input. Any file may be gzipped. Text is UTF-8, or UTF-16 with a byte order mark. The caller
//! states one limit in bytes, which holds both before and after gunzip.

use std::{
    fs::File,
    io::{self, Cursor, Read},
    path::Path,
};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::size;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub type Stream<'a> = Box<dyn Read + Send + 'a>;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("no such file")]
    Missing,
    #[error("this is a folder")]
    Folder,
    #[error("its content is over the limit of {}", size::in_words(*.0))]
    TooLarge(u64),
    #[error("the gzip data is damaged or cut off: {0}")]
    Damaged(io::Error),
    #[error("cannot read it: {0}")]
    Failed(io::Error),
}

impl Unreadable {
    /// What the user can do about it.
    pub fn next(&self) -> &'static str {
        match self {
            Self::Missing => "check the path",
            Self::Folder => "name a file in it",
            Self::TooLarge(_) => "check that this is the right file",
            Self::Damaged(_) => "copy the file again",
            Self::Failed(_) => "check the path and its permissions",
        }
    }
}

/// For an error in reading a [`stream`].
impl From<io::Error> for Unreadable {
    fn from(error: io::Error) -> Self {
        match error.downcast() {
            Ok(ours) => ours,
            Err(error) if error.raw_os_error().is_some() => Self::Failed(error),
            Err(error) => Self::Damaged(error),
        }
    }
}

/// A whole file, decoded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Text {
    /// Without the byte order mark, and with the line ends that it had.
    pub content: String,
    pub had_byte_order_mark: bool,
    /// Such bytes have become U+FFFD.
    pub had_bad_bytes: bool,
}

pub fn read(path: &Path, limit: u64) -> Result<Text, Unreadable> {
    let bytes = read_bytes(path, limit)?;
    let (content, _, had_bad_bytes) = UTF_8.decode(&bytes);
    let had_byte_order_mark = Encoding::for_bom(&bytes).is_some();
    Ok(Text { content: content.into_owned(), had_byte_order_mark, had_bad_bytes })
}

/// For a file that is not text.
pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>, Unreadable> {
    let mut bytes = Vec::new();
    gunzipped(open(path, limit)?, limit)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The bytes as they are stored. A file that is over the limit is refused before it is read.
pub fn open(path: &Path, limit: u64) -> Result<Stream<'static>, Unreadable> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    match File::open(path).and_then(|file| Ok((file.metadata()?, file))) {
        Ok((about, _)) if about.is_dir() => Err(Unreadable::Folder),
        Ok((about, _)) if about.len() > limit => Err(Unreadable::TooLarge(limit)),
        Ok((_, file)) => Ok(Box::new(file)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Unreadable::Missing),
        Err(error) => Err(Unreadable::Failed(error)),
    }
}

/// Decodes a file piece by piece. UTF-8 passes through unchecked, which costs no time.
pub fn stream(stored: Stream<'_>, limit: u64) -> Result<Stream<'_>, Unreadable> {
    let bytes = gunzipped(stored, limit)?;
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)))
}

/// Drops what editors add: a byte order mark, DOS and classic Mac line ends, and DOS's end-of-file mark.
pub fn tidy(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    if text.contains('\n') { text.replace("\r\n", "\n") } else { text.replace('\r', "\n") }
}

fn gunzipped(mut stored: Stream<'_>, limit: u64) -> Result<Stream<'_>, Unreadable> {
    let mut magic = Vec::new();
    stored.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut magic)?;
    let is_gzip = magic == GZIP_MAGIC;
    let stored = Limited::new(Cursor::new(magic).chain(stored), limit);
    Ok(if is_gzip { Box::new(Limited::new(MultiGzDecoder::new(stored), limit)) } else { Box::new(stored) })
}

/// Fails past the limit, where `Read::take` would pass the rest over in silence.
struct Limited<R> {
    inner: io::Take<R>,
    limit: u64,
}

impl<R: Read> Limited<R> {
    fn new(inner: R, limit: u64) -> Self {
        Self { inner: inner.take(limit.saturating_add(1)), limit }
    }
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        match self.inner.limit() {
            0 => Err(io::Error::other(Unreadable::TooLarge(self.limit))),
            _ => Ok(count),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    const LIMIT: u64 = 1 << 10;

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    fn whole(bytes: &[u8]) -> Result<Text, Unreadable> {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(bytes).unwrap();
        read(file.path(), LIMIT)
    }

    fn streamed(bytes: &[u8]) -> Result<String, Unreadable> {
        Ok(io::read_to_string(stream(Box::new(bytes), LIMIT)?)?)
    }

    #[test]
    fn a_file_reads_alike_however_it_was_saved() {
        let (plain, marked) = ("café\n", "\u{feff}café\n");
        let little: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        let in_two_parts = [gzip(b"caf"), gzip("é\n".as_bytes())].concat();
        let saved = [plain.into(), in_two_parts, marked.into(), gzip(&little), little, big];
        for (form, bytes) in saved.iter().enumerate() {
            let text = Text { content: plain.into(), had_byte_order_mark: form >= 2, had_bad_bytes: false };
            assert_eq!((whole(bytes).unwrap(), streamed(bytes).unwrap()), (text, plain.into()), "{form}");
        }
    }

    #[test]
    fn bad_bytes_are_told_from_a_replacement_character() {
        assert!(whole(b"caf\xe9").unwrap().had_bad_bytes);
        assert!(!whole("caf\u{fffd}".as_bytes()).unwrap().had_bad_bytes);
    }

    #[test]
    fn the_limit_holds_before_and_after_gunzip() {
        let (full, over) = ([b'a'; LIMIT as usize], [b'a'; LIMIT as usize + 1]);
        assert_eq!(whole(&gzip(&full)).unwrap().content.len(), full.len());
        for bytes in [over.to_vec(), gzip(&over), gzip(b"").repeat(100)] {
            for error in [whole(&bytes).unwrap_err(), streamed(&bytes).unwrap_err()] {
                assert_eq!(error.to_string(), "its content is over the limit of 1 KiB");
            }
        }
    }

    #[test]
    fn what_cannot_be_read_says_why() {
        let folder = tempfile::tempdir().unwrap();
        assert!(matches!(read(folder.path(), LIMIT), Err(Unreadable::Folder)));
        assert!(matches!(read(&folder.path().join("none"), LIMIT), Err(Unreadable::Missing)));
        assert!(matches!(whole(&gzip(b"some text")[..15]), Err(Unreadable::Damaged(_))));
    }
}
