//! All that is known of the cluster at one moment. A status is immutable, and shares unchanged parts with the next one.

mod layout;
mod paths;
pub mod search;
mod subnet;
mod summary;
mod view;

use std::{collections::HashMap, sync::Arc};

pub use layout::{Layout, Link};
pub use paths::Paths;
pub(crate) use paths::Routes;
pub use subnet::{Rates, Subnet, Trouble};
pub use view::View;

use crate::{
    Time,
    api::{Alert, Dated, Seen, Silence, Source, SourceState, Update},
    feed,
};

pub const SLURM: &str = "slurm";
pub const HEALTH: &str = "health";
pub const GPUS: &str = "gpus";
pub const JOB_REPORT: &str = "job-report";
pub const STORE: &str = "store";

/// A part is absent until its source has answered, and then stays as it was last read. `seen` tells whether it holds.
#[derive(Clone, Default)]
pub struct ClusterStatus {
    pub name: Option<String>,
    pub update: Update,
    pub(crate) started: Time,
    pub(crate) sources: Vec<Source>,
    pub subnets: Vec<Arc<Subnet>>,
    pub slurm: Option<Arc<feed::Slurm>>,
    /// By the subnet's name.
    pub(crate) paths: HashMap<String, Arc<Paths>>,
    pub health: Option<Arc<feed::Health>>,
    pub gpus: Option<Arc<feed::Gpus>>,
    pub job_report: Option<Arc<feed::JobReport>>,
    /// Those that fire: unsilenced ones first, then the worst, then the newest.
    pub alerts: Arc<Vec<Alert>>,
    pub silences: Arc<Vec<Silence>>,
}

impl ClusterStatus {
    /// As they stand at this time.
    pub fn sources(&self, now: Time) -> impl Iterator<Item = Source> {
        self.sources.iter().map(move |source| self.aged(source, now))
    }

    pub fn source(&self, name: &str, now: Time) -> Option<Source> {
        self.sources.iter().find(|source| source.name == name).map(|source| self.aged(source, now))
    }

    pub fn is_fresh(&self, source: &str, now: Time) -> bool {
        self.source(source, now).is_some_and(|source| source.state == SourceState::Ok)
    }

    /// Whether what this source has said still holds.
    pub fn seen(&self, source: &str, now: Time) -> Seen {
        match self.source(source, now) {
            Some(Source { state: SourceState::Ok, last_success: Some(at), .. }) => Seen::Now { at },
            source => Seen::earlier(source.and_then(|source| source.last_success)),
        }
    }

    pub fn dated<T>(&self, value: T, source: &str, now: Time) -> Dated<T> {
        Dated { value, seen: self.seen(source, now) }
    }

    /// The queue as it was last read.
    pub fn jobs(&self) -> &[feed::Job] {
        self.slurm.as_ref().map_or(&[], |slurm| &slurm.jobs)
    }

    pub fn views(&self, now: Time) -> impl Iterator<Item = View> {
        self.subnets.iter().map(move |subnet| View::new(self, subnet, now))
    }

    pub fn subnet(&self, name: &str) -> Option<&Arc<Subnet>> {
        self.subnets.iter().find(|subnet| subnet.name == name)
    }

    /// Which jobs cross which links. `None` unless Slurm's jobs are current and the forwarding tables are known.
    fn paths(&self, subnet: &str, now: Time) -> Option<&Arc<Paths>> {
        self.paths.get(subnet).filter(|_| self.is_fresh(SLURM, now))
    }

    fn aged(&self, source: &Source, now: Time) -> Source {
        // A short interval must not turn one slow answer into a gap.
        let (since, least_patience) = source.last_success.map_or((self.started, 120.0), |last| (last, 15.0));
        let is_overdue = source.interval_seconds.is_some_and(|interval| {
            now - since > (3.0 * interval.max(source.duration_seconds.unwrap_or(0.0))).max(least_patience)
        });
        let is_stale = is_overdue && source.state != SourceState::Failing;
        Source { state: if is_stale { SourceState::Stale } else { source.state }, ..source.clone() }
    }
}
