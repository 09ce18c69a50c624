use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Alert, Dated, Manager};
use crate::Time;

/// What is wrong, and then the totals.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Overview {
    pub name: Option<String>,
    pub version: String,
    /// The server's clock.
    pub time: Time,
    /// `unknown` if no alert fires but a source is not ok.
    pub health: Health,
    /// The first hundred that fire: unsilenced ones first, then the worst, then the newest.
    pub alerts: Vec<Alert>,
    pub alerts_firing: usize,
    pub alerts_silenced: usize,
    /// The ids of the jobs that firing alerts name, and that had ended when Slurm was last read.
    pub jobs_ended: Vec<String>,
    /// Errors and warnings.
    pub findings: usize,
    pub sources: Vec<Source>,
    /// Those that have been swept.
    pub subnets: Vec<Dated<SubnetSummary>>,
    pub slurm: Option<Dated<SlurmSummary>>,
    pub gpus: Option<Dated<GpuSummary>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Error,
    Warning,
    Unknown,
    Ok,
}

/// Something that is read or written again and again, and how that goes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    /// `fabric:SUBNET`, `slurm`, `health`, `gpus`, `job-report`, `store`, `slack`, `webhook` or `alertmanager`.
    pub name: String,
    pub state: SourceState,
    /// Why the last try failed.
    #[schemars(with = "Option<String>")]
    pub error: Option<protocol::Problem>,
    /// `null` for the store and for where alerts go.
    pub interval_seconds: Option<f64>,
    /// The end of the last try that worked.
    pub last_success: Option<Time>,
    /// How long that took.
    pub duration_seconds: Option<f64>,
    pub successes: u64,
    pub failures: u64,
}

/// Unless it is `ok`, the source's data is what was last known.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SourceState {
    Starting,
    Ok,
    Failing,
    /// It has neither failed nor answered for three intervals.
    Stale,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SubnetSummary {
    pub name: String,
    /// False for a saved topology, which has no rates.
    pub live: bool,
    pub swept: Time,
    /// The monitor's own cable is down, so all else is unreachable.
    pub blind: bool,
    /// These three count what has gone too.
    pub switches: usize,
    pub hosts: usize,
    pub links: usize,
    pub links_down: usize,
    /// Up, but with an error or a warning.
    pub links_sick: usize,
    /// Unreachable, so neither of those.
    pub links_unseen: usize,
    /// What all hosts send.
    pub bytes_per_second: Option<f64>,
    pub managers: Option<Vec<Manager>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SlurmSummary {
    pub nodes: usize,
    /// Down or drained.
    pub nodes_unavailable: usize,
    pub cpus: Option<u64>,
    pub cpus_allocated: Option<u64>,
    pub jobs_running: usize,
    /// Each task of an array counts.
    pub jobs_pending: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GpuSummary {
    /// Those that were read. Unknown if no node could be.
    pub gpus: Option<usize>,
    /// The mean, from 0 to 1.
    pub utilization: Option<f64>,
    pub nodes_unreachable: usize,
}

/// Sent on connecting, after each change, and every ten seconds. A number rises when its part should be fetched anew.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Update {
    /// Rises with any change.
    pub revision: u64,
    pub fabric: u64,
    pub slurm: u64,
    pub health: u64,
    pub gpus: u64,
    pub job_report: u64,
    /// Also for silences.
    pub alerts: u64,
    /// The newest event's id.
    pub events: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub error: String,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HistoryQuery {
    pub subnet: Option<String>,
    /// How far back. The default is an hour.
    pub seconds: Option<u32>,
}

/// Totals over time.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Trends {
    /// Each is dated by its last point.
    pub trends: Vec<Dated<Trend>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trend {
    /// `jobs_running`, `jobs_pending`, `cpus_allocated`, `nodes_unavailable`, `gpu_utilization`, or
    /// `bytes_per_second:SUBNET`.
    pub name: String,
    /// Time and value, oldest first. There is no point where nothing was read.
    pub points: Vec<(Time, f64)>,
    /// A point is the mean of this long, from its time on.
    pub step_seconds: u32,
    /// The positions of the points that follow a time in which nothing was read.
    pub after_gaps: Vec<usize>,
}
