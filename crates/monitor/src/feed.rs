//! What is watched beside the fabric, as plain data, and how it is plugged in. Unknown is `None`, never 0.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use protocol::{Problem, evidence::MonitorState};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Privacy, Time, settings::TargetKind};

/// Read on a thread of its own, at once and then each `interval`.
///
/// It may block, but should limit its own time: while it hangs, its data turns stale. An error is shown to users as it
/// is, so it names the cause and the next step, and no secret.
pub struct Feed<T> {
    pub interval: Duration,
    pub read: Box<dyn FnMut() -> Result<T, Problem> + Send>,
}

impl<T> Feed<T> {
    pub fn new(interval: Duration, read: impl FnMut() -> Result<T, Problem> + Send + 'static) -> Self {
        Self { interval, read: Box::new(read) }
    }
}

/// Drains the node of the first argument, with the second as the reason. `false` is a node that was out of service
/// already. Past the limit on drained nodes it fails: a fault that many cables show is not theirs.
pub type Drain = Box<dyn FnMut(&str, &str) -> Result<bool, Problem> + Send>;

/// Work that only one of several monitors should do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Duty {
    Drain,
    Deliver(TargetKind),
}

impl Duty {
    pub fn is_performed_by(self, monitor: &MonitorState) -> bool {
        monitor.is_running
            && match self {
                Self::Drain => true,
                Self::Deliver(kind) => monitor.working_receivers.iter().any(|name| name == kind.name()),
            }
    }
}

/// Asks whether a monitor that comes earlier in the cluster file does this work.
pub type Primary = Arc<dyn Fn(Duty) -> bool + Send + Sync>;

/// What a site lacks is left out.
#[derive(Default)]
pub struct Feeds {
    pub slurm: Option<Feed<Slurm>>,
    pub health: Option<Feed<Health>>,
    pub gpus: Option<Feed<Gpus>>,
    pub job_report: Option<Feed<JobReport>>,
    /// Called only with `Alerts::drain`.
    pub drain: Option<Drain>,
    /// Set on a standby monitor. It drains nothing while the primary runs. While the primary can deliver to Slack or
    /// the webhook, the standby drops its own messages for that receiver once the primary has had time to send them.
    pub primary: Option<Primary>,
    /// Where this monitor marks its working receivers, for its standbys to read.
    pub receivers_folder: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Slurm {
    pub nodes: Vec<Node>,
    /// All that are queued or running.
    pub jobs: Vec<Job>,
    pub privacy: Privacy,
}

/// A compute node, as Slurm sees it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Node {
    pub name: String,
    /// Slurm's base state in lower case: `idle`, `mixed`, `allocated`, `down`, `error`, `future` or `unknown`.
    pub state: String,
    /// Slurm's flags in lower case, such as `drain`, `not_responding`, `maintenance` or `powered_down`.
    pub flags: Vec<String>,
    /// Why it is down or drained: any text, perhaps of several lines.
    pub reason: Option<String>,
    /// Who gave the reason, and when.
    pub reason_user: Option<String>,
    pub reason_time: Option<Time>,
    pub partitions: Vec<String>,
    pub cpus: Option<u32>,
    pub cpus_allocated: Option<u32>,
    pub memory_bytes: Option<u64>,
    pub memory_allocated_bytes: Option<u64>,
    pub gpus: Option<u32>,
    pub gpus_allocated: Option<u32>,
    pub load: Option<f64>,
}

impl Node {
    /// On one line, with who gave it and when.
    pub fn reason_line(&self) -> Option<String> {
        let time = self.reason_time.and_then(|time| jiff::Timestamp::from_second(time as i64).ok());
        let time = time.map(|time| time.strftime("%F %R UTC").to_string());
        let origin: Vec<_> = self.reason_user.iter().cloned().chain(time).collect();
        let origin = if origin.is_empty() { String::new() } else { format!(" [{}]", origin.join(", ")) };
        Some(fabric::plain_text(&format!("{}{origin}", self.reason.as_ref()?)))
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.flags.iter().any(|own| own == flag)
    }

    pub fn is_drained(&self) -> bool {
        self.has_flag("drain") || self.has_flag("fail")
    }

    pub fn is_down(&self) -> bool {
        self.state == "down"
    }

    /// Slurm itself has turned it off, or is rebooting it.
    pub fn is_off_on_purpose(&self) -> bool {
        ["powered_down", "powering_down", "powering_up", "reboot_issued"]
            .iter()
            .any(|flag| self.has_flag(flag))
    }
}

/// A job that is queued or running.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Job {
    /// As squeue writes it, such as `812`, `812_3`, or `812_[4-99]` for the tasks of an array that wait.
    pub id: String,
    pub name: String,
    pub user: String,
    pub account: Option<String>,
    pub partition: String,
    /// Slurm's state in lower case, such as `pending` or `running`.
    pub state: String,
    /// Why it waits.
    pub reason: Option<String>,
    /// Each by its own name. None until it starts.
    pub nodes: Vec<String>,
    pub cpus: Option<u32>,
    pub gpus: Option<u32>,
    pub submitted: Option<Time>,
    pub started: Option<Time>,
    pub time_limit_seconds: Option<u64>,
}

impl Job {
    pub fn is_running(&self) -> bool {
        self.state == "running"
    }

    pub fn tasks(&self) -> usize {
        slurm::queue_detail::tasks_in(&self.id)
    }
}

/// The findings of `check`, or of the nodes' health checks.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Health {
    pub report: checks::Report,
    /// The nodes that answered.
    pub examined: Vec<String>,
    /// Their alerts stay as they are.
    pub unreachable: Vec<Unreachable>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Unreachable {
    pub node: String,
    pub reason: String,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Gpus {
    pub gpus: Vec<Gpu>,
    pub unreachable: Vec<Unreachable>,
    /// Of each node whose tool has answered, even if with no GPU.
    pub listings: Vec<GpuListing>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct GpuListing {
    pub node: String,
    /// How many work, counted as Slurm does: each MIG instance is one.
    pub devices: Option<usize>,
    /// What nvidia-smi says of those that are lost.
    pub losses: Vec<String>,
    /// By a GPU's index: what nvidia-smi writes in place of a value that it has failed to read.
    pub failures: BTreeMap<u32, String>,
    /// Why nvidia-smi lists none at all.
    pub complaint: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gpu {
    pub node: String,
    pub index: u32,
    pub uuid: Option<String>,
    pub model: Option<String>,
    /// `dcgm` or `nvidia-smi`.
    pub read_from: String,
    /// From 0 to 1.
    pub utilization: Option<f64>,
    pub memory_used_bytes: Option<u64>,
    pub memory_total_bytes: Option<u64>,
    pub temperature_celsius: Option<f64>,
    pub power_watts: Option<f64>,
    pub uncorrected_ecc_errors: Option<u64>,
    /// Rows of memory that were set aside after such errors, in its whole life.
    pub uncorrectable_remapped_rows: Option<u64>,
    /// It could not set a bad row aside.
    pub row_remap_failed: Option<bool>,
    /// nvidia-smi says so.
    pub needs_reset: bool,
    /// The driver's last error code.
    pub last_xid: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct JobReport {
    /// The document of `jobs report --json`.
    pub json: serde_json::Value,
    /// The page of `jobs report --html`.
    pub html: Option<String>,
    /// Whether Slurm shows each user the history that it is made of.
    pub is_public: bool,
}
