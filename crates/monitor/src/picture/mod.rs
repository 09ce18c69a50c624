//! All that is known at one moment. A picture never changes, and shares its parts with the next one.

mod layout;
mod subnet;

use std::sync::Arc;

pub use layout::{Layout, Link};
pub use subnet::{Rates, Subnet, Trouble};

use crate::{
    Time,
    api::{Alert, Silence, Source, SourceState, Update},
    feed,
};

pub const SLURM: &str = "slurm";
pub const HEALTH: &str = "health";
pub const GPUS: &str = "gpus";
pub const JOB_REPORT: &str = "job-report";
pub const STORE: &str = "store";

/// A part is absent until its source has answered, and then stays as it was last read. `is_fresh` tells whether it holds.
#[derive(Clone, Default)]
pub struct Picture {
    pub name: Option<String>,
    pub update: Update,
    pub(crate) sources: Vec<Source>,
    pub subnets: Vec<Arc<Subnet>>,
    pub slurm: Option<Arc<feed::Slurm>>,
    pub health: Option<Arc<feed::Health>>,
    pub gpus: Option<Arc<feed::Gpus>>,
    pub job_report: Option<Arc<feed::JobReport>>,
    /// Those that fire: unsilenced ones first, then the worst, then the newest.
    pub alerts: Arc<Vec<Alert>>,
    pub silences: Arc<Vec<Silence>>,
}

impl Picture {
    /// As they stand at this time.
    pub fn sources(&self, now: Time) -> impl Iterator<Item = Source> {
        self.sources.iter().map(move |source| aged(source, now))
    }

    pub fn source(&self, name: &str, now: Time) -> Option<Source> {
        self.sources.iter().find(|source| source.name == name).map(|source| aged(source, now))
    }

    pub fn is_fresh(&self, source: &str, now: Time) -> bool {
        self.source(source, now).is_some_and(|source| source.state == SourceState::Ok)
    }

    pub fn subnet(&self, name: &str) -> Option<&Arc<Subnet>> {
        self.subnets.iter().find(|subnet| subnet.name == name)
    }
}

fn aged(source: &Source, now: Time) -> Source {
    // A short interval must not turn one slow answer into a gap.
    const LEAST_PATIENCE: f64 = 15.0;
    let is_overdue = source.interval_seconds.zip(source.last_success).is_some_and(|(interval, last)| {
        now - last > (3.0 * interval.max(source.duration_seconds.unwrap_or(0.0))).max(LEAST_PATIENCE)
    });
    let state = if source.state == SourceState::Ok && is_overdue { SourceState::Stale } else { source.state };
    Source { state, ..source.clone() }
}
