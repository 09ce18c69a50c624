//! The requests that only `serve` makes.

use serde::{Deserialize, Serialize};

/// The answer is `None` on a node with neither DCGM's exporter nor nvidia-smi.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct ReadGpus;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum GpuText {
    /// The exporter's metrics.
    Dcgm(String),
    /// nvidia-smi's line for each GPU.
    Smi(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct IsRunning {
    pub unit: String,
}

/// A standby monitor asks this of the monitor nodes before it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct ReadMonitor;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MonitorState {
    pub is_running: bool,
    /// The receivers to which it can deliver, such as `slack`.
    pub working_receivers: Vec<String>,
}

impl MonitorState {
    /// Holds an empty file for each working receiver. systemd removes it when the monitor's unit stops.
    pub const RECEIVERS_FOLDER: &str = "/run/beowright-monitor/receivers";
}
