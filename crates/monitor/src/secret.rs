//! Secrets in files. No message quotes one.

use std::{
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::Path,
};

use tempfile::NamedTempFile;

use crate::Error;

const LONGEST: usize = 4096;
/// In the store's folder.
pub const TOKEN_FILE: &str = "token";
/// Beside it: the address that signs a browser in.
pub const LINK_FILE: &str = "link";

/// The file's one line, without the blanks around it.
pub(crate) fn read(path: &Path, what: &str) -> Result<String, Error> {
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

/// The one in this folder. A new one takes its place if it is missing, or if others can read it.
pub(crate) fn own_token(folder: &Path, log: &dyn Fn(&str)) -> Result<String, Error> {
    let path = folder.join(TOKEN_FILE);
    let is_private = path.metadata().is_ok_and(|file| file.mode() & 0o077 == 0);
    if is_private && let Ok(token) = read(&path, "token") {
        return Ok(token);
    }
    let mut random = [0; 20];
    getrandom::fill(&mut random)
        .map_err(|error| Error::new(format!("cannot make a token: {error}"), "give one with --token-file"))?;
    let token: String = random.iter().map(|byte| format!("{byte:02x}")).collect();
    // A full disk must not keep the monitor from saying so.
    if let Err(error) = write(&path, &token) {
        log(&format!("cannot write {}: {error}; the token holds only until the next start", path.display()));
    }
    Ok(token)
}

/// Only this user can read the file, and it never holds only a part of the secret.
pub fn write(path: &Path, secret: &str) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    writeln!(draft.as_file_mut(), "{secret}")?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}
