//! The tables of `bench rdma`.

use bench::RdmaResults;
use checks::bench::rdma::{Memory, NcclRun, RdmaFlow, RdmaPort};
use text::table;

use super::tables::{against, rate, time, worst};

fn or_dash(value: Option<String>) -> String {
    value.unwrap_or_else(|| "-".to_owned())
}

fn port_row(port: &RdmaPort) -> [String; 6] {
    let link =
        if port.link_speed.is_some() { port.link.clone() } else { format!("{}, in software", port.link) };
    let allowed = or_dash(port.ceiling(Memory::Host).map(rate));
    [port.node.clone(), port.rail.to_string(), port.name(), link, or_dash(port.pcie.clone()), allowed]
}

fn flow_row(flow: &RdmaFlow) -> [String; 8] {
    let [expected, share] = against(flow.expected_bandwidth, flow.bandwidth);
    let test = format!("{}{}", flow.verb, if flow.memory == Memory::Gpu { ", GPU" } else { "" });
    let latency = or_dash(flow.latency.map(time));
    [
        test,
        flow.from.clone(),
        flow.to.clone(),
        flow.rail.to_string(),
        rate(flow.bandwidth),
        expected,
        share,
        latency,
    ]
}

fn nccl_row(run: &NcclRun) -> [String; 5] {
    let [expected, share] = against(run.expected_bandwidth, run.bus_bandwidth);
    [nodeset::fold(&run.nodes), run.gpus.to_string(), rate(run.bus_bandwidth), expected, share]
}

pub fn tables(results: &RdmaResults) -> String {
    let which =
        if results.sampled { "Each node with its neighbours; --all-pairs takes all" } else { "All pairs" };
    let (ports, ports_cut) = worst(&results.ports, |port| port.ceiling(Memory::Host).unwrap_or(0.0));
    let ports = table(["NODE", "RAIL", "PORT", "LINK", "SLOT", "ALLOWS"], ports.into_iter().map(port_row));
    let mut text = format!("{which}.\n\n{ports}{ports_cut}");
    if !results.pairs.is_empty() {
        let (flows, cut) =
            worst(&results.pairs, |flow| flow.bandwidth / flow.expected_bandwidth.unwrap_or(1.0));
        let header = ["TEST", "FROM", "TO", "RAIL", "BANDWIDTH", "EXPECTED", "OF THAT", "LATENCY"];
        text += &format!("\n{}{cut}", table(header, flows.into_iter().map(flow_row)));
    }
    if !results.nccl.is_empty() {
        let header = ["NCCL ALL-REDUCE", "GPUS", "BUS BANDWIDTH", "ONE PORT", "OF THAT"];
        text += &format!("\n{}", table(header, results.nccl.iter().map(nccl_row)));
    }
    text
}
