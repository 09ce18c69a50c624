//! What all nodes of an RDMA network must agree on, and what a node lacks for the file's InfiniBand and GPUs.

use std::collections::{BTreeMap, HashMap};

use nodeset::NodeName;
use protocol::{
    Facts, Topic,
    rdma::{DEFAULT_DATAGRAM_MTU, Inventory, IpoibMode, LinkLayer, MAX_DATAGRAM_MTU, RoceVersion},
};
use spec::{Cluster, Driver, Network, NetworkKind, Node, Port};

use super::{Known, Notes, Refusal};
use crate::{
    Member,
    derived::rdma::{
        fabric_manager,
        gpudirect::{self, Way},
        has_card, interface_of, is_member, is_on_infiniband, is_used, job_ports, ofed, opensm_release,
    },
};

const CONNECTED_MTU: u32 = 65520;

#[derive(Debug, Default)]
pub struct Rdma {
    pub is_used: bool,
    /// Some compute node has a port for jobs, or has not been seen.
    pub carries_jobs: bool,
    /// No compute node is known to lack one.
    pub reaches_all_workers: bool,
    /// By network: the nodes whose adapters cannot do connected mode, or RoCE v2.
    limited: BTreeMap<String, Vec<NodeName>>,
}

impl Rdma {
    fn is_limited(&self, network: &Network) -> bool {
        self.limited.contains_key(&network.name)
    }

    /// One node in datagram mode would drop the others' large packets, so all get the same.
    pub fn ipoib_mode(&self, network: &Network) -> Option<IpoibMode> {
        let NetworkKind::Ipoib(declared) = network.kind else { return None };
        Some(declared.unwrap_or(if self.is_limited(network) {
            IpoibMode::Datagram
        } else {
            IpoibMode::Connected
        }))
    }

    pub fn roce_version(&self, network: &Network) -> RoceVersion {
        match network.kind {
            NetworkKind::Roce(Some(declared)) => declared,
            _ if self.is_limited(network) => RoceVersion::V1,
            _ => RoceVersion::V2,
        }
    }

    pub fn mtu(&self, network: &Network) -> Option<u32> {
        network.mtu.or(self.ipoib_mode(network).map(|mode| match mode {
            IpoibMode::Connected => CONNECTED_MTU,
            IpoibMode::Datagram => DEFAULT_DATAGRAM_MTU,
        }))
    }

    pub fn datagram_mtu(&self, network: &Network) -> Option<u32> {
        self.mtu(network).filter(|_| self.ipoib_mode(network) == Some(IpoibMode::Datagram))
    }
}

pub fn settle(cluster: &Cluster, known: &Known, members: &[Member], notes: &mut Notes) -> Rdma {
    let facts: HashMap<_, _> = known.iter().copied().collect();
    check_nvswitches(cluster, &facts, notes);
    if !is_used(cluster) {
        return Rdma::default();
    }
    let mut rdma = Rdma { is_used: true, ..Rdma::default() };
    let (mut equipped, mut bare) = (0, 0);
    for (node, member) in cluster.nodes.iter().zip(members) {
        let facts = facts.get(&node.name).copied();
        for port in cluster.ports(node).filter(|&port| is_limited(port, facts, member)) {
            rdma.limited.entry(port.network.name.clone()).or_default().push(node.name.clone());
        }
        let has_port = match facts {
            Some(facts) if facts.rdma.adapters.is_empty() => has_card(&facts.rdma),
            Some(facts) => {
                job_ports(cluster, node, Some(facts)).iter().any(|name| facts.rdma.port(name).is_some())
            }
            None => member.adapters.is_equipped || member.hardware.is_none(),
        };
        match (node.roles.compute, is_member(cluster, node) && has_port) {
            (false, _) => {}
            (true, true) => equipped += 1,
            (true, false) => bare += 1,
        }
    }
    (rdma.carries_jobs, rdma.reaches_all_workers) = (equipped > 0, bare == 0);
    cluster.networks.iter().for_each(|network| check_network(cluster, &rdma, network, notes));
    check_nodes(cluster, &facts, notes);
    check_managers(cluster, &facts, notes);
    rdma
}

