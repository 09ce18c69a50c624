//! Whether a node has the addresses that we only check, and the interfaces that we are to configure.

use std::collections::HashMap;

use protocol::{Facts, LinkManager, Topic, rdma::LinkLayer};
use spec::{Cluster, NetworkKind, Node, Port};

use super::{Known, Notes, Observed, Refusal};
use crate::{Member, derived::network::manager};

fn interfaces(facts: &Facts) -> String {
    facts.networking.links.iter().map(|link| link.name.as_str()).collect::<Vec<_>>().join(", ")
}

/// The cause continues a sentence about the node.
pub fn examine(cluster: &Cluster, node: &Node, facts: &Facts) -> Result<(), Refusal> {
    for port in cluster.ports(node) {
        match port.interface {
            Some(interface) => can_be_managed(port, interface, port.address == node.address, facts)?,
            None if facts.has_address(port.address) => {}
            None => {
                let found: Vec<_> =
                    facts.addresses.iter().map(|(interface, net)| format!("{net} on {interface}")).collect();
                return Err(Refusal::new(
                    format!(
                        "lacks its address {} on network {}, and has {}",
                        port.address,
                        port.network.name,
                        found.join(", ")
                    ),
                    "give it that address, or correct `addresses`: a network without `interface` is checked, not managed",
                ));
            }
        }
    }
    Ok(())
}

fn can_be_managed(
    Port { network, address, .. }: Port,
    interface: &str,
    is_main: bool,
    facts: &Facts,
) -> Result<(), Refusal> {
    let name_it =
        format!("name its own with `interfaces = {{ {} = \"NAME\" }}` in its [[nodes]]", network.name);
    let elsewhere = facts.addresses.iter().find(|(other, net)| net.addr() == address && other != interface);
    let (cause, next) = match (facts.networking.link(interface), elsewhere) {
        // An adapter's comes with its driver, or with another mode of its port.
        (None, _) if !is_main && network.kind.is_rdma() && !has_interface_for(network.kind, facts) => {
            return Ok(());
        }
        // Thunderbolt's exists only while the other end is on.
        (None, _) if network.kind != NetworkKind::Thunderbolt => {
            (format!("has no interface {interface}; it has {}", interfaces(facts)), name_it)
        }
        (Some(link), _) if link.is_complex => (
            format!(
                "has {interface} as Wi-Fi or in a bond, bridge or VLAN, which a plain address would take apart"
            ),
            "configure that network yourself, and leave `interface` out".to_owned(),
        ),
        // ifupdown keeps IPv6 in a stanza of its own, which stays.
        (Some(link), _)
            if link.has_static_ipv6
                && link.manager != Some(LinkManager::Ifupdown)
                && !Topic::Interface(network.name.clone()).is_claimed(facts) =>
        {
            (
                format!(
                    "has a static IPv6 address on {interface}, which would be lost with its present settings"
                ),
                "configure that network yourself, and leave `interface` out".to_owned(),
            )
        }
        (_, Some((other, _))) if !Topic::Interface(network.name.clone()).is_claimed(facts) => {
            (format!("has {address} on {other}, and the file names {interface}"), name_it)
        }
        _ if manager(&facts.networking, interface).is_none() => (
            "runs none of netplan, systemd-networkd, NetworkManager and ifupdown".to_owned(),
            "enable one of them, or leave `interface` out".to_owned(),
        ),
        _ => return Ok(()),
    };
    Err(Refusal::new(cause, next))
}

fn has_interface_for(kind: NetworkKind, facts: &Facts) -> bool {
    let layer =
        if matches!(kind, NetworkKind::Ipoib(_)) { LinkLayer::Infiniband } else { LinkLayer::Ethernet };
    facts.rdma.ports().any(|(_, port)| port.layer == layer && !port.interfaces.is_empty())
}

/// A rule on an interface that does not exist is accepted, and never matches.
pub fn check_uplink(cluster: &Cluster, known: &Known, notes: &mut Notes) {
    for nat in cluster.networks.iter().filter_map(|network| network.nat()) {
        let gateway = known.iter().filter(|(name, _)| **name == cluster.nodes[nat.node].name);
        let lacking = gateway.filter(|(_, facts)| facts.networking.link(&nat.uplink).is_none());
        let cause =
            |facts| format!("it has no uplink interface {}; it has {}", nat.uplink, interfaces(facts));
        notes.refuse(lacking.map(|&(name, facts)| (name, cause(facts))), "correct `uplink` in `gateway`");
    }
}

/// Our file replaces an interface's settings, and with them a route that the cluster file forgot.
pub fn check_way_out(cluster: &Cluster, known: &Known, notes: &mut Notes) {
    let nodes: HashMap<_, _> = cluster.nodes.iter().map(|node| (&node.name, node)).collect();
    let mut cut_off = Vec::new();
    for &(name, facts) in known {
        let routers =
            || facts.networking.links.iter().filter_map(|link| Some((link.name.as_str(), link.gateway?)));
        let (Some((interface, router)), 1) = (routers().next(), routers().count()) else { continue };
        let port = cluster.ports(nodes[name]).find(|port| port.interface == Some(interface));
        let Some(Port { network, .. }) =
            port.filter(|port| !Topic::Interface(port.network.name.clone()).is_claimed(facts))
        else {
            continue;
        };
        if cluster.ports(nodes[name]).all(|port| port.network.gateway.is_none()) {
            cut_off.push((name, format!("its only default route is via {router} on {interface}, and the network {} has no `gateway`", network.name)));
        }
    }
    notes.refuse(cut_off, "set `gateway`; or delete that route first, if it is to go");
}

/// The kernel chooses among a node's addresses on the main network, so an export must name them all. Those on an
/// interface that we manage are about to go, and a lease of our own may be a guest's tomorrow.
pub fn remember_aliases(cluster: &Cluster, seen: &Observed, members: &mut [Member]) {
    let network = cluster.main_network();
    for (node, member) in cluster.nodes.iter().zip(members) {
        if let Some(facts) = seen.facts.get(&node.name) {
            let managed = cluster.ports(node).next().and_then(|port| port.interface);
            let staying = facts.addresses.iter().filter(|(interface, _)| Some(interface.as_str()) != managed);
            member.aliases = staying.map(|(_, found)| found.addr()).collect();
        }
        member.aliases.retain(|address| {
            let is_leased = network.dhcp.is_some_and(|dhcp| (dhcp.first..=dhcp.last).contains(address));
            *address != node.address && network.subnet.contains(address) && !is_leased
        });
    }
}
