//! Judges measurements. Under half of the expected figure is a finding.

pub mod below_baseline;
pub mod bench_failed;
mod blame;
pub mod link_asymmetric;
pub mod link_slow;
pub mod mpi_slow;
pub mod mpi_wrong_transport;
pub mod packet_loss;
pub mod rdma;
pub mod scaling_poor;

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use crate::{Family, Finding};

pub(crate) fn family() -> Family {
    let rules = vec![
        &packet_loss::RULE,
        &link_asymmetric::RULE,
        &link_slow::RULE,
        &rdma::port_limited::RULE,
        &rdma::node_slow::RULE,
        &rdma::path_slow::RULE,
        &rdma::nccl_slow::RULE,
        &mpi_wrong_transport::RULE,
        &mpi_slow::RULE,
        &scaling_poor::RULE,
        &below_baseline::RULE,
        &bench_failed::RULE,
    ];
    Family { command: "bench", rules }
}

/// From one node to another, with nothing flowing back. Rates are bytes a second, and times seconds.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Flow {
    pub from: String,
    pub to: String,
    pub bandwidth: f64,
    pub latency: f64,
    /// That of the slower end, where both are known.
    pub link_speed: Option<f64>,
    /// The share of the time in which the two ends waited for a CPU.
    pub cpu_wait: f64,
}

/// A node's end of the measured network.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct NodePort {
    pub node: String,
    pub interface: String,
    pub link_speed: Option<f64>,
}

/// The findings on speed.
pub fn judge_links(flows: &[Flow], ports: &[NodePort]) -> Vec<Finding> {
    let suspects = blame::suspects(flows);
    let mut findings = link_asymmetric::check(&suspects, ports);
    findings.extend(link_slow::check(&suspects, ports));
    findings
}

/// The same, where lost packets were counted too. They come first, and account for those nodes' slow flows.
pub fn judge_network(counts: &[packet_loss::Count], flows: &[Flow], ports: &[NodePort]) -> Vec<Finding> {
    let mut findings = packet_loss::check(counts);
    let touches = |finding: &Finding, flow: &Flow| {
        let ends = [&flow.from, &flow.to].map(|end| finding.nodes.contains(end));
        if finding.nodes.len() == 1 { ends.contains(&true) } else { ends == [true; 2] }
    };
    let slow = slow_flows(flows);
    for finding in &mut findings {
        let own = slow.iter().filter(|flow| touches(finding, flow));
        let lines =
            some_of(own.map(|flow| format!("{} to {} gets {}", flow.from, flow.to, rate(flow.bandwidth))));
        finding.symptoms.extend(lines.lines().map(str::to_owned));
    }
    let is_clean = |flow: &&Flow| !findings.iter().any(|finding| touches(finding, flow));
    let clean: Vec<_> = flows.iter().filter(is_clean).cloned().collect();
    findings.extend(judge_links(&clean, ports));
    findings
}

pub use blame::slow_flows;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Transport {
    SharedMemory,
    Tcp,
    Rdma,
    /// Between nodes, and seen by neither the kernel's TCP nor an RDMA port's counters.
    Other,
}

impl std::fmt::Display for Transport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::SharedMemory => "shared memory",
            Self::Tcp => "TCP",
            Self::Rdma => "RDMA",
            Self::Other => "other",
        })
    }
}

/// Between two ranks. `transport` and what follows it are as `from` saw them.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PingPong {
    pub from: String,
    pub to: String,
    pub latency: f64,
    pub bandwidth: f64,
    pub cpu_wait: f64,
    pub transport: Transport,
    /// The interface or the RDMA port that carried the bytes.
    pub device: Option<String>,
    pub address: Option<Ipv4Addr>,
    pub link_speed: Option<f64>,
    /// An active InfiniBand port that carried none.
    pub idle_port: Option<String>,
}

/// One run of `bench scale`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Step {
    pub ranks: u32,
    pub nodes: usize,
    /// The physical ones of those nodes.
    pub cores: u32,
    pub seconds: f64,
    pub speedup: f64,
    pub efficiency: f64,
    pub exceeds_cores: bool,
    pub first_off_node: bool,
    /// Unknown for the user's own program.
    pub cpu_wait: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    BytesPerSecond,
    Seconds,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        let (value, units) = match self {
            Self::BytesPerSecond => (value * 8.0 / 1e3, ["kbit/s", "Mbit/s", "Gbit/s"]),
            Self::Seconds => (value * 1e6, ["µs", "ms", "s"]),
        };
        let step = usize::from(value >= 999.5) + usize::from(value >= 999_500.0);
        let value = value / 1000_f64.powi(step as i32);
        format!("{value:.*} {}", usize::from(value < 99.95) + usize::from(value < 9.995), units[step])
    }
}

/// One number of any benchmark, as a baseline keeps it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    /// What was measured, and where. Figures of the same name are compared.
    pub name: String,
    pub nodes: Vec<String>,
    pub unit: Unit,
    pub value: f64,
    /// What it might have been on idle CPUs.
    #[serde(skip)]
    pub at_best: f64,
}

/// What a rate might have been, had nothing waited for a CPU. A busy CPU must not get a cable blamed.
pub fn unhindered(rate: f64, cpu_wait: f64) -> f64 {
    rate / (1.0 - cpu_wait).clamp(0.1, 1.0)
}

fn rate(bytes_per_second: f64) -> String {
    Unit::BytesPerSecond.show(bytes_per_second)
}

/// A few of the lines, and how many more there are.
fn some_of(lines: impl IntoIterator<Item = String>) -> String {
    const SHOWN: usize = 8;
    let mut lines: Vec<_> = lines.into_iter().collect();
    if lines.len() > SHOWN + 1 {
        let more = lines.len() - SHOWN;
        lines.truncate(SHOWN);
        lines.push(format!("and {more} more"));
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests;