fn check_nvswitches(cluster: &Cluster, facts: &HashMap<&NodeName, &Facts>, notes: &mut Notes) {
    let lacking = cluster.nodes.iter().enumerate().filter(|&(position, node)| {
        facts.get(&node.name).is_some_and(|facts| fabric_manager::is_lacking(cluster, position, facts))
    });
    let cause =
        "its GPUs are joined by NVSwitches and it has no Fabric Manager, so every CUDA job would fail";
    let next = format!(
        "install nvidia-fabricmanager in exactly the driver's version, as `packages` can, with nvlsm from HGX B200 on; \
         if NVLink is turned off there, add \"{}\" to `ignore` in [health]",
        fabric_manager::RULE
    );
    notes.refuse(lacking.map(|(_, node)| (&node.name, cause.to_owned())), &next);
}

fn check_managers(cluster: &Cluster, facts: &HashMap<&NodeName, &Facts>, notes: &mut Notes) {
    for (node, &facts) in cluster.subnet_managers().filter_map(|node| Some((node, facts.get(&node.name)?))) {
        notes.refusals.extend(opensm_release::refusal(
            cluster,
            node,
            facts,
            opensm_release::known_speed(cluster, node, facts),
        ));
        let declared = &node.adapters.ports;
        let has_infiniband = facts.rdma.ports().any(|(adapter, port)| {
            port.layer == LinkLayer::Infiniband
                && (declared.is_empty() || declared.contains(&adapter.name_of(port)))
        });
        if has_infiniband && facts.rdma.managed_ports(declared).next().is_none() {
            notes.refusals.push(Refusal::new(
                format!("{}: none of its InfiniBand ports allows a subnet manager", node.name),
                "give the role `subnet-manager` to another node",
            ));
        }
    }
}

fn is_limited(port: Port, facts: Option<&Facts>, member: &Member) -> bool {
    let name = interface_of(port, facts);
    let found = facts.zip(name).and_then(|(facts, name)| Some((facts.rdma.port_behind(name)?.1, name)));
    match port.network.kind {
        NetworkKind::Ipoib(_) => found
            .and_then(|(port, name)| port.interface(name))
            .map_or(member.adapters.lacks_connected_mode, |interface| !interface.can_connect),
        NetworkKind::Roce(_) => (found.and_then(|(port, _)| port.roce_version()))
            .map_or(member.adapters.lacks_roce_v2, |newest| newest == RoceVersion::V1),
        NetworkKind::Ethernet | NetworkKind::Thunderbolt => false,
    }
}

fn check_network(cluster: &Cluster, rdma: &Rdma, network: &Network, notes: &mut Notes) {
    let name = &network.name;
    if let Some(nodes) = rdma.limited.get(name).map(nodeset::fold) {
        let mut refuse = |lack: &str, next: &str| {
            let cause = format!("{nodes}: its adapter on the network {name} {lack}");
            notes.refusals.push(Refusal::new(cause, next));
        };
        match network.kind {
            NetworkKind::Ipoib(Some(IpoibMode::Connected)) => {
                refuse("has no connected mode, as is usual from ConnectX-4 on", "leave `mode` out");
            }
            NetworkKind::Ipoib(_) if network.mtu > Some(MAX_DATAGRAM_MTU) => {
                let next = format!("leave `mtu` out, or lower it to {MAX_DATAGRAM_MTU} at most");
                refuse("has no connected mode, which that `mtu` needs", &next);
            }
            NetworkKind::Roce(Some(RoceVersion::V2)) => {
                refuse("has only RoCE v1, as a plain ConnectX-3 does", "leave `version` out");
            }
            _ => {}
        }
    }
    if rdma.datagram_mtu(network) > Some(DEFAULT_DATAGRAM_MTU) && cluster.subnet_managers().next().is_none() {
        notes.warnings.push(format!(
            "the network {name} has an `mtu` above {DEFAULT_DATAGRAM_MTU}, so your subnet manager must give IPoIB's group 4096 bytes"
        ));
    }
}

