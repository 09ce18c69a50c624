//! `bench net`: TCP between pairs of nodes.

use std::time::Duration;

use checks::bench::{
    Figure, Flow, NodePort, Unit, bench_failed, judge_network, link_asymmetric, packet_loss, unhindered,
};
use connection::{Access, Error, Selection};
use protocol::Problem;
use serde::Serialize;
use spec::{Cluster, Network, Node};

use super::{
    Outcome, Request,
    meter::{End, MOST_RETRIES, Meter, listen},
    rounds,
    site::Site,
};

/// Up to this many nodes, all pairs take no more than seven rounds.
const SMALL_CLUSTER: usize = 8;
/// Waking a sleeping core can take this long, whatever the network.
const LATENCY_SLACK: f64 = 100e-6;

#[derive(Debug, Clone)]
pub struct NetOptions {
    /// The one for MPI, unless named.
    pub network: Option<String>,
    /// For each direction of each pair.
    pub time: Duration,
    /// `None` samples a large cluster, and takes all pairs of a small one.
    pub all_pairs: Option<bool>,
    pub streams: Option<u8>,
    /// 0 takes any that is free.
    pub port: u16,
}

#[derive(Debug, Clone, Serialize)]
pub struct NetResults {
    pub network: String,
    pub sampled: bool,
    pub ports: Vec<NodePort>,
    /// Each direction on its own.
    pub pairs: Vec<Flow>,
}

/// A short sample, for `check --deep`. What cannot be measured is skipped.
pub fn quick_net(cluster: &Cluster, selection: &Selection, access: &Access) -> checks::Report {
    if selection.nodes(cluster).filter(|node| node.roles.compute).count() < 2 {
        let skipped =
            vec![link_asymmetric::RULE.skipped("there is no pair of healthy compute nodes to measure")];
        return checks::Report { findings: Vec::new(), skipped };
    }
    let wait = Duration::from_secs(2);
    let request = Request { cluster, selection, access, wait, partition: None, user: None, setup: None };
    let time = Duration::from_millis(300);
    match net(&request, &NetOptions { network: None, time, all_pairs: Some(false), streams: None, port: 0 }) {
        Ok(Outcome { mut report, .. }) => {
            // A firewall that lets only Slurm's and MPI's ports through is no fault.
            let blocked = report.findings.extract_if(.., |finding| finding.rule == bench_failed::RULE.id);
            report.skipped.extend(blocked.map(|finding| link_asymmetric::RULE.skipped(finding.message)));
            report
        }
        Err(error) => {
            let text = match error {
                Error::Nodes { failures, .. } => {
                    format!("{} failed", nodeset::fold(failures.iter().map(|failed| &failed.node)))
                }
                Error::Usage(problem) | Error::Failed(problem) => problem.cause,
            };
            let lines: Vec<_> = text.lines().map(str::trim).collect();
            checks::Report {
                findings: Vec::new(),
                skipped: vec![link_asymmetric::RULE.skipped(lines.join("; "))],
            }
        }
    }
}

pub fn net(request: &Request, options: &NetOptions) -> Result<Outcome<NetResults>, Error> {
    let network = network(request.cluster, options.network.as_deref())?;
    let address = |node: &Node| {
        request.cluster.ports(node).find(|port| port.network.name == network.name).map(|port| port.address)
    };
    // A head node's link carries everyone's files, so it is measured only when it is named.
    let is_meant =
        |node: &&Node| (node.roles.compute || !request.selection.is_all()) && address(node).is_some();
    let nodes: Vec<_> = request.selection.nodes(request.cluster).filter(is_meant).collect();
    if nodes.len() < 2 {
        let next = "name two or more with -w; a node that runs no jobs counts only when it is named";
        return Err(Error::Usage(Problem::new(
            format!("there is no pair of nodes on `{}` to measure", network.name),
            next,
        )));
    }
    let mut site = Site::open(request, nodes)?;
    let offer = site.find_idle(true)?;
    site.need(2)?;
    let takes_all = options.all_pairs.unwrap_or(site.nodes.len() <= SMALL_CLUSTER);
    if let Some(offer) = offer {
        let rounds =
            if takes_all { site.nodes.len() } else { 3 } * site.nodes.len().div_ceil(request.access.fanout);
        let seconds = (rounds + 2 * MOST_RETRIES) as u64 * (2 * options.time.as_secs() + 4);
        site.allocate(&offer, &site.users(), u32::try_from(seconds / 60 + 2).unwrap_or(u32::MAX))?;
    }
    let ends = listen(&mut site, options.port, address);
    site.need(2)?;

    let mut meter = Meter::new(&site, &ends, options);
    let rounds = if takes_all { rounds::all_pairs(ends.len()) } else { rounds::ring(ends.len()) };
    site.connection.progress("counting lost packets");
    let neighbours = if ends.len() <= SMALL_CLUSTER { rounds::all_pairs } else { rounds::ring };
    let counts = meter.count_losses(&neighbours(ends.len()).concat());
    for (number, round) in rounds.iter().enumerate() {
        site.connection.progress(&format!("measuring the network, round {} of {}", number + 1, rounds.len()));
        meter.measure(round);
    }
    meter.repeat_slow_pairs();

    let port = |end: &End| NodePort {
        node: end.node.name.to_string(),
        interface: end.port.interface.clone(),
        link_speed: end.port.speed,
    };
    let results = NetResults {
        network: network.name.clone(),
        sampled: !takes_all && ends.len() > 3,
        ports: ends.iter().map(port).collect(),
        pairs: meter.flows(),
    };
    let mut findings = judge_network(&counts, &results.pairs, &results.ports);
    let losses = findings.iter().take_while(|finding| finding.rule == packet_loss::RULE.id).count();
    let failure = meter.failure(&mut findings[..losses]);
    findings.splice(losses..losses, failure);
    site.report.findings = findings;
    let figures = results.pairs.iter().flat_map(|flow| figures(flow, &network.name)).collect();
    Ok(site.finish(&link_asymmetric::RULE, results, figures))
}

pub(super) fn network<'c>(cluster: &'c Cluster, name: Option<&str>) -> Result<&'c Network, Error> {
    let Some(name) = name else { return Ok(cluster.mpi_network()) };
    cluster.networks.iter().find(|network| network.name == name).ok_or_else(|| {
        let names: Vec<_> = cluster.networks.iter().map(|network| network.name.as_str()).collect();
        Error::Usage(Problem::new(
            format!("the cluster file has no network {name}"),
            format!("choose among {}", names.join(", ")),
        ))
    })
}

fn figures(flow: &Flow, network: &str) -> Vec<Figure> {
    let Flow { from, to, bandwidth, latency, cpu_wait, .. } = flow.clone();
    let figure = |name, unit, value, at_best| Figure {
        name,
        nodes: vec![from.clone(), to.clone()],
        unit,
        value,
        at_best,
    };
    let name = format!("bandwidth from {from} to {to} on {network}");
    let mut figures = vec![figure(name, Unit::BytesPerSecond, bandwidth, unhindered(bandwidth, cpu_wait))];
    if from < to {
        let name = format!("latency between {from} and {to} on {network}");
        figures.push(figure(name, Unit::Seconds, latency, (latency - LATENCY_SLACK).max(0.0)));
    }
    figures
}
