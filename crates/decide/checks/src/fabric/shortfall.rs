//! Finds missing uplinks without a baseline, by comparing each switch with its like.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fabric::{End, Guid, Kind, Node, Tiers, Topology};

pub struct Shortfall {
    pub switch: Guid,
    pub has: usize,
    pub usual: usize,
    /// The switches that it does reach.
    pub above: BTreeSet<Guid>,
    /// Its free ports that are uplinks on the others.
    pub near: Vec<End>,
    /// Free ports of the switches to which it has fewer cables than its neighbour has.
    pub far: Vec<End>,
}

impl Shortfall {
    pub fn cable(&self) -> Option<[End; 2]> {
        match (&self.near[..], &self.far[..]) {
            (&[near], &[far]) => Some([near, far]),
            _ => None,
        }
    }

    pub fn ends(&self) -> impl Iterator<Item = End> {
        self.near.iter().chain(&self.far).copied()
    }
}

/// Where several ports could be meant, those for which `was_up` holds are taken.
pub fn find(topology: &Topology, tiers: &Tiers, was_up: impl Fn(End) -> bool) -> Vec<Shortfall> {
    let mut classes: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for switch in topology.of_kind(Kind::Switch) {
        let (level, uplinks) = (tiers.level(switch.guid), tiers.uplinks(switch).len());
        if uplinks > 0 && (level > 0 || tiers.hosts(switch).next().is_some()) {
            classes.entry((level, switch.port_count())).or_default().push((switch, uplinks));
        }
    }
    let mut shortfalls = Vec::new();
    for class in classes.values() {
        let Some(usual) = usual_uplinks(class) else { continue };
        let whole: HashMap<_, _> = class
            .iter()
            .filter(|(_, uplinks)| *uplinks == usual)
            .map(|&(switch, _)| (switch.guid, switch))
            .collect();
        let Some(&(any_whole, _)) = class.iter().find(|(_, uplinks)| *uplinks == usual) else { continue };
        for &(switch, has) in class.iter().filter(|(_, uplinks)| *uplinks < usual) {
            // A leaf for a few management nodes has few uplinks by design.
            if tiers.level(switch.guid) == 0 && has * 2 < usual && tiers.hosts(switch).count() <= 2 * has {
                continue;
            }
            let above: BTreeSet<_> = tiers.uplinks(switch).iter().map(|(_, far)| far.guid).collect();
            let mut siblings =
                above.iter().filter_map(|&guid| topology.node(guid)).flat_map(|upper| tiers.below(upper));
            let sibling = siblings.find_map(|guid| whole.get(&guid).copied());
            let usual_ports = tiers
                .uplinks(sibling.unwrap_or(any_whole))
                .into_iter()
                .map(|(near, _)| switch.end(near.port));
            let near = usual_ports.filter(|&end| topology.peer(end).is_none()).collect();
            let far =
                sibling.map(|sibling| far_candidates(topology, tiers, switch, sibling)).unwrap_or_default();
            let [near, far] = [near, far].map(|ends| preferring(ends, &was_up));
            shortfalls.push(Shortfall { switch: switch.guid, has, usual, above, near, far });
        }
    }
    shortfalls
}

/// Cables fail more often than they are added, so the highest common count wins. One switch alone is no custom,
/// unless the others have none either.
fn usual_uplinks(class: &[(&Node, usize)]) -> Option<usize> {
    let mut tally: BTreeMap<usize, usize> = BTreeMap::new();
    class.iter().for_each(|&(_, uplinks)| *tally.entry(uplinks).or_default() += 1);
    let highest_of = |least: usize| tally.iter().rfind(|(_, switches)| **switches >= least);
    let usual = highest_of((class.len() / 4 + 1).max(2)).or_else(|| highest_of(class.len().div_ceil(4)));
    usual.map(|(&uplinks, _)| uplinks)
}

fn far_candidates(topology: &Topology, tiers: &Tiers, switch: &Node, sibling: &Node) -> Vec<End> {
    let own = tiers.uplinks(switch);
    let mut lacking: BTreeMap<Guid, i32> = BTreeMap::new();
    tiers.uplinks(sibling).iter().for_each(|(_, far)| *lacking.entry(far.guid).or_default() += 1);
    own.iter().for_each(|(_, far)| *lacking.entry(far.guid).or_default() -= 1);
    let uppers =
        lacking.iter().filter(|(_, cables)| **cables > 0).filter_map(|(&guid, _)| topology.node(guid));
    let free = uppers.flat_map(Node::outer_ports).filter(|(_, port)| port.peer.is_none()).map(|(end, _)| end);
    // A switch is usually plugged into the same ports of all those above it.
    preferring(free.collect(), |end| own.iter().any(|(_, far)| far.port == end.port))
}

/// Those that fit, unless none does.
pub fn preferring(ends: Vec<End>, fits: impl Fn(End) -> bool) -> Vec<End> {
    let fitting: Vec<_> = ends.iter().copied().filter(|&end| fits(end)).collect();
    if fitting.is_empty() { ends } else { fitting }
}
