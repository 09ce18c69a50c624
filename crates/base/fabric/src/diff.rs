//! What changed between two topologies. Devices are known by GUID, so LIDs, names and order do not count.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use crate::{Cable, End, Guid, Kind, Node, PortState, Topology};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Lost,
    Degraded,
    Moved,
    Replaced,
    Added,
    Improved,
}

impl Change {
    pub fn name(self) -> &'static str {
        ["lost", "degraded", "moved", "replaced", "added", "improved"][self as usize]
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Difference {
    pub change: Change,
    /// `cable`, `switch`, `host` or `router`.
    pub what: &'static str,
    pub message: String,
    /// The device that was lost or added, or the one that took another's place.
    pub guid: Option<Guid>,
    /// The cables concerned.
    pub before: Vec<[End; 2]>,
    pub after: Vec<[End; 2]>,
}

/// A device's own cables are part of its loss or arrival, and are listed again only if their rate or state differs.
pub fn diff(before: &Topology, after: &Topology) -> Vec<Difference> {
    let mut all = devices(before, after);
    let replaced = all.iter().filter(|difference| difference.change == Change::Replaced);
    let successors: HashMap<_, _> =
        replaced.filter_map(|device| Some((device.before.first()?[0].guid, device.guid?))).collect();
    all.extend(rewired(before, after));
    all.extend(
        before
            .cables()
            .filter_map(|old| compared(after, old, in_its_place(old, before, after, &successors)?)),
    );
    all.sort_by_key(|difference| difference.change);
    all
}

fn devices(before: &Topology, after: &Topology) -> Vec<Difference> {
    let cables = |node: &Node| node.cabled().map(|(near, far)| [near, far]).collect::<Vec<_>>();
    let what = |node: &Node| match node.kind {
        Kind::Switch => "switch",
        Kind::Host => "host",
        Kind::Router => "router",
    };
    let place = |topology: &Topology, node: &Node| match cables(node)[..] {
        [[_, far]] => format!("at {}", topology.label(far)),
        ref all => format!("with {} cables", all.len()),
    };
    let (mut all, mut successors) = (Vec::new(), HashSet::new());
    for old in before.nodes().iter().filter(|node| after.node(node.guid).is_none()) {
        let is_in_its_place = |new: &&Node| {
            before.node(new.guid).is_none()
                && new.kind == old.kind
                && far_ends(new, before) == far_ends(old, after)
        };
        let successor =
            old.cabled().find_map(|(_, far)| after.node(after.peer(far)?.guid)).filter(is_in_its_place);
        successors.extend(successor.map(|new| new.guid));
        let name = format!("{} ({})", old.name(), old.guid);
        let (change, message) = match successor {
            Some(new) => {
                (Change::Replaced, format!("{name} by {} ({}), {}", new.name(), new.guid, place(after, new)))
            }
            None => (Change::Lost, format!("{name}, {}", place(before, old))),
        };
        let (guid, after) = (Some(successor.unwrap_or(old).guid), successor.map(cables).unwrap_or_default());
        all.push(Difference { change, what: what(old), message, guid, before: cables(old), after });
    }
    let added = after
        .nodes()
        .iter()
        .filter(|node| before.node(node.guid).is_none() && !successors.contains(&node.guid));
    all.extend(added.map(|new| Difference {
        change: Change::Added,
        what: what(new),
        message: format!("{} ({}), {}", new.name(), new.guid, place(after, new)),
        guid: Some(new.guid),
        before: Vec::new(),
        after: cables(new),
    }));
    all
}

/// Only those on devices that `other` has too.
fn far_ends(node: &Node, other: &Topology) -> HashSet<End> {
    node.cabled().map(|(_, far)| far).filter(|far| other.node(far.guid).is_some()).collect()
}

/// Cables of `one` that `other` lacks, between devices that both have. An adapter's end comes first.
fn only_in(one: &Topology, other: &Topology) -> Vec<[End; 2]> {
    let is_shared = |ends: &[End; 2]| ends.iter().all(|end| other.node(end.guid).is_some());
    let cables = one
        .cables()
        .map(|cable| cable.ends)
        .filter(|ends| is_shared(ends) && other.peer(ends[0]) != Some(ends[1]));
    cables.map(|[a, b]| if one.is_switch(b.guid) { [a, b] } else { [b, a] }).collect()
}

fn rewired(before: &Topology, after: &Topology) -> Vec<Difference> {
    let (mut lost, mut added, mut all) = (only_in(before, after), only_in(after, before), Vec::new());
    let cable = |change, message, before, after| Difference {
        change,
        what: "cable",
        message,
        guid: None,
        before,
        after,
    };
    // A moved cable is known by what stayed: the adapter's port, either port, or just the two devices.
    type Anchors = fn(&Topology, [End; 2]) -> Vec<(End, Guid)>;
    let rounds: [Anchors; 3] = [
        |topology, [a, _]| if topology.is_switch(a.guid) { Vec::new() } else { vec![(a, a.guid)] },
        |topology, [a, b]| {
            if topology.is_switch(a.guid) { vec![(a, a.guid), (b, b.guid)] } else { Vec::new() }
        },
        |_, [a, b]| vec![(End { guid: a.guid.min(b.guid), port: 0 }, a.guid.max(b.guid))],
    ];
    for anchors in rounds {
        let mut candidates: HashMap<_, Vec<_>> = HashMap::new();
        for &new in &added {
            anchors(after, new)
                .into_iter()
                .for_each(|anchor| candidates.entry(anchor).or_default().push(new));
        }
        let mut taken = HashSet::new();
        lost.retain(|&old| {
            let mut fitting =
                anchors(before, old).into_iter().filter_map(|anchor| candidates.get(&anchor)).flatten();
            let Some(&new) = fitting.find(|&&new| taken.insert(new)) else { return true };
            let message = match old.into_iter().find(|end| new.contains(end)) {
                Some(kept) => {
                    let other = |[a, b]: [End; 2]| if a == kept { b } else { a };
                    format!(
                        "{}: from {} to {}",
                        after.label(kept),
                        before.label(other(old)),
                        after.label(other(new))
                    )
                }
                None => format!("{}: now {}", before.cable_label(old[0]), after.cable_label(new[0])),
            };
            all.push(cable(Change::Moved, message, vec![old], vec![new]));
            all.extend(
                before
                    .cable(old[0])
                    .zip(after.cable(new[0]))
                    .and_then(|(old, new)| compared(after, old, new)),
            );
            false
        });
        added.retain(|new| !taken.contains(new));
    }
    all.extend(
        lost.into_iter().map(|old| cable(Change::Lost, before.cable_label(old[0]), vec![old], Vec::new())),
    );
    all.extend(
        added.into_iter().map(|new| cable(Change::Added, after.cable_label(new[0]), Vec::new(), vec![new])),
    );
    all
}

/// The cable that is where `old` was, even if a new device is at its end.
fn in_its_place<'a>(
    old: Cable,
    before: &Topology,
    after: &'a Topology,
    successors: &HashMap<Guid, Guid>,
) -> Option<Cable<'a>> {
    let [a, b] = old.ends;
    [(a, b), (b, a)].into_iter().find_map(|(near, far)| {
        let new = after.cable(End { guid: *successors.get(&near.guid).unwrap_or(&near.guid), ..near })?;
        let is_exchanged = || after.node(far.guid).is_none() && before.node(new.ends[1].guid).is_none();
        (new.ends[1] == far || is_exchanged()).then_some(new)
    })
}

fn compared(after: &Topology, old: Cable, new: Cable) -> Option<Difference> {
    let (change, was, is) = match (old.rate().zip(new.rate()), old.state().zip(new.state())) {
        (Some((was, is)), _) if is.is_slower_than(was) => (Change::Degraded, was.to_string(), is.to_string()),
        (_, Some((PortState::Active, is))) if is != PortState::Active => {
            (Change::Degraded, "Active".into(), is.name().into())
        }
        (Some((was, is)), _) if was.is_slower_than(is) => (Change::Improved, was.to_string(), is.to_string()),
        _ => return None,
    };
    let message = format!("{}: from {was} to {is}", after.cable_label(new.ends[0]));
    Some(Difference {
        change,
        what: "cable",
        message,
        guid: None,
        before: vec![old.ends],
        after: vec![new.ends],
    })
}
