//! The addresses that the lab needs beside those of the file: its own, the outside's and temporary ones.

use std::{collections::HashSet, net::Ipv4Addr};

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use spec::{Cluster, Network};

use super::{Layout, OUTSIDE};
use crate::error::Error;

/// Ranges that are set aside for examples and tests.
const OUTSIDES: [[u8; 4]; 4] = [[198, 51, 100, 0], [203, 0, 113, 0], [192, 0, 2, 0], [198, 18, 0, 0]];

/// A subnet on a bridge, and what the switch is in it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    /// Index in `Layout::bridges`.
    pub bridge: usize,
    pub subnet: Ipv4Net,
    /// Where the admin's connections come from. Link-local if the subnet is full.
    pub admin: Ipv4Addr,
    /// The router and name servers that the file takes for granted.
    pub stand_ins: Vec<Ipv4Addr>,
}

/// The /24 on the far side of a gateway node.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Outside(Ipv4Net);

impl Outside {
    pub fn router(self) -> Ipv4Net {
        self.host(1)
    }

    pub fn gateway(self) -> Ipv4Net {
        self.host(2)
    }

    fn host(self, last: u8) -> Ipv4Net {
        let [a, b, c, _] = self.0.addr().octets();
        Ipv4Net::new_assert([a, b, c, last].into(), 24)
    }

    fn choose(cluster: &Cluster) -> Result<Self, Error> {
        let is_unused = |net: &Ipv4Net| !cluster.networks.iter().any(|used| overlap(used.subnet, *net));
        let found = OUTSIDES.into_iter().map(|net| Ipv4Net::new_assert(net.into(), 24)).find(is_unused);
        found.map(Self).ok_or_else(|| {
            Error::input(
                "the file's subnets leave the lab no room for the gateway's uplink",
                "keep 198.51.100.0/24 out of them",
            )
        })
    }
}

/// The gateway node's way out.
pub(super) struct Uplink<'a> {
    pub nat: &'a spec::Nat,
    pub inside: &'a Network,
    pub bridge: usize,
    pub outside: Outside,
}

pub(super) struct Addresses<'a> {
    /// One for each network of the file, in its order, then the outside's.
    segments: Vec<Segment>,
    pub uplink: Option<Uplink<'a>>,
    /// By index in `Cluster::nodes`.
    ssh_hosts: Vec<Option<Ipv4Addr>>,
}

impl<'a> Addresses<'a> {
    /// Keeps every address of `before` that is still free.
    pub fn assign(cluster: &'a Cluster, before: &Layout, bridges: &mut Vec<String>) -> Result<Self, Error> {
        let mut bridge_of = |name: &str| {
            bridges.iter().position(|known| known == name).unwrap_or_else(|| {
                bridges.push(name.into());
                bridges.len() - 1
            })
        };
        let mut pool = Pool::new(cluster, before);
        let mut segments = Vec::new();
        for network in &cluster.networks {
            let (bridge, subnet) = (bridge_of(&network.name), network.subnet);
            let mut stand_ins: Vec<_> = name_servers(cluster).filter(|dns| subnet.contains(dns)).collect();
            stand_ins.extend(network.gateway.iter().map(|gateway| gateway.address));
            stand_ins.retain(|address| pool.take(*address, network));
            let earlier = before.segments.iter().find(|old| old.subnet == subnet).map(|old| old.admin);
            let admin = (earlier.filter(|admin| !is_leased(*admin, network) && pool.take(*admin, network)))
                .or_else(|| pool.take_highest(network))
                .unwrap_or(Ipv4Addr::new(169, 254, 254, (bridge as u8).wrapping_add(1)));
            segments.push(Segment { bridge, subnet, admin, stand_ins });
        }

        let mut uplink = None;
        let nat_of = |network: &'a Network| Some((network, network.nat()?));
        if let Some((inside, nat)) = cluster.networks.iter().find_map(nat_of) {
            let (bridge, outside) = (bridge_of(OUTSIDE), Outside::choose(cluster)?);
            let admin = outside.host(254).addr();
            segments.push(Segment { bridge, subnet: outside.0, admin, stand_ins: Vec::new() });
            uplink = Some(Uplink { nat, inside, bridge, outside });
        }

        let ssh_host = |(index, node): (usize, &spec::Node)| {
            let written = node.ssh_host.as_ref()?.parse::<Ipv4Addr>().ok();
            if written == Some(node.address) {
                return None;
            }
            if let Some(uplink) = uplink.as_ref().filter(|uplink| uplink.nat.node == index) {
                return Some(uplink.outside.gateway().addr());
            }
            // Nothing would ever move a node whose interface is not managed.
            cluster.ports(node).next()?.interface?;
            let main = cluster.main_network();
            let earlier = before.node(node.name.as_str()).and_then(|old| old.ssh_host);
            (written.into_iter().chain(earlier).find(|address| pool.take(*address, main)))
                .or_else(|| pool.take_highest(main))
        };
        let ssh_hosts = cluster.nodes.iter().enumerate().map(ssh_host).collect();
        Ok(Self { segments, uplink, ssh_hosts })
    }

