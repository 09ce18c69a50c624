//! Which nodes use RDMA, and through which ports.

pub(crate) mod fabric_manager;
pub(crate) mod gpudirect;
pub mod ofed;
pub mod opensm_release;

use protocol::{
    Facts,
    rdma::{Inventory, PortName},
};
use spec::{Cluster, NetworkKind, Node, NodeLink, Port};

pub(crate) fn is_used(cluster: &Cluster) -> bool {
    cluster.sets_up_infiniband() || cluster.networks.iter().any(|network| network.kind.is_rdma())
}

pub(crate) fn is_on_infiniband(cluster: &Cluster, node: &Node) -> bool {
    cluster.sets_up_infiniband() && node.link != NodeLink::Absent
}

pub(crate) fn is_member(cluster: &Cluster, node: &Node) -> bool {
    is_on_infiniband(cluster, node) || cluster.ports(node).any(|port| port.network.kind.is_rdma())
}

/// With a driver or without.
pub(crate) fn has_card(found: &Inventory) -> bool {
    !found.adapters.is_empty() || found.devices.iter().any(|device| device.is_mellanox_adapter())
}

/// The one that the file names, else the one that has the address. It is safe in a script.
pub(crate) fn interface_of<'a>(port: Port<'a>, facts: Option<&'a Facts>) -> Option<&'a str> {
    let holder = || facts?.addresses.iter().find(|(_, net)| net.addr() == port.address);
    let is_plain = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    port.interface.or_else(|| Some(holder()?.0.as_str()).filter(is_plain))
}

/// The ports that jobs may use, up or not: the declared ones, else those of InfiniBand, else those of RoCE networks.
pub(crate) fn job_ports(cluster: &Cluster, node: &Node, facts: Option<&Facts>) -> Vec<PortName> {
    let declared = &node.adapters.ports;
    let Some(found) = facts.map(|facts| &facts.rdma).filter(|_| declared.is_empty()) else {
        return declared.clone();
    };
    let on_infiniband: Vec<_> =
        found.infiniband_ports().map(|(adapter, port)| adapter.name_of(port)).collect();
    if is_on_infiniband(cluster, node) && !on_infiniband.is_empty() {
        return on_infiniband;
    }
    let on_roce = cluster.ports(node).filter(|port| matches!(port.network.kind, NetworkKind::Roce(_)));
    let behind = |port| found.port_behind(interface_of(port, facts)?);
    let mut ports: Vec<_> = on_roce.filter_map(behind).map(|(adapter, port)| adapter.name_of(port)).collect();
    ports.dedup();
    ports
}
