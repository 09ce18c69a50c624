use std::{
    io,
    path::{Path, PathBuf},
};

use protocol::Problem;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
#[error("{}", Problem::from(self))]
pub enum Error {
    DiskFull(PathBuf),
    Io {
        verb: &'static str,
        path: PathBuf,
        source: io::Error,
    },
    Record(PathBuf, protocol::stored::Unreadable),
    Command {
        command: String,
        complaint: String,
    },
    /// What is to go is still needed. It stays, and the run goes on.
    InUse(String),
    Refused(Problem),
}

impl From<&Error> for Problem {
    fn from(error: &Error) -> Self {
        match error {
            Error::DiskFull(path) => Self::new(
                format!("the disk is full: cannot write {}", path.display()),
                "free some space there, then run this again",
            ),
            Error::Io { verb, path, source } => format!("cannot {verb} {}: {source}", path.display()).into(),
            Error::Record(path, why) => why.of(path.display()),
            Error::Command { command, complaint } => format!("`{command}` failed: {complaint}").into(),
            Error::InUse(why) => why.as_str().into(),
            Error::Refused(problem) => problem.clone(),
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::from(&error)
    }
}

impl Error {
    pub fn refused(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self::Refused(Problem::new(cause, next))
    }
}

/// Adds the place to an I/O error.
pub trait At<T> {
    fn at(self, verb: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for std::result::Result<T, E> {
    fn at(self, verb: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| {
            let (source, path) = (error.into(), path.as_ref().to_owned());
            match source.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Error::DiskFull(path),
                _ => Error::Io { verb, path, source },
            }
        })
    }
}

/// Turns "not found" into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
