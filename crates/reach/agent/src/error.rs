use std::{
    io,
    path::{Path, PathBuf},
};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the disk is full: cannot write {0}\n  next: free some space there, then apply again")]
    DiskFull(PathBuf),
    #[error("cannot {verb} {path}: {source}")]
    Io { verb: &'static str, path: PathBuf, source: io::Error },
    #[error("{0} {1}")]
    Record(PathBuf, protocol::stored::Unreadable),
    #[error("`{command}` failed: {complaint}")]
    Command { command: String, complaint: String },
    /// What is to go is still needed. It stays, and the run goes on.
    #[error("{0}")]
    InUse(String),
    #[error("{cause}\n  next: {next}")]
    Refused { cause: String, next: String },
}

impl Error {
    pub fn refused(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self::Refused { cause: cause.into(), next: next.into() }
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
