#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "this machine has no InfiniBand adapter\n  next: run this on a node of the fabric, read a saved topology \
         with --from FILE, or try `beowright lab up --fabric fat-tree`"
    )]
    NoAdapter,
    /// The request was wrong, and nothing was touched.
    #[error("{cause}\n  next: {next}")]
    Input { cause: String, next: String },
    #[error("{cause}\n  next: {next}")]
    Failed { cause: String, next: String },
}

impl Error {
    pub(crate) fn input(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self::Input { cause: cause.into(), next: next.into() }
    }

    pub(crate) fn failed(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self::Failed { cause: cause.into(), next: next.into() }
    }
}
