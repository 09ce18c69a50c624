//! The evidence, arranged for the questions that the rules ask.

use std::collections::{BTreeMap, HashMap, HashSet};

use fabric::{
    End, Evidence, Guid, Kind, Node, Tiers, Topology,
    counters::{Change, Counter, Reading},
    managers::Role,
};
use spec::Cluster;

use super::{
    Scope,
    shortfall::{self, Shortfall},
};

pub struct View<'a> {
    pub evidence: &'a Evidence,
    pub topology: &'a Topology,
    pub scope: Option<&'a Scope<'a>>,
    /// Only if it describes this subnet.
    pub cluster: Option<&'a Cluster>,
    pub baseline: Option<&'a Topology>,
    pub tiers: Tiers<'a>,
    pub shortfalls: Vec<Shortfall>,
    pub changes: BTreeMap<End, &'a Change>,
    /// Ports of which the baseline knows no better.
    pub doubtful: HashSet<End>,
    earlier: HashMap<End, &'a Reading>,
    /// The other end of each missing uplink, where the rest of the tree leaves no doubt.
    inferred: HashMap<End, End>,
    /// By port number: how many leaves have a host there, and how many a switch.
    customs: HashMap<u8, (usize, usize)>,
}

pub struct Rise {
    pub count: u128,
    pub seconds: f64,
}

impl<'a> View<'a> {
    pub fn new(evidence: &'a Evidence, scope: Option<&'a Scope<'a>>) -> Self {
        let (topology, baseline) = (&evidence.topology, evidence.baseline.as_ref());
        let tiers = Tiers::new(topology);
        let changes: BTreeMap<_, _> = evidence
            .counters
            .iter()
            .flat_map(|seen| &seen.ports)
            .map(|change| (change.now.end, change))
            .collect();
        let was_up = |end| changes.get(&end).is_some_and(|change| change.now.counters.shows_a_link());
        let shortfalls = shortfall::find(topology, &tiers, was_up);
        let cables = shortfalls.iter().filter_map(Shortfall::cable);
        let mut customs: HashMap<_, (usize, usize)> = HashMap::new();
        for (near, far) in topology
            .of_kind(Kind::Switch)
            .filter(|switch| tiers.level(switch.guid) == 0)
            .flat_map(Node::cabled)
        {
            let (hosts, switches) = customs.entry(near.port).or_default();
            *(if topology.is_switch(far.guid) { switches } else { hosts }) += 1;
        }
        Self {
            evidence,
            topology,
            scope,
            cluster: scope.filter(|scope| scope.exemption().is_none()).map(|scope| scope.cluster),
            baseline: baseline.map(|snapshot| &snapshot.topology),
            earlier: baseline
                .and_then(|snapshot| snapshot.counters.as_ref())
                .map(|sweep| sweep.by_port())
                .unwrap_or_default(),
            inferred: cables.flat_map(|[a, b]| [(a, b), (b, a)]).collect(),
            tiers,
            shortfalls,
            changes,
            customs,
            doubtful: HashSet::new(),
        }
    }

    /// Whether the ports' states are known, as they are not from a dump.
    pub fn has_states(&self) -> bool {
        self.topology.addressable_ports().any(|(_, port)| port.status.is_some())
    }

    pub fn has_master(&self) -> bool {
        self.evidence.managers.iter().flatten().any(|manager| manager.is(Role::Master))
    }

    /// Whether counters were read twice.
    pub fn has_rates(&self) -> bool {
        self.evidence.counters.is_some() && (self.evidence.managers.is_some() || !self.earlier.is_empty())
    }

    /// While we watched; or else since the baseline, if by at least `per_hour`.
    pub fn rise(&self, change: &Change, counter: Counter, per_hour: f64) -> Option<Rise> {
        let of = |change: &Change| {
            Some(Rise {
                count: change.rise.get(counter).filter(|&count| count > 0)?,
                seconds: change.seconds,
            })
        };
        let slowly = || of(&change.now.since(self.earlier.get(&change.now.end).copied()));
        of(change).or_else(|| slowly().filter(|rise| rise.count as f64 * 3600.0 >= per_hour * rise.seconds))
    }

    /// Whether the port's counters show that it has had a link.
    pub fn was_up(&self, end: End) -> bool {
        self.changes.get(&end).is_some_and(|change| change.now.counters.shows_a_link())
    }

    /// Where the cable at `end` leads, or should.
    pub fn far_end(&self, end: End) -> Option<End> {
        let before = || self.baseline?.peer(end);
        self.topology.peer(end).or_else(before).or_else(|| self.inferred.get(&end).copied())
    }

    pub fn ends(&self, end: End) -> impl Iterator<Item = End> + use<> {
        [end].into_iter().chain(self.far_end(end))
    }

    /// A device that is there, or was.
    pub fn node(&self, guid: Guid) -> Option<&'a Node> {
        self.topology.node(guid).or_else(|| self.baseline?.node(guid))
    }

    fn topology_with(&self, guid: Guid) -> &'a Topology {
        self.baseline.filter(|_| self.topology.node(guid).is_none()).unwrap_or(self.topology)
    }

    pub fn name(&self, guid: Guid) -> String {
        self.topology_with(guid).unique_name(guid).into_owned()
    }

    pub fn label(&self, end: End) -> String {
        self.topology_with(end.guid).label(end)
    }

    /// Both ends, where the far one is known.
    pub fn cable(&self, end: End) -> String {
        self.ends(end).map(|end| self.label(end)).collect::<Vec<_>>().join(" <-> ")
    }

    /// The machines at either end of the cable.
    pub fn hosts(&self, end: End) -> impl Iterator<Item = &'a str> {
        self.ends(end).filter_map(|end| self.node(end.guid)?.host_name())
    }

    /// Whether a host is to be expected at this port of a switch; `None` if nothing tells.
    pub fn leads_to_a_host(&self, end: End) -> Option<bool> {
        if let Some(far) = self.far_end(end).and_then(|far| self.node(far.guid)) {
            return Some(!far.is_switch());
        }
        if self.tiers.level(end.guid) > 0 {
            return Some(false);
        }
        self.customs.get(&end.port).map(|(hosts, switches)| hosts > switches)
    }

    /// The ports of switches at which no cable was found.
    pub fn loose_ports(&self) -> impl Iterator<Item = End> {
        let ports = self.topology.of_kind(Kind::Switch).flat_map(Node::outer_ports);
        ports.filter(|(_, port)| port.peer.is_none()).map(|(end, _)| end)
    }

    /// The hosts of the baseline that have gone together with `device`, itself included.
    pub fn lost_with(&self, device: Guid) -> Vec<&'a str> {
        let (mut seen, mut pending, mut hosts) = (HashSet::new(), vec![device], Vec::new());
        while let Some(guid) = pending.pop() {
            if let Some(node) =
                self.node(guid).filter(|_| self.topology.node(guid).is_none() && seen.insert(guid))
            {
                hosts.extend(node.host_name());
                pending.extend(node.cabled().filter(|_| node.is_switch()).map(|(_, far)| far.guid));
            }
        }
        hosts.sort_by(|a, b| fabric::natural_order(a, b));
        hosts.dedup();
        hosts
    }
}
