//! Judges `bench rdma`: each figure against what link and slot allow, and then who is to blame.

pub mod nccl_slow;
pub mod node_slow;
pub mod path_slow;
pub mod port_limited;
mod verdicts;

use std::fmt;

use serde::Serialize;
pub use verdicts::slow_pairs;

use crate::Finding;

/// What headers leave of a link's data rate: 24 GB/s of 4x HDR's 25.
const LINK_YIELD: f64 = 0.96;
/// What packet headers and acknowledgements leave of a PCIe link.
const PCIE_YIELD: f64 = 0.85;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Write,
    Read,
    Send,
}

impl Verb {
    pub const ALL: [Self; 3] = [Self::Write, Self::Read, Self::Send];
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["write", "read", "send"][*self as usize])
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Memory {
    Host,
    Gpu,
}

/// A node's end of one rail. Rates are bytes a second, and times seconds.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct RdmaPort {
    pub node: String,
    /// Ports that are measured against each other share a rail. The first is 1.
    pub rail: usize,
    pub adapter: String,
    pub port: u8,
    /// Such as `4x HDR` or `RoCE v2`.
    pub link: String,
    /// `None` for an adapter in software, which no link limits.
    pub link_speed: Option<f64>,
    /// Such as `PCIe 4.0 x16`.
    pub pcie: Option<String>,
    pub pcie_speed: Option<f64>,
    /// Of a write or a send. A read is a round trip.
    pub expected_latency: Option<f64>,
    /// The PCI address of the GPU whose memory was measured.
    pub gpu: Option<String>,
    pub gpu_pcie_speed: Option<f64>,
}

impl RdmaPort {
    pub fn name(&self) -> String {
        format!("{}:{}", self.adapter, self.port)
    }

    /// The most that link and slots let through.
    pub fn ceiling(&self, memory: Memory) -> Option<f64> {
        let slots = [self.pcie_speed, self.gpu_pcie_speed.filter(|_| memory == Memory::Gpu)];
        let slots = slots.into_iter().flatten().map(|speed| speed * PCIE_YIELD);
        Some(slots.fold(self.link_speed? * LINK_YIELD, f64::min))
    }
}

/// Data that goes from one node to another. For a read, `to` is the one that asks.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct RdmaFlow {
    pub from: String,
    pub to: String,
    pub rail: usize,
    pub verb: Verb,
    pub memory: Memory,
    pub bandwidth: f64,
    pub expected_bandwidth: Option<f64>,
    /// It is measured once for both directions, and only in host memory.
    pub latency: Option<f64>,
    pub expected_latency: Option<f64>,
}

impl RdmaFlow {
    /// Without a latency yet.
    pub fn new(from: &RdmaPort, to: &RdmaPort, verb: Verb, memory: Memory, bandwidth: f64) -> Self {
        let trips = if verb == Verb::Read { 2.0 } else { 1.0 };
        let latencies = from.expected_latency.zip(to.expected_latency).filter(|_| memory == Memory::Host);
        Self {
            from: from.node.clone(),
            to: to.node.clone(),
            rail: from.rail,
            verb,
            memory,
            bandwidth,
            expected_bandwidth: from.ceiling(memory).zip(to.ceiling(memory)).map(|(a, b)| a.min(b)),
            latency: None,
            expected_latency: latencies.map(|(a, b)| a.max(b) * trips),
        }
    }
}

/// One run of nccl-tests' all-reduce.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct NcclRun {
    pub nodes: Vec<String>,
    pub gpus: usize,
    pub bytes: u64,
    pub bus_bandwidth: f64,
    pub expected_bandwidth: Option<f64>,
}

/// The data rate of the link that the cluster file names for a port.
pub type Declared<'a> = &'a dyn Fn(&RdmaPort) -> Option<f64>;

/// Causes first.
pub fn judge(ports: &[RdmaPort], flows: &[RdmaFlow], nccl: &[NcclRun], declared: Declared) -> Vec<Finding> {
    let verdicts = verdicts::all(flows);
    let mut findings = port_limited::check(ports, declared);
    findings.extend(verdicts.iter().filter_map(|verdict| node_slow::check(verdict, ports)));
    findings.extend(verdicts.iter().filter_map(|verdict| path_slow::check(verdict, ports, flows)));
    nccl_slow::check(nccl, &mut findings);
    findings
}

#[cfg(test)]
mod tests;
