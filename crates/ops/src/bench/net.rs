//! `bench net`: TCP between pairs of nodes.

use std::{
    collections::{BTreeMap, HashMap},
    net::{Ipv4Addr, SocketAddrV4},
    time::Duration,
};

use checks::bench::{
    Figure, Flow, NodePort, Unit, bench_failed, judge_links, link_asymmetric, slow_flows, unhindered,
};
use model::bench::{FindPort, Listen, Measure, Port, Rate};
use serde::Serialize;
use spec::{Cluster, Network, Node};

use super::{Outcome, Request, rounds, site::Site};
use crate::{Access, Error, Selection};

/// Up to this many nodes, all pairs take no more than seven rounds.
const SMALL_CLUSTER: usize = 8;
/// This many slow pairs are measured again alone, so that a shared uplink or a hiccup blames nobody.
const MOST_RETRIES: usize = 16;
/// What one TCP stream is trusted to fill: 10 Gbit/s.
const STREAM_SPEED: f64 = 1.25e9;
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
    if cluster.nodes.iter().filter(|node| node.roles.compute).count() < 2 {
        return checks::Report::default();
    }
    let wait = Duration::from_secs(2);
    let request = Request { cluster, selection, access, wait, partition: None, user: None, setup: None };
    let time = Duration::from_millis(300);
    match net(&request, &NetOptions { network: None, time, all_pairs: Some(false), streams: None, port: 0 }) {
        Ok(outcome) => outcome.report,
        Err(error) => {
            let text = error.to_string();
            let lines: Vec<_> =
                text.lines().map(str::trim).filter(|line| !line.starts_with("next:")).collect();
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
        return Err(Error::Usage(format!(
            "there is no pair of nodes on `{}` to measure\n  next: {next}",
            network.name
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

    let mut meter = Meter { site: &site, ends: &ends, options, flows: BTreeMap::new(), failures: Vec::new() };
    let rounds = if takes_all { rounds::all_pairs(ends.len()) } else { rounds::ring(ends.len()) };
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
        pairs: meter.flows.values().cloned().collect(),
    };
    site.report.findings =
        meter.failure().into_iter().chain(judge_links(&results.pairs, &results.ports)).collect();
    let figures = results.pairs.iter().flat_map(|flow| figures(flow, &network.name)).collect();
    Ok(site.finish(&link_asymmetric::RULE, results, figures))
}

fn network<'c>(cluster: &'c Cluster, name: Option<&str>) -> Result<&'c Network, Error> {
    let Some(name) = name else { return Ok(cluster.mpi_network()) };
    cluster.networks.iter().find(|network| network.name == name).ok_or_else(|| {
        let names: Vec<_> = cluster.networks.iter().map(|network| network.name.as_str()).collect();
        Error::Usage(format!(
            "the cluster file has no network {name}\n  next: choose among {}",
            names.join(", ")
        ))
    })
}

/// A node that listens.
struct End<'a> {
    node: &'a Node,
    port: Port,
    at: SocketAddrV4,
}

fn listen<'a>(site: &mut Site<'a>, port: u16, address: impl Fn(&Node) -> Option<Ipv4Addr>) -> Vec<End<'a>> {
    let addressed: Vec<_> = site.nodes.iter().filter_map(|&node| Some((node, address(node)?))).collect();
    let finding = addressed.iter().map(|&(node, address)| (node.name.clone(), FindPort { address }));
    let mut ports: HashMap<_, _> = site.connection.ask_each(finding).into_iter().collect();
    let token = site.token;
    let call = |&(node, address): &(&Node, _)| {
        (node.name.clone(), Listen { at: SocketAddrV4::new(address, port), token })
    };
    let numbers: HashMap<_, _> = site.connection.ask_each(addressed.iter().map(call)).into_iter().collect();
    site.forget_dropped();
    let end = |(node, address): (&'a Node, _)| {
        Some(End {
            node,
            port: ports.remove(&node.name)?,
            at: SocketAddrV4::new(address, *numbers.get(&node.name)?),
        })
    };
    addressed.into_iter().filter_map(end).collect()
}

