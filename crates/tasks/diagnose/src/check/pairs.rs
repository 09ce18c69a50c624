//! Who tries whom in the second round.
//!
//! In a small cluster all try all. In a large one a node tries the witnesses, the controllers, the file servers
//! and its two neighbours, and only the controllers try everyone, so the work grows with the nodes and not their square.

use std::{
    collections::{BTreeSet, HashMap},
    net::{Ipv4Addr, SocketAddrV4},
};

use nodeset::NodeName;
use protocol::{
    evidence::{CrossExamine, Daemon, Examined, MountPoint, NodeEvidence, Peer, Service},
    expected::{Expected, RdmaKind, RdmaNetwork},
    rdma::{PortState, RoceVersion},
};

use super::Effort;

const ALL_PAIRS_UP_TO: usize = 8;
const SSH_PORT: u16 = 22;

pub fn calls(
    nodes: &[Expected],
    examined: &HashMap<NodeName, Examined>,
    witnesses: &[NodeName],
    effort: Effort,
) -> Vec<(NodeName, CrossExamine)> {
    let is_hub = |node: &Expected| node.duties.controller || witnesses.contains(&node.name);
    let hubs: Vec<_> = (0..nodes.len()).filter(|&position| is_hub(&nodes[position])).collect();
    let logins: Vec<_> =
        (0..nodes.len()).filter(|&position| nodes[position].duties.login).take(ALL_PAIRS_UP_TO).collect();
    let serves_files = |&position: &usize| examined.get(&nodes[position].name).and_then(nfs_port).is_some();
    let servers: Vec<_> = (0..nodes.len()).filter(serves_files).take(ALL_PAIRS_UP_TO).collect();
    let tokens: Vec<_> =
        witnesses.iter().filter_map(|name| examined.get(name)).flat_map(|own| &own.tokens).collect();
    let call = |(position, node): (usize, &Expected)| {
        let own = examined.get(&node.name)?;
        // A hub that all nodes sent their packets to at once would lose some for that alone.
        let neighbours = tried(position, nodes.len(), false, std::iter::empty());
        let tried = tried(
            position,
            nodes.len(),
            node.duties.controller,
            hubs.iter().chain(&logins).chain(&servers).copied(),
        );
        let peer = |other: usize| {
            let theirs = examined.get(&nodes[other].name);
            let mut peer = peer((node, own), &nodes[other], theirs, !logins.is_empty());
            let port = theirs.and_then(|theirs| theirs.evidence.inventory.as_ref()?.job_port);
            if let Some(port) = port.filter(|_| effort == Effort::Check && neighbours.contains(&other)) {
                peer.loss_ports =
                    peer.addresses.iter().map(|&(address, _)| SocketAddrV4::new(address, port)).collect();
            }
            peer
        };
        let answers = |share: &str| own.evidence.share(share).is_some_and(|share| share.real_path.is_ok());
        let tokens =
            tokens.iter().filter(|token| answers(&token.share)).map(|&token| token.clone()).collect();
        Some((node.name.clone(), CrossExamine { peers: tried.into_iter().map(peer).collect(), tokens }))
    };
    nodes.iter().enumerate().filter_map(call).collect()
}

fn tried(
    position: usize,
    count: usize,
    tries_all: bool,
    hubs: impl Iterator<Item = usize>,
) -> BTreeSet<usize> {
    let mut others: BTreeSet<_> = if tries_all || count <= ALL_PAIRS_UP_TO {
        (0..count).collect()
    } else {
        hubs.chain([(position + 1) % count, (position + count - 1) % count]).collect()
    };
    others.remove(&position);
    others
}

