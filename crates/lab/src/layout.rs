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

#[cfg(test)]
mod tests {
    use super::*;

    const NETWORKS: &str = "name = 'c'\nssh.network = 'a'\n\
                            networks.a.subnet = '10.0.0.0/24'\nnetworks.b.subnet = '10.0.1.0/24'\n";
    const HEAD: &str = "[[nodes]]\nnames = 'head'\nroles = ['controller', 'compute']\naddresses = { a = '10.0.0.1', b = '10.0.1.1' }\n";

    fn update(layout: &Layout, text: &str) -> Result<Layout, Error> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("{NETWORKS}{text}")).unwrap();
        let source = spec::read(file.path())?;
        layout.updated(&source.without_unsupported()?.0.parse()?, &InterfaceNames::read(source.text())?)
    }

    fn group(names: &str, hosts: &str) -> String {
        format!(
            "[[nodes]]\nnames = '{names}'\naddresses = {{ a = '10.0.0.{hosts}', b = '10.0.1.{hosts}' }}\n"
        )
    }

    fn interfaces(node: &Node) -> Vec<&str> {
        node.ports.iter().map(|port| port.interface.as_str()).collect()
    }

    #[test]
    fn interface_names_outlive_the_keys_that_gave_them() {
        let worker = group("n", "2");
        let text = format!("networks.b.interface = 'eno1'\n{HEAD}{worker}interfaces = {{ b = 'ib0' }}\n");
        let first = update(&Layout::default(), &text).unwrap();
        assert_eq!(interfaces(&first.nodes[0]), ["eno2", "eno1"]);
        assert_eq!(interfaces(&first.nodes[1]), ["eno1", "ib0"]);
        assert_eq!(update(&first, &format!("{HEAD}{worker}")).unwrap().nodes, first.nodes);
    }

    #[test]
    fn a_node_that_leaves_the_file_stays_until_its_address_is_taken() {
        let first = update(&Layout::default(), &format!("{HEAD}{}", group("n[1-2]", "[2-3]"))).unwrap();
        let second = update(&first, &format!("{HEAD}{}", group("new", "3"))).unwrap();
        let nodes: Vec<_> = second.nodes.iter().map(|node| (node.name.as_str(), node.number)).collect();
        assert_eq!(nodes, [("head", 1), ("new", 4), ("n1", 2)]);
    }

    #[test]
    fn the_login_avoids_declared_uids() {
        let text = format!("users.alice.uid = 1000\nusers.bob.uid = 1001\n{HEAD}");
        let login = &update(&Layout::default(), &text).unwrap().nodes[0].login;
        assert_eq!(*login, Login { name: "admin".into(), uid: 1002 });
    }

    #[test]
    fn too_many_nodes_are_bad_input() {
        let error = update(&Layout::default(), &format!("{HEAD}{}", group("n[2-65]", "[2-65]"))).unwrap_err();
        assert!(error.is_bad_input() && error.to_string().contains("at most 64"), "{error}");
    }
}