struct Meter<'a> {
    site: &'a Site<'a>,
    ends: &'a [End<'a>],
    options: &'a NetOptions,
    /// The best so far, by the places of sender and receiver in `ends`.
    flows: BTreeMap<(usize, usize), Flow>,
    failures: Vec<(usize, usize, String)>,
}

impl Meter<'_> {
    fn link_speed(&self, a: usize, b: usize) -> Option<f64> {
        Some(self.ends[a].port.speed?.min(self.ends[b].port.speed?))
    }

    fn measure(&mut self, round: &[(usize, usize)]) {
        let call = |&(a, b): &(usize, usize)| {
            let enough =
                self.link_speed(a, b).map_or(1, |speed| (speed / STREAM_SPEED).ceil().clamp(1.0, 8.0) as u8);
            let measure = Measure {
                peer: self.ends[b].at,
                token: self.site.token,
                milliseconds: self.options.time.as_millis() as u32,
                streams: self.options.streams.unwrap_or(enough),
            };
            (self.ends[a].node.name.clone(), measure)
        };
        let answers = self.site.connection.fleet.call_each(round.iter().map(call));
        for (&(a, b), (_, answer)) in round.iter().zip(answers) {
            match answer {
                Ok(measured) => {
                    self.keep_best(a, b, measured.sent, measured.latency);
                    self.keep_best(b, a, measured.received, measured.latency);
                }
                Err(fault) => self.failures.push((a, b, fault.to_string())),
            }
        }
    }

    fn keep_best(&mut self, from: usize, to: usize, rate: Rate, latency: f64) {
        let flow = Flow {
            from: self.ends[from].node.name.to_string(),
            to: self.ends[to].node.name.to_string(),
            bandwidth: rate.bytes_per_second,
            latency,
            link_speed: self.link_speed(from, to),
            cpu_wait: rate.cpu_wait,
        };
        let merit = |flow: &Flow| unhindered(flow.bandwidth, flow.cpu_wait);
        if self.flows.get(&(from, to)).is_none_or(|earlier| merit(earlier) < merit(&flow)) {
            self.flows.insert((from, to), flow);
        }
    }

    fn repeat_slow_pairs(&mut self) {
        let places: HashMap<_, _> =
            self.ends.iter().enumerate().map(|(place, end)| (end.node.name.as_str(), place)).collect();
        let flows: Vec<_> = self.flows.values().cloned().collect();
        let pair = |flow: &&Flow| {
            let (from, to) = (places[flow.from.as_str()], places[flow.to.as_str()]);
            (from.min(to), from.max(to))
        };
        let slow: std::collections::BTreeSet<_> = slow_flows(&flows).iter().map(pair).collect();
        for (a, b) in slow.into_iter().take(MOST_RETRIES) {
            let (first, second) = (&self.ends[a].node.name, &self.ends[b].node.name);
            self.site.connection.progress(&format!("measuring {first} and {second} again, alone"));
            self.measure(&[(a, b)]);
        }
    }

    fn failure(&self) -> Option<checks::Finding> {
        let name = |place: usize| &self.ends[place].node.name;
        let involved: std::collections::BTreeSet<_> =
            self.failures.iter().flat_map(|&(a, b, _)| [a, b]).collect();
        // A node that has exchanged data with another is not at fault, unless all have.
        let has_worked = |place: &usize| self.flows.range((*place, 0)..(*place + 1, 0)).next().is_some();
        let mut nodes: Vec<_> =
            involved.iter().filter(|place| !has_worked(place)).map(|&place| name(place)).collect();
        if nodes.is_empty() {
            nodes = involved.iter().map(|&place| name(place)).collect();
        }
        let lines: Vec<_> = self
            .failures
            .iter()
            .take(8)
            .map(|(a, b, why)| format!("{} to {}: {why}", name(*a), name(*b)))
            .collect();
        let what = format!("{} cannot exchange data over TCP with every node", nodeset::fold(&nodes));
        let fix = "look for a firewall; --port names a port that it lets through";
        (!lines.is_empty()).then(|| bench_failed::finding(&what, nodes, &lines.join("\n")).fix(fix))
    }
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
