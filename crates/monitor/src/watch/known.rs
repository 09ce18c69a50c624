//! The topology as it should be: all that was ever seen, unless something else has taken its place.

use std::collections::{BTreeMap, HashMap, HashSet};

use fabric::{
    End, Guid, Kind, Node, Topology,
    diff::{self, Change, Difference},
};

/// `seen`, with the devices and cables of `before` that have gone. A switch that replaces another inherits its cables.
pub fn merged(before: &Topology, seen: &Topology) -> Topology {
    let is_free = |end: End| match seen.node(end.guid) {
        Some(node) => node.port(end.port).is_some_and(|port| port.peer.is_none()),
        None => true,
    };
    let gone = before.of_kind(Kind::Switch).filter(|switch| seen.node(switch.guid).is_none());
    let replaced = gone.filter(|switch| is_replaced(switch, before, seen));
    let successors: HashMap<_, _> = replaced.map(|switch| (switch.guid, successor(switch, seen))).collect();
    let inherited = |end: End| match successors.get(&end.guid) {
        Some(successor) => successor.map(|guid| End { guid, ..end }),
        None => Some(end),
    };
    let cables =
        before.cables().filter_map(|cable| Some([inherited(cable.ends[0])?, inherited(cable.ends[1])?]));
    let mut known = seen.clone();
    for ends in cables.filter(|ends| ends.iter().copied().all(is_free)) {
        if ends.iter().any(|&end| known.peer(end).is_some()) {
            continue;
        }
        for node in ends.into_iter().filter_map(|end| before.node(end.guid)) {
            if known.node(node.guid).is_none() {
                known.add(without_states(node, false));
            }
        }
        known.connect(ends[0], ends[1]);
    }
    if known.nodes().len() > seen.nodes().len() {
        known.sort();
    }
    known
}

/// Whether most ports in reach that led to this switch lead elsewhere now. Moving only its hosts is no replacement.
fn is_replaced(switch: &Node, before: &Topology, seen: &Topology) -> bool {
    let places = || switch.cabled().map(|(_, far)| far);
    let taken = || places().filter(|&far| seen.peer(far).is_some());
    let is_on_a_switch = |far: End| before.is_switch(far.guid);
    taken().count() * 2 > places().filter(|far| seen.node(far.guid).is_some()).count()
        && (taken().any(is_on_a_switch) || !places().any(is_on_a_switch))
}

/// The switch that most of the old one's cables now lead to.
fn successor(switch: &Node, seen: &Topology) -> Option<Guid> {
    let mut places = BTreeMap::<Guid, usize>::new();
    let takers = switch.cabled().filter_map(|(_, far)| Some(seen.peer(far)?.guid));
    takers.filter(|&guid| seen.is_switch(guid)).for_each(|guid| *places.entry(guid).or_default() += 1);
    places.into_iter().max_by_key(|&(_, count)| count).map(|(guid, _)| guid)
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

/// `before` without the cables at these ports that `seen` lacks, and without the devices that only those led to.
pub fn without(before: &Topology, ends: &[End], seen: &Topology) -> Topology {
    let mut known = before.clone();
    let unplug = |known: &mut Topology, end: End| {
        for end in [Some(end), known.peer(end)].into_iter().flatten() {
            known.port_mut(end).into_iter().for_each(|port| port.peer = None);
        }
    };
    ends.iter().filter(|&&end| seen.peer(end).is_none()).for_each(|&end| unplug(&mut known, end));
    // A device that is merely unreachable, such as behind the monitor's own dead cable, still has a known path and stays.
    let (reached_before, reached) = (reachable(before, seen), reachable(&known, seen));
    for node in reached_before.difference(&reached).filter_map(|&guid| before.node(guid)) {
        node.cabled().for_each(|(near, _)| unplug(&mut known, near));
    }
    known
}

/// The devices to which cables lead from those in reach.
fn reachable(known: &Topology, seen: &Topology) -> HashSet<Guid> {
    let mut pending: Vec<_> = seen.nodes().iter().map(|node| node.guid).collect();
    let mut reached: HashSet<_> = pending.iter().copied().collect();
    while let Some(guid) = pending.pop() {
        let cables = known.node(guid).into_iter().flat_map(Node::cabled);
        pending.extend(cables.map(|(_, far)| far.guid).filter(|&far| reached.insert(far)));
    }
    reached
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
