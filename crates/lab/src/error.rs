use std::{fmt::Display, path::Path};

use protocol::Problem;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    ClusterFile(#[from] spec::Error),
    #[error("{0}")]
    Input(Problem),
    #[error("{0}")]
    Failed(Problem),
    /// Worded as `ssh` words it, because the user reads it among the output of `ssh`.
    #[error("{0}")]
    Connect(String),
}

impl Error {
    /// Whether the request was wrong, in which case nothing was touched.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::ClusterFile(_) | Self::Input(_))
    }

    pub(crate) fn input(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self::Input(Problem::new(cause, next))
    }

    pub(crate) fn failed(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self::Failed(Problem::new(cause, next))
    }
}

impl From<fabric::Error> for Error {
    fn from(error: fabric::Error) -> Self {
        match error {
            fabric::Error::Input(problem) => Self::Input(problem),
            fabric::Error::Failed(problem) => Self::Failed(problem),
            fabric::Error::NoAdapter => Self::Connect(error.to_string()),
        }
    }
}

/// Says what was being done when the system refused.
pub(crate) trait Context<T>: Sized {
    fn doing(self, action: &str) -> Result<T, Error>;

    fn at(self, verb: &str, path: &Path) -> Result<T, Error> {
        self.doing(&format!("{verb} {}", path.display()))
    }
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn doing(self, action: &str) -> Result<T, Error> {
        self.map_err(|error| {
            Error::failed(
                format!("cannot {action}: {error}"),
                "remove the cause and run the command again; `beowright lab down` discards the lab",
            )
        })
    }
}
