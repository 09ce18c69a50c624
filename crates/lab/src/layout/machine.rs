//! A node as it is built and installed. Changing any of this takes a restart.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use spec::Cluster;

use super::{Addresses, IsTakenOver, Kind, Layout, Node, Outside, Vm};
use crate::error::Error;

const FIRST_LOGIN_UID: u32 = 1000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MachineConfig {
    pub ports: Vec<Port>,
    /// Mount points of the shares that the lab supplies.
    pub shares: Vec<String>,
    pub login: Login,
    pub gpus: u8,
    /// Set where packages come only through the gateway node.
    pub behind_nat: Option<Outside>,
    /// `None` for a container.
    pub vm: Option<Vm>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Port {
    /// Index in `Layout::bridges`.
    pub bridge: usize,
    pub interface: String,
    pub start: Start,
}

/// How the installer leaves an interface.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Start {
    Down,
    At {
        address: Ipv4Net,
        /// Set where the admin's address is not in the subnet, and needs a route.
        far_admin: Option<Ipv4Addr>,
    },
    Uplink(Outside),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Login {
    pub name: String,
    pub uid: u32,
}

impl MachineConfig {
    pub fn uplink(&self) -> Option<(&Port, Outside)> {
        self.ports.iter().find_map(|port| match port.start {
            Start::Uplink(outside) => Some((port, outside)),
            _ => None,
        })
    }
}

impl Login {
    pub(super) fn choose(cluster: &Cluster, before: &Layout) -> Self {
        let name = cluster.ssh.user.as_deref().unwrap_or("admin");
        let earlier = || before.nodes.iter().map(|node| &node.machine.login);
        if let Some(login) = earlier().find(|login| login.name == name) {
            return login.clone();
        }
        let declared = cluster.users.iter().find(|user| user.name == name).and_then(|user| user.uid);
        let taken = |uid: u32| {
            cluster.users.iter().any(|user| user.uid == Some(uid)) || earlier().any(|login| login.uid == uid)
        };
        let uid = declared.or_else(|| (FIRST_LOGIN_UID..).find(|uid| !taken(*uid)));
        Self { name: name.into(), uid: uid.unwrap_or(FIRST_LOGIN_UID) }
    }
}

/// What one node's machine follows from.
pub(super) struct Draft<'a> {
    pub kind: Kind,
    pub cluster: &'a Cluster,
    /// In `Cluster::nodes`.
    pub index: usize,
    pub addresses: &'a Addresses<'a>,
    pub before: Option<&'a Node>,
    pub is_taken_over: IsTakenOver<'a>,
}

impl Draft<'_> {
    pub fn machine(&self, login: Login) -> Result<MachineConfig, Error> {
        let (cluster, node) = (self.cluster, self.node());
        let mut ports: Vec<Port> = cluster.ports(node).map(|port| self.port(port)).collect();
        let mut behind_nat = None;
        if let Some(uplink) = &self.addresses.uplink {
            let gets_route = |port: spec::Port| port.network == uplink.inside && port.interface.is_some();
            if self.is_gateway() {
                let (interface, start) = (uplink.nat.uplink.clone(), Start::Uplink(uplink.outside));
                ports.push(Port { bridge: uplink.bridge, interface, start });
            } else if cluster.ports(node).any(gets_route) {
                behind_nat = Some(uplink.outside);
            }
        }
        ports.sort_by_key(|port| port.bridge);
        name_ports(node.name.as_str(), &mut ports)?;

        let supplied = cluster.shares.iter().filter(|share| share.export.is_none());
        let mut shares: Vec<String> = supplied.map(|share| share.path.clone()).collect();
        shares.sort();
        let gpus: u64 = node.gpus.iter().flat_map(|all| all.iter()).map(|group| u64::from(group.count)).sum();
        let earlier = self.before.and_then(|old| old.machine.vm.as_ref());
        let vm = (self.kind == Kind::Vms)
            .then(|| Vm::choose(cluster, self.index, self.soft_roce(&ports), earlier));
        Ok(MachineConfig { ports, shares, login, gpus: gpus.try_into().unwrap_or(u8::MAX), behind_nat, vm })
    }

    fn soft_roce(&self, ports: &[Port]) -> Vec<String> {
        let on_roce = self.cluster.ports(self.node()).filter(|port| port.network.kind.is_rdma());
        let bridges: Vec<_> =
            on_roce.map(|port| self.addresses.segment(self.cluster, port.network).bridge).collect();
        ports
            .iter()
            .filter(|port| bridges.contains(&port.bridge))
            .map(|port| port.interface.clone())
            .collect()
    }

    fn node(&self) -> &spec::Node {
        &self.cluster.nodes[self.index]
    }

    fn is_gateway(&self) -> bool {
        self.addresses.uplink.as_ref().is_some_and(|uplink| uplink.nat.node == self.index)
    }

    fn port(&self, port: spec::Port) -> Port {
        let segment = self.addresses.segment(self.cluster, port.network);
        let at = |address: Ipv4Addr| Start::At {
            address: Ipv4Net::new(address, segment.subnet.prefix_len()).unwrap_or(address.into()),
            far_admin: Some(segment.admin).filter(|admin| !segment.subnet.contains(admin)),
        };
        let mut start = match self.addresses.ssh_host(self.index) {
            _ if port.interface.is_none() => at(port.address),
            _ if port.network != self.cluster.main_network() => Start::Down,
            Some(_) if self.is_gateway() => Start::Down,
            ssh_host => at(ssh_host.unwrap_or(port.address)),
        };
        let mut interface = port.interface.unwrap_or_default();
        if let Some(node) = self.before
            && let Some(old) = node.machine.ports.iter().find(|old| old.bridge == segment.bridge)
        {
            if interface.is_empty() {
                interface = &old.interface;
            } else if interface == old.interface && start != old.start && (self.is_taken_over)(node) {
                // From then on, moving the node is the job of `apply`.
                start = old.start;
            }
        }
        Port { bridge: segment.bridge, interface: interface.into(), start }
    }
}

/// Checks the names that ports have, and names the others.
fn name_ports(node: &str, ports: &mut [Port]) -> Result<(), Error> {
    for index in 0..ports.len() {
        let users = |name: &str| ports.iter().filter(|port| port.interface == name).count();
        let interface = &ports[index].interface;
        if interface.is_empty() {
            let free = (1..).map(|number| format!("eno{number}")).find(|name| users(name) == 0);
            ports[index].interface = free.unwrap_or_default();
        } else if users(interface) > 1 {
            return Err(Error::input(
                format!("{node} has two networks on the interface {interface}"),
                "give each network an interface of its own",
            ));
        } else if !can_be_created(interface) {
            return Err(Error::input(
                format!("the interface {interface:?} of {node} is not a name that the lab can create"),
                "use a letter, then up to 14 letters, digits, dots, dashes or underscores",
            ));
        }
    }
    Ok(())
}

fn can_be_created(interface: &str) -> bool {
    interface.len() <= 15
        && interface != "lo"
        && interface.starts_with(|c: char| c.is_ascii_alphabetic())
        && interface.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}
