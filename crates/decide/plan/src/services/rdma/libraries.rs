//! The settings of NCCL, UCX and Open MPI.

use std::collections::BTreeMap;

use askama::Template;
use protocol::{
    Place,
    rdma::{Distance, GpuDevice, Inventory, LinkLayer, PortName},
};
use spec::NetworkKind;

use super::gpudirect;
use crate::{
    NodePlan,
    context::Context,
    derived::rdma::{interface_of, is_on_infiniband, job_ports},
    template::{managed, render},
};

/// The task prolog reads it.
pub const JOB_ENVIRONMENT: &str = "/etc/beowright/job-environment";

type Settings = Vec<(&'static str, String)>;

pub fn plan(plan: &mut NodePlan, at: &Context) {
    if !at.site.rdma.is_used || !at.node.roles.compute {
        return;
    }
    let ports = job_ports(at.cluster, at.node, at.facts());
    let settings = settings(at, &ports);
    let lines = |prefix: &str| -> String {
        let chosen = settings.iter().filter(|(name, value)| name.starts_with(prefix) && !value.is_empty());
        chosen.map(|(name, value)| format!("{name}={value}\n")).collect()
    };
    // For programs that Slurm does not start.
    let devices =
        if ports.is_empty() { String::new() } else { format!("NCCL_IB_HCA=={}\n", joined(&ports, ",")) };
    if !at.site.gpus[at.position].is_empty() {
        plan.block("/etc/nccl.conf", Place::Last, devices + &lines("NCCL_"));
    }
    if !lines("UCX_").is_empty() {
        // Its later sections hold only on some processors.
        plan.block("/etc/ucx/ucx.conf", Place::First, lines("UCX_"));
    }

    let groups = |tiers: &BTreeMap<_, Vec<_>>| tiers.values().map(|tier| joined(tier, " ")).collect();
    let on_roce = at.cluster.ports(at.node).filter(|port| matches!(port.network.kind, NetworkKind::Roce(_)));
    let script = JobEnvironment {
        settings: &settings,
        near_gpus: nearest_ports(at, &ports).iter().map(groups).collect(),
        interface: main_interface(at).unwrap_or_default(),
        needs_tcp: !at.site.rdma.reaches_all_workers,
        ports: &ports,
        roce_version: roce_version(at, &ports),
        roce_interfaces: on_roce.filter_map(|port| interface_of(port, at.facts())).collect(),
    };
    plan.file(JOB_ENVIRONMENT, managed(&render(script))).bears_on_jobs();
}

fn joined(ports: &[PortName], between: &str) -> String {
    ports.iter().map(ToString::to_string).collect::<Vec<_>>().join(between)
}

fn main_interface<'a>(at: &'a Context) -> Option<&'a str> {
    interface_of(at.cluster.ports(at.node).next()?, at.facts())
}

/// An empty value takes back what srun has brought from another node.
fn settings(at: &Context, ports: &[PortName]) -> Settings {
    let has_node = |nodes: &Option<std::collections::BTreeSet<usize>>| {
        is_on_infiniband(at.cluster, at.node)
            && nodes.as_ref().is_none_or(|nodes| nodes.contains(&at.position))
    };
    let class = at.cluster.infiniband.qos.iter().find(|class| has_node(&class.nodes));
    let level = class.map(|class| class.service_level.to_string()).unwrap_or_default();
    let mut settings = vec![
        ("UCX_IB_SL", level.clone()),
        ("NCCL_IB_SL", level),
        // Left to itself, NCCL may pick a bridge that leads nowhere.
        ("NCCL_SOCKET_IFNAME", main_interface(at).map(|name| format!("={name}")).unwrap_or_default()),
        ("NCCL_NET_GDR_LEVEL", gpudirect_level(at, ports).unwrap_or_default().to_owned()),
    ];
    if let Some(version) = roce_version(at, ports) {
        settings.push(("NCCL_IB_ROCE_VERSION_NUM", version.to_string()));
    }
    let is_software = |name| {
        at.facts().and_then(|facts| facts.rdma.port(name)).is_some_and(|(adapter, _)| adapter.pci.is_none())
    };
    if ports.iter().any(is_software) {
        // With this check, UCX drops every datagram that Soft-RoCE delivers, and no connection is ever made.
        settings.push(("UCX_UD_VERBS_ETH_DGID_CHECK", "n".to_owned()));
    }
    settings
}

/// `None` where jobs use InfiniBand.
fn roce_version(at: &Context, ports: &[PortName]) -> Option<u8> {
    let layer = || Some(at.facts()?.rdma.port(ports.first()?)?.1.layer);
    let is_roce =
        layer().map_or(!is_on_infiniband(at.cluster, at.node), |layer| layer == LinkLayer::Ethernet);
    let port = at.cluster.ports(at.node).find(|port| matches!(port.network.kind, NetworkKind::Roce(_)));
    Some(at.site.rdma.roce_version(port.filter(|_| is_roce)?.network).number())
}

/// As far as the GPUs need to reach their nearest adapters, but never across NUMA nodes, where a copy is faster.
fn gpudirect_level(at: &Context, ports: &[PortName]) -> Option<&'static str> {
    gpudirect::of(at)?;
    let nearest = nearest_ports(at, ports).into_iter().filter_map(|tiers| tiers.into_keys().next());
    let farthest = nearest.filter(|&distance| distance < Distance::Machine).max();
    Some(if farthest > Some(Distance::Switches) { "PHB" } else { "PXB" })
}

/// For each of Slurm's GPUs, in its order.
fn nearest_ports(at: &Context, ports: &[PortName]) -> Vec<BTreeMap<Distance, Vec<PortName>>> {
    let Some(found) = at.facts().map(|facts| &facts.rdma) else { return Vec::new() };
    let device = |card: &crate::site::Card| found.gpus.iter().find(|gpu| gpu.minor == card.minor);
    let cards = at.site.gpus[at.position].iter();
    cards.map(|card| device(card).map(|gpu| by_distance(found, gpu, ports)).unwrap_or_default()).collect()
}

fn by_distance(found: &Inventory, gpu: &GpuDevice, ports: &[PortName]) -> BTreeMap<Distance, Vec<PortName>> {
    let mut tiers = BTreeMap::<_, Vec<_>>::new();
    for name in ports {
        if let Some(distance) = found.port(name).and_then(|(adapter, _)| found.distance(gpu, adapter)) {
            tiers.entry(distance).or_default().push(name.clone());
        }
    }
    tiers
}

#[derive(Template)]
#[template(path = "etc/beowright/job-environment", escape = "none")]
struct JobEnvironment<'a> {
    settings: &'a [(&'static str, String)],
    /// For each GPU its groups of ports, the nearest first.
    near_gpus: Vec<Vec<String>>,
    interface: &'a str,
    needs_tcp: bool,
    ports: &'a [PortName],
    roce_version: Option<u8>,
    roce_interfaces: Vec<&'a str>,
}
