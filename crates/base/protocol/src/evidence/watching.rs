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
