//! A secret from a file. No message quotes it.

use std::path::Path;

use crate::Error;

const LONGEST: usize = 4096;

/// The file's one line, without the blanks around it.
pub fn read(path: &Path, what: &str) -> Result<String, Error> {
    let refuse = |cause: &str| {
        Error::new(
            format!("cannot read the {what} from {}: {cause}", path.display()),
            format!("write the {what} alone in that file, and let this user read it"),
        )
    };
    let text = spec::read_text(path).map_err(|error| refuse(error.message()))?;
    match text.trim() {
        "" => Err(refuse("it is empty")),
        line if line.contains(['\n', '\r']) => Err(refuse("it has several lines")),
        line if line.len() > LONGEST => Err(refuse("it is longer than 4096 bytes")),
        line => Ok(line.to_owned()),
    }
}