fn check_nodes(cluster: &Cluster, facts: &HashMap<&NodeName, &Facts>, notes: &mut Notes) {
    let members = cluster.nodes.iter().filter(|node| is_member(cluster, node));
    let members: Vec<_> = members.filter_map(|node| Some((node, *facts.get(&node.name)?))).collect();
    notes.warn(members.iter().flat_map(|&(node, facts)| {
        warnings(cluster, node, facts).into_iter().map(move |text| (&node.name, text))
    }));
    if cluster.infiniband.driver == Some(Driver::Ofed { archive: None }) {
        let lacking = members.iter().filter(|(node, facts)| ofed::is_needed(cluster, node, facts));
        notes.refuse(
            lacking
                .map(|(node, _)| (&node.name, "the file asks for OFED, which is not installed".to_owned())),
            "name NVIDIA's archive with `ofed_archive` in [infiniband], or write driver = \"distribution\"",
        );
    }
    if !cluster.infiniband.qos.is_empty() && cluster.subnet_managers().next().is_none() {
        let text = "no node has the role `subnet-manager`, so jobs get their service level, and your own subnet manager must give it a lane and a weight";
        notes.warnings.push(text.to_owned());
    }
}

fn warnings(cluster: &Cluster, node: &Node, facts: &Facts) -> Vec<String> {
    let found = &facts.rdma;
    if !has_card(found) {
        return vec![
            "it has no RDMA adapter; `link = \"none\"` in its [[nodes]] says that it needs none".to_owned(),
        ];
    }
    let mut texts = Vec::new();
    if let (Some(ofed), Some(Driver::Distribution)) = (&found.stack.ofed, &cluster.infiniband.driver) {
        texts.push(format!("it has {ofed}, which stays in place of the distribution's drivers"));
    }
    if cluster.infiniband.gpudirect && facts.gpu_cards > 0 {
        match gpudirect::choose(found) {
            Err(why) => texts.push(format!("GPUDirect cannot work: {why}")),
            Ok(Way::Peermem)
                if Topic::Drivers.is_claimed(facts) && !found.stack.has_module("nvidia_peermem") =>
            {
                let next =
                    "reboot, and if it stays so, reinstall NVIDIA's driver: it must be built after OFED";
                texts.push(format!("nvidia-peermem is not loaded, so GPUDirect does not work yet; {next}"));
            }
            Ok(_) => {}
        }
    }
    if ofed::is_missing(cluster, node, facts) && ofed::has_dropped_card(facts) {
        texts.push(
            "it keeps the distribution's drivers, since OFED no longer has one for ConnectX-3".to_owned(),
        );
    }
    if found.adapters.is_empty() {
        texts.push("no driver runs its adapter yet; if `apply` has loaded one, `dmesg` says why".to_owned());
        return texts;
    }
    let missing = node.adapters.ports.iter().filter(|name| found.port(name).is_none());
    texts.extend(missing.map(|name| format!("it has no port {name}, only {}", port_names(found))));
    let has_infiniband = found.ports().any(|(_, port)| port.layer == LinkLayer::Infiniband);
    let has_roce = cluster.ports(node).any(|port| matches!(port.network.kind, NetworkKind::Roce(_)));
    if is_on_infiniband(cluster, node) && !has_infiniband && (node.roles.subnet_manager || !has_roce) {
        texts.push(
            "none of its ports is in InfiniBand mode; `beowright hca set-mode ib` changes that".to_owned(),
        );
    }
    for port in cluster.ports(node) {
        let Some(name) = interface_of(port, Some(facts)) else { continue };
        let layer = found.port_behind(name).map(|(_, port)| port.layer);
        let network = &port.network.name;
        let wanted = match port.network.kind {
            NetworkKind::Ipoib(_) => LinkLayer::Infiniband,
            NetworkKind::Roce(_) => LinkLayer::Ethernet,
            NetworkKind::Ethernet | NetworkKind::Thunderbolt => continue,
        };
        if layer != Some(wanted) && (port.interface.is_none() || facts.networking.link(name).is_some()) {
            texts.push(format!("{name}, on the network {network}, is on no RDMA adapter's {wanted} port"));
        }
    }
    texts
}

fn port_names(found: &Inventory) -> String {
    found.ports().map(|(adapter, port)| adapter.name_of(port).to_string()).collect::<Vec<_>>().join(", ")
}
