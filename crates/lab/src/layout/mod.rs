//! Which machines a lab has, and how they are wired.

mod addresses;
mod machine;
#[cfg(test)]
mod tests;
mod vm;

use std::net::Ipv4Addr;

use addresses::Addresses;
pub use addresses::{Outside, Segment};
pub use machine::{Login, MachineConfig, Port, Start};
use serde::{Deserialize, Serialize};
use spec::Cluster;
pub use vm::{Accelerator, Vm, VolumeGroup};

use crate::error::Error;

/// The most nodes that one lab boots.
pub const MAX_NODES: usize = 64;
const MAX_NETWORKS: usize = 16;
/// No network of a cluster file can have this name.
const OUTSIDE: &str = "(outside)";

/// What all nodes of a lab are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    #[default]
    Containers,
    Vms,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Layout {
    pub kind: Kind,
    /// The name of each bridge's network. Only ever grows, because an index names a bridge.
    pub bridges: Vec<String>,
    pub segments: Vec<Segment>,
    /// The file's name servers that lie in none of its subnets.
    pub far_name_servers: Vec<Ipv4Addr>,
    /// The file's nodes, then those that left it: taking a node out of a cluster does not unplug it.
    pub nodes: Vec<Node>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    /// Stands for the node where a name is too long: in link names, MAC addresses and cgroups.
    pub number: u16,
    /// As the file has it, on the main network.
    pub address: Ipv4Addr,
    pub other_addresses: Vec<Ipv4Addr>,
    /// Where the lab's file says that the node is first reached, if not at `address`.
    pub ssh_host: Option<Ipv4Addr>,
    pub machine: MachineConfig,
}

/// Says whether something other than the lab has set up a node's network since it was installed.
pub type IsTakenOver<'a> = &'a dyn Fn(&Node) -> bool;

impl Layout {
    pub fn empty(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }

    /// The layout for `cluster`, as close to this one as the file allows.
    pub fn updated(&self, cluster: &Cluster, is_taken_over: IsTakenOver) -> Result<Self, Error> {
        check_limit("nodes", cluster.nodes.len(), MAX_NODES)?;
        let mut bridges = self.bridges.clone();
        let addresses = Addresses::assign(cluster, self, &mut bridges)?;
        check_limit("networks", bridges.iter().filter(|name| *name != OUTSIDE).count(), MAX_NETWORKS)?;

        let login = Login::choose(cluster, self);
        let mut last_number = self.nodes.iter().map(|node| node.number).max().unwrap_or(0);
        let mut nodes = Vec::new();
        for (index, node) in cluster.nodes.iter().enumerate() {
            let before = self.node(node.name.as_str());
            let draft = machine::Draft {
                kind: self.kind,
                cluster,
                index,
                addresses: &addresses,
                before,
                is_taken_over,
            };
            last_number = last_number.saturating_add(before.is_none().into());
            nodes.push(Node {
                name: node.name.as_str().into(),
                number: before.map_or(last_number, |old| old.number),
                address: node.address,
                other_addresses: node.other_addresses.iter().map(|(_, address)| *address).collect(),
                ssh_host: addresses.ssh_host(index),
                machine: draft.machine(login.clone())?,
            });
        }

        for old in &self.nodes {
            if !nodes.iter().any(|node| node.name == old.name || node.shares_an_address_with(old)) {
                nodes.push(old.clone());
            }
        }
        check_limit("nodes, counting those that left the file,", nodes.len(), MAX_NODES)?;
        let far_name_servers = addresses.far_name_servers(cluster);
        Ok(Self {
            kind: self.kind,
            bridges,
            segments: addresses.into_segments(self),
            far_name_servers,
            nodes,
        })
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.name == name)
    }
}

impl Node {
    /// Every address at which the node may be found, before `apply` or after.
    pub fn addresses(&self) -> impl Iterator<Item = Ipv4Addr> {
        let uplink = self.machine.uplink().map(|(_, outside)| outside.gateway().addr());
        let others = self.other_addresses.iter().copied();
        [self.address].into_iter().chain(others).chain(self.ssh_host.or(uplink))
    }

    fn shares_an_address_with(&self, other: &Self) -> bool {
        self.addresses().any(|address| other.addresses().any(|theirs| theirs == address))
    }
}

fn check_limit(what: &str, count: usize, limit: usize) -> Result<(), Error> {
    if count <= limit {
        return Ok(());
    }
    Err(Error::input(
        format!("this lab would have {count} {what} and a lab has at most {limit}"),
        "practise on a smaller copy of the cluster file",
    ))
}
