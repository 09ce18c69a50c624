//! The user's image, however it arrives.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use connection::Error;
use flate2::read::MultiGzDecoder;
use protocol::{Bytes, Problem};

/// Twice the largest flash of a ConnectX card.
const MOST_BYTES: u64 = 128 << 20;

pub fn read(path: &Path) -> Result<Bytes, Error> {
    let refuse =
        |cause: &str, next: &str| Error::Usage(Problem::new(format!("{}: {cause}", path.display()), next));
    let read =
        if path == Path::new("-") { capped(io::stdin().lock()) } else { File::open(path).and_then(capped) };
    let mut content =
        read.map_err(|error| refuse(&format!("cannot read it: {error}"), "name an image on this machine"))?;
    if content.starts_with(&[0x1f, 0x8b]) {
        content = capped(MultiGzDecoder::new(content.as_slice()))
            .map_err(|error| refuse(&format!("cannot unpack it: {error}"), "copy the file again"))?;
    }
    match content[..] {
        [] => Err(refuse("it is empty", "download the image again")),
        [b'P', b'K', 3, 4, ..] => Err(refuse("it is a zip archive", "unpack it, and name the .bin in it")),
        _ => Ok(content.into()),
    }
}

fn capped(source: impl Read) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    if source.take(MOST_BYTES + 1).read_to_end(&mut content)? as u64 > MOST_BYTES {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", MOST_BYTES >> 20)));
    }
    Ok(content)
}
