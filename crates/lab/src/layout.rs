//! Which machines a lab has, and how they are wired.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use spec::Cluster;

use crate::{cluster_file::InterfaceNames, error::Error};

/// The most nodes that one lab boots.
pub const MAX_NODES: usize = 64;
const MAX_NETWORKS: usize = 16;
const FIRST_LOGIN_UID: u32 = 1000;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Layout {
    /// Only ever grows, because an index names a bridge.
    pub networks: Vec<Network>,
    /// The file's nodes, then those that left it: taking a node out of a cluster does not unplug it.
    pub nodes: Vec<Node>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Network {
    name: String,
    interface: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    /// Stands for the node where a name is too long: in link names, MAC addresses and cgroups.
    pub number: u16,
    pub ssh_address: Ipv4Addr,
    pub ports: Vec<Port>,
    /// Mount points.
    pub shares: Vec<String>,
    pub login: Login,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Port {
    /// Index in `Layout::networks`.
    pub network: usize,
    pub interface: String,
    pub address: Ipv4Net,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Login {
    pub name: String,
    pub uid: u32,
}

impl Layout {
    /// The layout for `cluster`, as close to this one as the file allows.
    pub fn updated(&self, cluster: &Cluster, names: &InterfaceNames) -> Result<Self, Error> {
        check_limit("nodes", cluster.nodes.len(), MAX_NODES)?;
        let mut next = Self { networks: self.networks.clone(), nodes: Vec::new() };
        let bridges: Vec<usize> =
            cluster.networks.iter().map(|network| next.add_network(&network.name, names)).collect();
        check_limit("networks", next.networks.len(), MAX_NETWORKS)?;

        let main = cluster.networks.iter().position(|network| network == cluster.main_network()).unwrap_or(0);
        let login = self.login(cluster);
        let mut shares: Vec<String> = cluster.shares.iter().map(|share| share.path.clone()).collect();
        shares.sort();
        let mut last_number = self.nodes.iter().map(|node| node.number).max().unwrap_or(0);

        for node in &cluster.nodes {
            let name = node.name.as_str();
            let before = self.nodes.iter().find(|old| old.name == name);
            let mut addresses = node.other_addresses.clone();
            addresses.push((main, node.address));
            addresses.sort_by_key(|(index, _)| bridges[*index]);
            let mut ports = Vec::new();
            for (index, address) in addresses {
                let (network, bridge) = (&cluster.networks[index], bridges[index]);
                // The lab's own copy of the file may lack the names, so those from before still count.
                let old_port = before.and_then(|old| old.ports.iter().find(|port| port.network == bridge));
                let interface = (names.of_node(name, &network.name))
                    .or(names.of_network(&network.name))
                    .or(old_port.map(|port| port.interface.as_str()))
                    .or(next.networks[bridge].interface.as_deref());
                ports.push(Port {
                    network: bridge,
                    interface: interface.unwrap_or_default().into(),
                    address: Ipv4Net::new(address, network.subnet.prefix_len()).unwrap_or(address.into()),
                });
            }
            name_remaining_ports(name, &mut ports)?;
            last_number = last_number.saturating_add(before.is_none().into());
            next.nodes.push(Node {
                name: name.into(),
                number: before.map_or(last_number, |old| old.number),
                ssh_address: node.address,
                ports,
                shares: shares.clone(),
                login: login.clone(),
            });
        }

        for old in &self.nodes {
            if !next.nodes.iter().any(|node| node.name == old.name || node.shares_an_address_with(old)) {
                next.nodes.push(old.clone());
            }
        }
        check_limit("nodes, counting those that left the file,", next.nodes.len(), MAX_NODES)?;
        Ok(next)
    }

    fn add_network(&mut self, name: &str, names: &InterfaceNames) -> usize {
        let index = self.networks.iter().position(|network| network.name == name).unwrap_or_else(|| {
            self.networks.push(Network { name: name.into(), interface: None });
            self.networks.len() - 1
        });
        if let Some(interface) = names.of_network(name) {
            self.networks[index].interface = Some(interface.into());
        }
        index
    }

    fn login(&self, cluster: &Cluster) -> Login {
        let name = cluster.ssh.user.as_deref().unwrap_or("admin");
        let earlier = || self.nodes.iter().map(|node| &node.login);
        if let Some(login) = earlier().find(|login| login.name == name) {
            return login.clone();
        }
        let declared = cluster.users.iter().find(|user| user.name == name).and_then(|user| user.uid);
        let taken = |uid: u32| {
            cluster.users.iter().any(|user| user.uid == Some(uid)) || earlier().any(|login| login.uid == uid)
        };
        let uid = declared.or_else(|| (FIRST_LOGIN_UID..).find(|uid| !taken(*uid)));
        Login { name: name.into(), uid: uid.unwrap_or(FIRST_LOGIN_UID) }
    }
}

impl Node {
    pub fn addresses(&self) -> impl Iterator<Item = Ipv4Addr> {
        self.ports.iter().map(|port| port.address.addr())
    }

    fn shares_an_address_with(&self, other: &Self) -> bool {
        self.addresses().any(|address| other.addresses().any(|theirs| theirs == address))
    }
}

fn name_remaining_ports(node: &str, ports: &mut [Port]) -> Result<(), Error> {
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
        }
    }
    Ok(())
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