fn peer(
    (node, own): (&Expected, &Examined),
    other: &Expected,
    theirs: Option<&Examined>,
    has_logins: bool,
) -> Peer {
    let mtu = |network: &String| {
        let port = node.ports.iter().find(|port| port.network == *network)?;
        own.evidence.interface_with(port.address.addr())?.mtu
    };
    let addresses: Vec<_> =
        other.ports.iter().filter_map(|port| Some((port.address.addr(), mtu(&port.network)?))).collect();
    let at_main =
        |service, port: u16| Some((service, SocketAddrV4::new(other.ports.first()?.address.addr(), port)));
    let mut peer = Peer { addresses, ..Peer::named(other.name.clone()) };
    let Some(theirs) = theirs else {
        peer.addresses.truncate(1);
        peer.ports.extend(at_main(Service::Ssh, SSH_PORT));
        return peer;
    };
    peer.credential = theirs.credential.clone().filter(|_| own.credential.is_some());
    let ends = roce_addresses(other, theirs);
    for (network, address) in roce_addresses(node, own) {
        peer.roce.extend(ends.iter().filter(|end| end.0 == network).map(|end| (address, end.1)));
    }

    // Any node may run Slurm's commands, and srun talks to each slurmd itself.
    let daemons = [
        (Service::Slurmctld, Daemon::Slurmctld, true),
        (Service::Slurmd, Daemon::Slurmd, true),
        (Service::Slurmdbd, Daemon::Slurmdbd, node.duties.controller || node.duties.login),
    ];
    for (service, daemon, _) in daemons.into_iter().filter(|(_, _, is_needed)| *is_needed) {
        let port = theirs.evidence.daemons.get(&daemon).and_then(|state| state.port);
        peer.ports.extend(port.and_then(|port| at_main(service, port)));
    }
    if let Some(port) = nfs_port(theirs) {
        let addresses = nfs_addresses(node, &own.evidence, other).into_iter();
        peer.ports.extend(addresses.map(|address| (Service::Nfs, SocketAddrV4::new(address, port))));
    }
    let submits = other.duties.compute || other.duties.login || other.duties.controller && !has_logins;
    let job_port = theirs.evidence.inventory.as_ref().and_then(|inventory| inventory.job_port);
    if let Some(port) = job_port.filter(|_| submits && (node.duties.compute || node.duties.controller)) {
        peer.ports.extend(
            peer.addresses.iter().map(|&(address, _)| (Service::Jobs, SocketAddrV4::new(address, port))),
        );
    }
    peer
}

fn nfs_port(examined: &Examined) -> Option<u16> {
    examined.evidence.daemons.get(&Daemon::Nfs)?.port
}

/// Those of `server` that the node mounts from over TCP, or should. A firewall may rightly close the others.
fn nfs_addresses(node: &Expected, found: &NodeEvidence, server: &Expected) -> BTreeSet<Ipv4Addr> {
    let own = || server.ports.iter().map(|port| port.address.addr());
    let mounted = |point: &MountPoint| {
        let option = |name| point.options.iter().find_map(|option| option.strip_prefix(name));
        let is_usual = point.mount.kind.starts_with("nfs")
            && option("proto=") == Some("tcp")
            && option("port=").is_none();
        option("addr=")?.parse().ok().filter(|address| is_usual && own().any(|own| own == *address))
    };
    let is_declared = node.shares.iter().any(|share| share.server.as_ref() == Some(&server.name));
    found.mounts.iter().filter_map(mounted).chain(own().next().filter(|_| is_declared)).collect()
}

/// By network, where the node can send RoCE v2.
fn roce_addresses<'a>(node: &'a Expected, examined: &Examined) -> Vec<(&'a str, Ipv4Addr)> {
    let can_send = |network: &&RdmaNetwork| {
        matches!(network.kind, RdmaKind::Roce(None | Some(RoceVersion::V2)))
            && examined.evidence.port_on(network).is_some_and(|(_, port)| {
                port.state == PortState::Active && port.roce_version() == Some(RoceVersion::V2)
            })
    };
    node.rdma
        .networks
        .iter()
        .filter(can_send)
        .map(|network| (network.name.as_str(), network.address))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_cluster_is_sampled() {
        assert_eq!(Vec::from_iter(tried(1, 3, false, [0].into_iter())), [0, 2]);
        assert_eq!(Vec::from_iter(tried(9999, 10_000, false, [0, 1].into_iter())), [0, 1, 9998]);
        assert_eq!(tried(0, 10_000, true, [0].into_iter()).len(), 9999);
    }
}
