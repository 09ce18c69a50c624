use std::{fmt::Display, path::Path};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    ClusterFile(#[from] spec::Error),
    #[error("{cause}\n  next: {next}")]
    Input { cause: String, next: String },
    #[error("{cause}\n  next: {next}")]
    Failed { cause: String, next: String },
    /// Worded as `ssh` words it, because the user reads it among the output of `ssh`.
    #[error("{0}")]
    Connect(String),
}

impl Error {
    /// Whether the request was wrong, in which case nothing was touched.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::ClusterFile(_) | Self::Input { .. })
    }

    pub(crate) fn input(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self::Input { cause: cause.into(), next: next.into() }
    }

    pub(crate) fn failed(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self::Failed { cause: cause.into(), next: next.into() }
    }
}

impl From<fabric::Error> for Error {
    fn from(error: fabric::Error) -> Self {
        match error {
            fabric::Error::Input { cause, next } => Self::Input { cause, next },
            fabric::Error::Failed { cause, next } => Self::Failed { cause, next },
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
