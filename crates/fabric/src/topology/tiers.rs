//! Which switches are leaves, and how far above them the others are.

use std::collections::{BTreeSet, HashMap, VecDeque};

use super::{End, Guid, Kind, Node, Topology};

pub struct Tiers<'a> {
    topology: &'a Topology,
    levels: HashMap<Guid, usize>,
}

impl<'a> Tiers<'a> {
    pub fn new(topology: &'a Topology) -> Self {
        let mut tiers = Self { topology, levels: HashMap::new() };
        let switches = || topology.of_kind(Kind::Switch);
        let hosts: HashMap<_, _> =
            switches().map(|switch| (switch.guid, tiers.hosts(switch).count())).collect();
        // A management node is often plugged into a spine, which stays one.
        let is_leaf = |switch: &&Node| {
            let (own, others) = (hosts[&switch.guid], tiers.neighbours(switch));
            let fuller = others.iter().filter(|other| hosts[other] > own).count();
            own > 0 && (fuller < 2 || fuller * 2 <= others.len())
        };
        let mut leaves: Vec<_> = switches().filter(is_leaf).map(|switch| switch.guid).collect();
        tiers.rise_from(&leaves);
        let empty_leaves: Vec<_> = switches().filter(|switch| tiers.is_cabled_like_a_leaf(switch)).collect();
        if !empty_leaves.is_empty() {
            leaves.extend(empty_leaves.iter().map(|switch| switch.guid));
            tiers.rise_from(&leaves);
        }
        tiers
    }

    fn rise_from(&mut self, leaves: &[Guid]) {
        self.levels = leaves.iter().map(|&leaf| (leaf, 0)).collect();
        let mut pending: VecDeque<_> = leaves.iter().map(|&leaf| (leaf, 0)).collect();
        while let Some((guid, level)) = pending.pop_front() {
            for other in self.topology.node(guid).map(|switch| self.neighbours(switch)).unwrap_or_default() {
                self.levels.entry(other).or_insert_with(|| {
                    pending.push_back((other, level + 1));
                    level + 1
                });
            }
        }
    }

    /// A leaf whose hosts are all off seems to be above its spines.
    fn is_cabled_like_a_leaf(&self, switch: &Node) -> bool {
        let own = self.neighbours(switch);
        let spine =
            own.first().filter(|_| self.level(switch.guid) == 2).and_then(|&spine| self.topology.node(spine));
        let leaves = spine.into_iter().flat_map(|spine| self.below(spine));
        leaves.filter_map(|leaf| self.topology.node(leaf)).any(|leaf| own.is_subset(&self.neighbours(leaf)))
    }

    /// 0 for a leaf, and in a fabric without hosts.
    pub fn level(&self, switch: Guid) -> usize {
        self.levels.get(&switch).copied().unwrap_or(0)
    }

    /// The adapters on a switch, once for each cable.
    pub fn hosts(&self, switch: &'a Node) -> impl Iterator<Item = &'a Node> + use<'a> {
        let topology = self.topology;
        switch.cabled().filter_map(|(_, far)| topology.node(far.guid)).filter(|node| node.is_in_a_machine())
    }

    fn neighbours(&self, switch: &Node) -> BTreeSet<Guid> {
        switch.cabled().map(|(_, far)| far.guid).filter(|&far| self.topology.is_switch(far)).collect()
    }

    pub fn below(&self, switch: &Node) -> BTreeSet<Guid> {
        let mut others = self.neighbours(switch);
        others.retain(|&other| self.level(other) < self.level(switch.guid));
        others
    }

    /// The near and the far end of each cable to a higher switch.
    pub fn uplinks(&self, switch: &Node) -> Vec<(End, End)> {
        switch.cabled().filter(|(_, far)| self.level(far.guid) > self.level(switch.guid)).collect()
    }
}
