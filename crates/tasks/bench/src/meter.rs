//! Sends traffic between pairs of nodes, and keeps the figures.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::{Ipv4Addr, SocketAddrV4},
};

use checks::bench::{Flow, bench_failed, packet_loss::Count, slow_flows, unhindered};
use protocol::{
    bench::{FindPort, Listen, Measure, Port, Rate},
    evidence::{CrossExamine, Peer},
};
use spec::Node;

use super::{NetOptions, site::Site};

/// This many slow pairs are measured again alone, so that a shared uplink or a hiccup blames nobody.
pub const MOST_RETRIES: usize = 16;
/// What one TCP stream is trusted to fill: 10 Gbit/s.
const STREAM_SPEED: f64 = 1.25e9;

/// A node that listens.
pub struct End<'a> {
    pub node: &'a Node,
    pub port: Port,
    at: SocketAddrV4,
}

pub fn listen<'a>(
    site: &mut Site<'a>,
    port: u16,
    address: impl Fn(&Node) -> Option<Ipv4Addr>,
) -> Vec<End<'a>> {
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

pub struct Meter<'a> {
    site: &'a Site<'a>,
    ends: &'a [End<'a>],
    options: &'a NetOptions,
    /// The best so far, by the places of sender and receiver in `ends`.
    flows: BTreeMap<(usize, usize), Flow>,
    failures: Vec<(usize, usize, String)>,
}

impl<'a> Meter<'a> {
    pub fn new(site: &'a Site<'a>, ends: &'a [End<'a>], options: &'a NetOptions) -> Self {
        Self { site, ends, options, flows: BTreeMap::new(), failures: Vec::new() }
    }

    pub fn flows(&self) -> Vec<Flow> {
        self.flows.values().cloned().collect()
    }

    fn link_speed(&self, a: usize, b: usize) -> Option<f64> {
        Some(self.ends[a].port.speed?.min(self.ends[b].port.speed?))
    }

    /// It comes before our own traffic, which would fill the links.
    pub fn count_losses(&self, pairs: &[(usize, usize)]) -> Vec<Count<'a>> {
        let mut peers: BTreeMap<usize, Vec<Peer>> = BTreeMap::new();
        for (from, to) in pairs.iter().flat_map(|&(a, b)| [(a, b), (b, a)]) {
            let End { node, at, .. } = &self.ends[to];
            peers
                .entry(from)
                .or_default()
                .push(Peer { loss_ports: vec![*at], ..Peer::named(node.name.clone()) });
        }
        let name = |place: usize| &self.ends[place].node.name;
        let calls = peers.iter().map(|(&from, peers)| {
            (name(from).clone(), CrossExamine { peers: peers.clone(), tokens: Vec::new() })
        });
        let names: HashMap<_, _> =
            self.ends.iter().map(|end| (end.at.ip(), end.node.name.as_str())).collect();
        let mut counts = Vec::new();
        for (&from, (_, answer)) in peers.keys().zip(self.site.connection.fleet.call_each(calls)) {
            for loss in answer.into_iter().flat_map(|cross| cross.peers).flat_map(|peer| peer.losses) {
                counts.extend(names.get(&loss.address).map(|to| Count {
                    from: name(from).as_str(),
                    to,
                    loss,
                }));
            }
        }
        counts
    }

    pub fn measure(&mut self, round: &[(usize, usize)]) {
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

    pub fn repeat_slow_pairs(&mut self) {
        let places: HashMap<_, _> =
            self.ends.iter().enumerate().map(|(place, end)| (end.node.name.as_str(), place)).collect();
        let flows = self.flows();
        let pair = |flow: &&Flow| {
            let (from, to) = (places[flow.from.as_str()], places[flow.to.as_str()]);
            (from.min(to), from.max(to))
        };
        let slow: BTreeSet<_> = slow_flows(&flows).iter().map(pair).collect();
        for (a, b) in slow.into_iter().take(MOST_RETRIES) {
            let (first, second) = (&self.ends[a].node.name, &self.ends[b].node.name);
            self.site.connection.progress(&format!("measuring {first} and {second} again, alone"));
            self.measure(&[(a, b)]);
        }
    }

    /// A pair's failure becomes a symptom where one of `causes` is on either node.
    pub fn failure(&mut self, causes: &mut [checks::Finding]) -> Option<checks::Finding> {
        let name = |place: usize| &self.ends[place].node.name;
        self.failures.retain(|(a, b, why)| {
            let is_on = |node: &String| [name(*a), name(*b)].iter().any(|end| end.as_str() == node);
            let cause = causes.iter_mut().find(|cause| cause.nodes.iter().any(is_on));
            cause.map(|cause| cause.symptoms.push(format!("{} to {}: {why}", name(*a), name(*b)))).is_none()
        });
        let involved: BTreeSet<_> = self.failures.iter().flat_map(|&(a, b, _)| [a, b]).collect();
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
