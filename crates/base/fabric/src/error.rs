use protocol::Problem;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", Problem::from(self.clone()))]
pub enum Error {
    NoAdapter,
    /// The request was wrong, and nothing was touched.
    Input(Problem),
    Failed(Problem),
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::NoAdapter => Self::new(
                "this machine has no InfiniBand adapter",
                "run this on a node of the fabric, read a saved topology with --from FILE, or try \
                 `beowright lab up --fabric fat-tree`",
            ),
            Error::Input(problem) | Error::Failed(problem) => problem,
        }
    }
}

impl Error {
    pub(crate) fn input(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self::Input(Problem::new(cause, next))
    }

    pub(crate) fn failed(cause: impl Into<String>, next: impl Into<String>) -> Self {
        Self::Failed(Problem::new(cause, next))
    }
}
