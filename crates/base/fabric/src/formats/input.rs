use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use flate2::read::MultiGzDecoder;

use crate::Error;

/// A snapshot of a full subnet, with counters, has about half of this.
const MOST_BYTES: u64 = 256 << 20;

/// Reads a file, or `-`, gzipped or not, in UTF-8 or UTF-16. A device's description may hold any bytes, so
/// those that are no text are replaced and not refused.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let refuse = |cause: String, next| Error::input(format!("{}: {cause}", path.display()), next);
    let read =
        if path == Path::new("-") { capped(io::stdin().lock()) } else { File::open(path).and_then(capped) };
    let mut bytes = read
        .map_err(|error| refuse(format!("cannot read it: {error}"), "check the path and its permissions"))?;
    if bytes.starts_with(&[0x1f, 0x8b]) && bytes.len() as u64 <= MOST_BYTES {
        bytes = capped(MultiGzDecoder::new(&bytes[..])).map_err(|error| {
            refuse(format!("the gzip data is damaged or cut off: {error}"), "copy the file again")
        })?;
    }
    if bytes.len() as u64 > MOST_BYTES {
        return Err(refuse(
            format!("it holds more than {} MiB", MOST_BYTES >> 20),
            "check that this is the right file",
        ));
    }
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] => String::from_utf8_lossy(rest).into_owned(),
        _ => String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()),
    };
    Ok(if text.contains('\n') { text } else { text.replace('\r', "\n") })
}

fn capped(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
