//! Why Slurm gave no answer.

use nodeset::NodeName;
use protocol::{Problem, Subject};

use crate::Error;

#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct SlurmError {
    pub kind: SlurmErrorKind,
    pub problem: Problem,
    node: Option<NodeName>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SlurmErrorKind {
    /// The command did not start, or ended with an error.
    Failed,
    /// It printed something that cannot be parsed.
    Unreadable,
    /// The node that runs the commands is gone, which says nothing of Slurm.
    Disconnected,
}

impl SlurmError {
    pub(crate) fn new(kind: SlurmErrorKind, node: Option<&NodeName>, problem: impl Into<Problem>) -> Self {
        Self { kind, problem: problem.into(), node: node.cloned() }
    }

    pub(crate) fn context(self, context: &str) -> Self {
        Self { problem: self.problem.context(context), ..self }
    }

    /// Rewords Slurm's complaint. A lost connection keeps its own words.
    pub fn explain(self, reword: impl FnOnce(Problem) -> Problem) -> Self {
        match self.kind {
            SlurmErrorKind::Disconnected => self,
            _ => Self { problem: reword(self.problem), ..self },
        }
    }

    /// For a caller that can go on with Slurm's complaint, but not without the node.
    pub fn complaint(self) -> Result<Problem, Error> {
        match self.kind {
            SlurmErrorKind::Disconnected => Err(self.into()),
            _ => Ok(self.problem),
        }
    }
}

impl From<SlurmError> for Error {
    fn from(SlurmError { kind, problem, node }: SlurmError) -> Self {
        match (node, kind) {
            (None, _) => Self::Failed(problem),
            (Some(node), SlurmErrorKind::Disconnected) => Self::on(&node, Subject::Connection, problem),
            (Some(node), _) => Self::on(&node, Subject::Slurm, problem),
        }
    }
}

impl From<SlurmError> for Problem {
    fn from(error: SlurmError) -> Self {
        error.problem
    }
}

pub trait SlurmResult<T> {
    /// `None` where Slurm gives no answer. A lost connection is still an error.
    fn answered(self) -> Result<Option<T>, Error>;

    /// See [`SlurmError::explain`].
    fn explain(self, reword: impl FnOnce(Problem) -> Problem) -> Self;
}

impl<T> SlurmResult<T> for Result<T, SlurmError> {
    fn answered(self) -> Result<Option<T>, Error> {
        self.map(Some).or_else(|error| error.complaint().map(|_| None))
    }

    fn explain(self, reword: impl FnOnce(Problem) -> Problem) -> Self {
        self.map_err(|error| error.explain(reword))
    }
}
