//! Job histories: what happened, and what another policy would have made of it.
//!
//! A [`Reader`] turns files into a [`History`]. [`report`] sums it up, [`replay`] schedules it anew under a
//! [`policy`], and [`tune`] searches policies. Each result is plain data, which [`render`] puts into words.

use protocol::Problem;

mod calendar;
mod history;
mod job;
mod names;
pub mod policy;
mod read;
pub mod render;
pub mod replay;
pub mod report;
mod stats;
pub mod tune;

pub use calendar::{Period, Second, Zone};
pub use history::{History, Skipped, Source};
pub use job::{Job, JobId, Limit, Resources, Stage};
pub use names::{Kind, Name, Names};
pub use read::{DateOrder, OWN_JOB_NAMES, ReadOptions, Reader, SACCT_COLUMNS, parse_moment, sacct_command};
pub use stats::{Change, Waits};

/// Input that cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(Problem);

impl Error {
    fn new(cause: impl std::fmt::Display, next: impl std::fmt::Display) -> Self {
        Self(Problem::new(cause.to_string(), next.to_string()))
    }

    fn at(self, place: impl std::fmt::Display) -> Self {
        Self(self.0.context(place))
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        error.0
    }
}

impl From<spec::Error> for Error {
    fn from(error: spec::Error) -> Self {
        Self(error.to_string().into())
    }
}