    pub fn ssh_host(&self, node: usize) -> Option<Ipv4Addr> {
        self.ssh_hosts[node]
    }

    pub fn segment(&self, cluster: &Cluster, network: &Network) -> &Segment {
        &self.segments[cluster.networks.iter().position(|other| other.name == network.name).unwrap_or(0)]
    }

    pub fn far_name_servers(&self, cluster: &Cluster) -> Vec<Ipv4Addr> {
        let is_near = |dns: &Ipv4Addr| self.segments.iter().any(|segment| segment.subnet.contains(dns));
        name_servers(cluster).filter(|dns| !is_near(dns) && !dns.is_loopback()).collect()
    }

    /// A subnet that left the file stays within reach, because nodes may still be in it.
    pub fn into_segments(mut self, before: &Layout) -> Vec<Segment> {
        for old in &before.segments {
            if !self.segments.iter().any(|segment| overlap(segment.subnet, old.subnet)) {
                self.segments.push(old.clone());
            }
        }
        self.segments
    }
}

struct Pool {
    taken: HashSet<Ipv4Addr>,
    /// Where a node may be at this moment. These can be asked for, but are never offered.
    avoided: HashSet<Ipv4Addr>,
}

impl Pool {
    fn new(cluster: &Cluster, before: &Layout) -> Self {
        let ssh_hosts = cluster.nodes.iter().filter_map(|node| node.ssh_host.as_ref()?.parse().ok());
        Self {
            taken: cluster
                .nodes
                .iter()
                .flat_map(|node| cluster.ports(node))
                .map(|port| port.address)
                .collect(),
            avoided: before.nodes.iter().flat_map(|node| node.addresses()).chain(ssh_hosts).collect(),
        }
    }

    fn take(&mut self, address: Ipv4Addr, network: &Network) -> bool {
        let (first, last) = (network.subnet.hosts().next(), network.subnet.hosts().next_back());
        (first..=last).contains(&Some(address)) && self.taken.insert(address)
    }

    fn take_highest(&mut self, network: &Network) -> Option<Ipv4Addr> {
        let is_free = |address: &Ipv4Addr| {
            !is_leased(*address, network) && !self.taken.contains(address) && !self.avoided.contains(address)
        };
        let address = network.subnet.hosts().rev().find(is_free)?;
        self.taken.insert(address);
        Some(address)
    }
}

fn is_leased(address: Ipv4Addr, network: &Network) -> bool {
    network.dhcp.is_some_and(|range| (range.first..=range.last).contains(&address))
}

fn name_servers(cluster: &Cluster) -> impl Iterator<Item = Ipv4Addr> {
    cluster.networks.iter().flat_map(|network| network.dns.iter().copied())
}

fn overlap(one: Ipv4Net, other: Ipv4Net) -> bool {
    one.contains(&other) || other.contains(&one)
}
