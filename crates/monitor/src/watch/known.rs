//! The topology as it should be: all that was ever seen, unless something else has taken its place.

use fabric::{
    End, Node, Topology,
    diff::{self, Change, Difference},
};

/// `seen`, with the devices and cables of `before` that have gone.
pub fn merged(before: &Topology, seen: &Topology) -> Topology {
    let is_free = |end: End| match seen.node(end.guid) {
        Some(node) => node.port(end.port).is_some_and(|port| port.peer.is_none()),
        None => true,
    };
    let mut known = seen.clone();
    for cable in before.cables().filter(|cable| cable.ends.into_iter().all(is_free)) {
        for node in cable.ends.into_iter().filter_map(|end| before.node(end.guid)) {
            if known.node(node.guid).is_none() {
                known.add(without_states(node, false));
            }
        }
        known.connect(cable.ends[0], cable.ends[1]);
    }
    if known.nodes().len() > seen.nodes().len() {
        known.sort();
    }
    known
}

fn without_states(node: &Node, keeps_cables: bool) -> Node {
    let mut node = node.clone();
    for port in &mut node.ports {
        (port.status, port.rate, port.peer) = (None, None, port.peer.filter(|_| keeps_cables));
    }
    node
}

/// Only what is worth storing.
pub fn bare(known: &Topology) -> Topology {
    known.nodes().iter().map(|node| without_states(node, true)).collect()
}

/// Less the cables at these ports that `seen` lacks, and less what has gone together with them.
pub fn without(mut known: Topology, ends: &[End], seen: &Topology) -> Topology {
    let mut pending = ends.to_vec();
    while let Some(end) = pending.pop() {
        let port = known.port_mut(end).filter(|_| seen.peer(end).is_none());
        let Some(far) = port.and_then(|port| port.peer.take()) else { continue };
        pending.push(far);
        let lost_switch =
            known.node(end.guid).filter(|node| node.is_switch() && seen.node(node.guid).is_none());
        pending.extend(lost_switch.into_iter().flat_map(Node::cabled).map(|(near, _)| near));
    }
    known
}

pub fn is_cabled_alike(one: &Topology, other: &Topology) -> bool {
    let is_alike = |(a, b): (&Node, &Node)| a.guid == b.guid && a.cabled().eq(b.cabled());
    one.nodes().len() == other.nodes().len() && one.nodes().iter().zip(other.nodes()).all(is_alike)
}

/// What was added, moved or replaced. What is lost or slow has an alert of its own.
pub fn changes(before: &Topology, known: &Topology) -> Vec<Difference> {
    let mut changes = diff::diff(before, known);
    changes
        .retain(|difference| matches!(difference.change, Change::Added | Change::Moved | Change::Replaced));
    changes
}
