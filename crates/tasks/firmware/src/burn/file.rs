//! The user's image, however it arrives.

use std::path::Path;

use connection::Error;
use protocol::{Bytes, Problem};

/// Twice the largest flash of a ConnectX card.
const MOST_BYTES: u64 = 128 << 20;

pub fn read(path: &Path) -> Result<Bytes, Error> {
    let refuse =
        |cause: &str, next: &str| Error::Usage(Problem::new(format!("{}: {cause}", path.display()), next));
    let content =
        text::file::read_bytes(path, MOST_BYTES).map_err(|why| refuse(&why.to_string(), why.next()))?;
    match content[..] {
        [] => Err(refuse("it is empty", "download the image again")),
        [b'P', b'K', 3, 4, ..] => Err(refuse("it is a zip archive", "unpack it, and name the .bin in it")),
        _ => Ok(content.into()),
    }
}
