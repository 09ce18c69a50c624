//! Reads the cluster file and other files of settings, with errors in the cluster file's form.

use std::path::Path;

use text::file::{self, Text, Unreadable};

use crate::{Error, fault::Fault};

/// The largest input, before and after gunzip.
pub const MAX_FILE_BYTES: usize = 16 << 20;

/// With `\n` line ends and no byte order mark. Bytes that are not text are refused at their line.
pub fn read_text(path: &Path) -> Result<String, Error> {
    read_or_suggest(path, Unreadable::Missing.next())
}

/// Reads another program's file as that program would find it: a byte order mark stays, and so do line ends.
/// Bytes that are not text become U+FFFD.
pub fn read_verbatim(path: &Path) -> Result<String, Error> {
    let Text { content, had_byte_order_mark, .. } = read(path, Unreadable::Missing.next())?;
    Ok(if had_byte_order_mark { format!("\u{feff}{content}") } else { content })
}

/// Like [`read_verbatim`], with `\n` line ends and no byte order mark.
pub fn read_lossy(path: &Path) -> Result<String, Error> {
    read_verbatim(path).map(|text| file::tidy(&text))
}

pub(crate) fn read_or_suggest(path: &Path, if_missing: &str) -> Result<String, Error> {
    let Text { content, had_bad_bytes, .. } = read(path, if_missing)?;
    let text = file::tidy(&content);
    let is_bad = |c: char| c == '\0' || (had_bad_bytes && c == char::REPLACEMENT_CHARACTER);
    let Some(at) = text.find(is_bad) else { return Ok(text) };
    let fault = Fault::new(&(at..at + 1), "this is not UTF-8 text", "save the file as plain text in UTF-8");
    Err(Error::in_text(path, &format!("{}{}", &text[..at], char::REPLACEMENT_CHARACTER), fault))
}

fn read(path: &Path, if_missing: &str) -> Result<Text, Error> {
    file::read(path, MAX_FILE_BYTES as u64).map_err(|why| {
        let next = if matches!(why, Unreadable::Missing) { if_missing } else { why.next() };
        Error::of_file(path, why, next)
    })
}
