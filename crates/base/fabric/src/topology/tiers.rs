//! Which switches are leaves, and how far above them the others are.

use std::collections::{BTreeSet, HashMap, VecDeque};

use super::{End, Guid, Kind, Node, Topology};

/// A subnet manager and its standby.
const MANAGEMENT_HOSTS: usize = 2;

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
        let mut counts: Vec<_> = hosts.values().copied().filter(|&count| count > 0).collect();
        counts.sort_unstable();
        let usual = counts.get(counts.len() / 2).copied().unwrap_or(0);
        // A management node is often plugged into a spine or a core, which stays one.
        let is_leaf = |switch: &&Node| {
            let (own, others) = (hosts[&switch.guid], tiers.neighbours(switch));
            let fuller = others.iter().filter(|other| hosts[other] > own).count();
            let with_hosts = others.iter().filter(|other| hosts[other] > 0).count();
            let is_a_spine = fuller >= 2 && fuller * 2 > with_hosts;
            // Below a director a leaf may join pods too. But it has more hosts, and no twin without any.
            let has_an_empty_twin =
                || switches().any(|other| hosts[&other.guid] == 0 && tiers.neighbours(other) == others);
            let is_a_core = || {
                own * 2 <= usual
                    && tiers.joins_pods(&others, |leaf| hosts[&leaf] > own)
                    && (own <= MANAGEMENT_HOSTS || has_an_empty_twin())
            };
            own > 0 && !is_a_spine && !is_a_core()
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

    /// A leaf shares its spines with other leaves. Those of a core are each above leaves of their own.
    fn joins_pods(&self, spines: &BTreeSet<Guid>, is_a_leaf: impl Fn(Guid) -> bool) -> bool {
        let (mut above_leaves, mut shared) = (0, HashMap::<Guid, usize>::new());
        for spine in spines.iter().filter_map(|&spine| self.topology.node(spine)) {
            let mut leaves = self.neighbours(spine);
            leaves.retain(|&other| is_a_leaf(other));
            above_leaves += usize::from(!leaves.is_empty());
            leaves.into_iter().for_each(|leaf| *shared.entry(leaf).or_default() += 1);
        }
        shared.values().max().is_some_and(|most| most * 2 <= above_leaves)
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
