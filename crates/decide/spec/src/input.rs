//! Reads a text file however it was saved or sent.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use flate2::read::MultiGzDecoder;

use crate::{Error, fault::Fault};

/// The largest input, before and after gunzip.
pub const MAX_FILE_BYTES: usize = 16 << 20;

/// Reads `path`, or standard input for `-`, as text with `\n` line ends and no byte order mark.
///
/// It may be gzipped, and in UTF-8 or, with a byte order mark, UTF-16.
pub fn read_text(path: &Path) -> Result<String, Error> {
    read_or_suggest(path, "check the path")
}

/// Reads another program's file as that program would find it: a byte order mark stays, and so do line ends.
///
/// It may be gzipped, or UTF-16. Bytes that are not UTF-8 become U+FFFD.
pub fn read_verbatim(path: &Path) -> Result<String, Error> {
    let bytes = read_bytes(path, "check the path")?;
    Ok(match bytes[..] {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => format!("\u{feff}{}", decode(&bytes).0),
        _ => String::from_utf8_lossy(&bytes).into_owned(),
    })
}

/// Like [`read_verbatim`], with `\n` line ends and no byte order mark.
pub fn read_lossy(path: &Path) -> Result<String, Error> {
    read_verbatim(path).map(tidy)
}

fn read_bytes(path: &Path, if_missing: &str) -> Result<Vec<u8>, Error> {
    let read = if path == Path::new("-") {
        read_capped(io::stdin().lock())
    } else {
        File::open(path).and_then(read_capped)
    };
    let mut bytes = read.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::of_file(path, "no such file", if_missing),
        io::ErrorKind::IsADirectory => Error::of_file(path, "this is a folder", "name a file in it"),
        _ => Error::of_file(path, format!("cannot read it: {error}"), "check the path and its permissions"),
    })?;
    if bytes.starts_with(&[0x1f, 0x8b]) && bytes.len() <= MAX_FILE_BYTES {
        bytes = read_capped(MultiGzDecoder::new(bytes.as_slice())).map_err(|error| {
            Error::of_file(path, format!("the gzip data is damaged: {error}"), "copy the file again")
        })?;
    }
    if bytes.len() > MAX_FILE_BYTES {
        let message = format!("its content is over the limit of {} MiB", MAX_FILE_BYTES >> 20);
        return Err(Error::of_file(path, message, "check that this is the right file"));
    }
    Ok(bytes)
}

pub(crate) fn read_or_suggest(path: &Path, if_missing: &str) -> Result<String, Error> {
    let (text, complete) = decode(&read_bytes(path, if_missing)?);
    let text = tidy(text);
    let bad_at = text.find('\0').or((!complete).then_some(text.len()));
    let Some(at) = bad_at else { return Ok(text) };
    let fault = Fault::new(&(at..at + 1), "this is not UTF-8 text", "save the file as plain text in UTF-8");
    Err(Error::in_text(path, &format!("{}{}", &text[..at], char::REPLACEMENT_CHARACTER), fault))
}

/// Stops one byte past the limit, which is enough to know that it was passed.
fn read_capped(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The text up to the first bad byte, and whether that is all of it.
fn decode(bytes: &[u8]) -> (String, bool) {
    match bytes {
        [0xff, 0xfe, rest @ ..] => decode_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => decode_utf16(rest, u16::from_be_bytes),
        _ => {
            let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            (valid.to_owned(), valid.len() == bytes.len())
        }
    }
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> (String, bool) {
    let units = bytes.as_chunks().0.iter().copied().map(unit);
    let text: String = char::decode_utf16(units).map_while(Result::ok).collect();
    let complete = text.encode_utf16().count() * 2 == bytes.len();
    (text, complete)
}

/// Drops what editors add: a byte order mark, DOS and classic Mac line ends, and DOS's end-of-file mark.
pub(crate) fn tidy(text: String) -> String {
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    if text.contains('\n') { text.replace("\r\n", "\n") } else { text.replace('\r', "\n") }
}
