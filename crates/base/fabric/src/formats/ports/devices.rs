//! From the rows of ports to the devices that have them.

use std::collections::{HashMap, HashSet};

use super::{BadLine, MOST_PORTS_OF_AN_ADAPTER, Numbered, bad};
use crate::{End, Guid, Kind, Node, Topology, UNICAST_LIDS, plain_text};

/// For each row. `iblinkinfo -l` names no kinds, but only a switch has one GUID for several ports.
pub(super) fn kinds(rows: &[Numbered]) -> Vec<Kind> {
    let (mut first_ports, mut switches) = (HashMap::new(), HashSet::new());
    for near in rows.iter().map(|(_, row)| row.near) {
        if *first_ports.entry(near.guid).or_insert(near.port) != near.port
            || near.port > MOST_PORTS_OF_AN_ADAPTER
        {
            switches.insert(near.guid);
        }
    }
    let inferred = |guid| if switches.contains(&guid) { Kind::Switch } else { Kind::Host };
    rows.iter().map(|(_, row)| row.near.kind.unwrap_or_else(|| inferred(row.near.guid))).collect()
}

/// The devices without their cables, and each row's own port.
pub(super) fn of(rows: &[Numbered]) -> Result<(Topology, Vec<End>), BadLine> {
    let kinds = kinds(rows);
    let first_ports: HashSet<_> = rows
        .iter()
        .map(|(_, row)| row.near)
        .filter(|near| near.port == 1)
        .map(|near| (near.guid, near.name))
        .collect();
    let (mut topology, mut ends, mut seen) = (Topology::default(), Vec::new(), HashMap::new());
    for (&(line, row), kind) in rows.iter().zip(kinds) {
        let (near, own) = (row.near, row.near.guid.unwrap_or(Guid(0)));
        // The ports of one adapter have consecutive GUIDs.
        let first = Guid(own.0.wrapping_sub(u64::from(near.port) - 1));
        let is_later_port = kind != Kind::Switch && first_ports.contains(&(Some(first), near.name));
        let end = End { guid: if is_later_port { first } else { own }, port: near.port };
        if let Some(earlier) = seen.insert(end, line) {
            let cause = format!("{} is listed a second time, after line {earlier}", near.label());
            return Err(BadLine { next: "keep one list in a file", ..bad(line, cause) });
        }
        let place =
            topology.add(Node { description: plain_text(near.name.trim()), ..Node::new(end.guid, kind, 0) });
        let (node, number) = (topology.node_at_mut(place), usize::from(near.port));
        node.ports.resize(node.ports.len().max(number + 1), Default::default());
        (node.ports[number].rate, node.ports[number].status) = (row.rate, row.status);
        let addressed = &mut node.ports[if kind == Kind::Switch { 0 } else { number }];
        (addressed.guid, addressed.lid) =
            (Some(own), Some(near.lid).filter(|lid| UNICAST_LIDS.contains(lid)));
        ends.push(end);
    }
    Ok((topology, ends))
}

/// Before two topologies are compared, this gives an adapter from a list of ports the GUID that it has in
/// `other`. Such an adapter has no vendor. It is the one with the same port GUID there, or, if the list lacked
/// even that, the one with the same description on the same cable.
pub fn adopt_guids(topology: &mut Topology, other: &Topology) {
    let owners: HashMap<_, _> =
        other.addressable_ports().filter_map(|(end, port)| Some((port.guid?, end.guid))).collect();
    let true_guid = |node: &Node| {
        let by_port = node.addressable_ports().find_map(|(_, port)| owners.get(&port.guid?).copied());
        let is_made_up = node.guid.0 >> 40 == 0;
        let on_its_cable = || other.node(other.peer(node.cabled().next()?.1)?.guid);
        by_port.or_else(|| {
            Some(on_its_cable().filter(|twin| is_made_up && twin.description == node.description)?.guid)
        })
    };
    let mut taken: HashSet<_> = topology.nodes().iter().map(|node| node.guid).collect();
    let adapters = topology.nodes().iter().filter(|node| !node.is_switch() && node.vendor_id == 0);
    let renamed: HashMap<_, _> = adapters
        .filter_map(|node| Some((node.guid, true_guid(node).filter(|&guid| taken.insert(guid))?)))
        .collect();
    if renamed.is_empty() {
        return;
    }
    let rename = |guid: &mut Guid| *guid = renamed.get(guid).copied().unwrap_or(*guid);
    let mut nodes = topology.nodes().to_vec();
    for node in &mut nodes {
        rename(&mut node.guid);
        node.ports.iter_mut().filter_map(|port| port.peer.as_mut()).for_each(|far| rename(&mut far.guid));
    }
    let earlier = std::mem::replace(topology, nodes.into_iter().collect());
    (topology.origin, topology.gaps) = (earlier.origin, earlier.gaps);
    let ends = topology.gaps.iter_mut().map(|gap| &mut gap.at).chain(&mut topology.origin);
    ends.for_each(|end| rename(&mut end.guid));
}
