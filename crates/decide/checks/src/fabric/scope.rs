//! Whether the cluster file speaks of this subnet. A site may have several, such as rails, or one for storage.

use std::{collections::HashSet, sync::Arc};

use fabric::{Evidence, Node, Topology};
use spec::{Cluster, NodeLink};

use super::link_degraded::declared_links;

pub fn declares_infiniband(cluster: &Cluster) -> bool {
    cluster.infiniband.link.or(cluster.infiniband.switch_link).is_some()
        || cluster.nodes.iter().any(|node| matches!(node.link, NodeLink::Own(_)))
        || cluster.sets_up_infiniband()
}

/// What one subnet has of the cluster file.
#[derive(Debug, Default)]
pub struct Census {
    /// The file's nodes that are there, in lower case.
    nodes: HashSet<String>,
    has_most_nodes: bool,
    /// At most half of their links are slower than the file says.
    is_at_rate: bool,
}

impl Census {
    pub fn take(cluster: &Cluster, topology: &Topology) -> Self {
        let cabled = cluster.nodes.iter().filter(|node| node.link != NodeLink::Absent);
        let declared: HashSet<_> = cabled.map(|node| node.name.as_str().to_lowercase()).collect();
        let (wanted, mut nodes, mut links, mut slow) = (declared_links(cluster), HashSet::new(), 0, 0);
        let named = |adapter| Some((adapter, Node::host_name(adapter)?.to_lowercase()));
        for (adapter, name) in
            topology.nodes().iter().filter_map(named).filter(|(_, name)| declared.contains(name))
        {
            for rate in adapter.cabled().filter_map(|(end, _)| topology.cable(end)?.rate()) {
                links += 1;
                slow += usize::from(wanted.get(&name).is_some_and(|&wanted| rate.is_slower_than(wanted)));
            }
            nodes.insert(name);
        }
        Self { has_most_nodes: nodes.len() * 2 > declared.len(), is_at_rate: slow * 2 <= links, nodes }
    }

    fn likeness(&self) -> (bool, bool, usize) {
        (self.has_most_nodes, self.is_at_rate, self.nodes.len())
    }
}

pub struct Scope<'a> {
    pub cluster: &'a Cluster,
    pub own: Arc<Census>,
    /// The other subnets that are watched. `None` for one that has never been seen.
    pub others: Vec<Option<Arc<Census>>>,
}

impl<'a> Scope<'a> {
    /// For a subnet that is looked at by itself.
    pub fn alone(cluster: &'a Cluster, evidence: &Evidence) -> Self {
        let topologies =
            evidence.baseline.iter().map(|baseline| &baseline.topology).chain([&evidence.topology]);
        let fullest = topologies
            .map(|topology| Census::take(cluster, topology))
            .max_by_key(|census| census.nodes.len());
        Self { cluster, own: Arc::new(fullest.unwrap_or_default()), others: Vec::new() }
    }

    /// Why the file's nodes, rates and subnet managers are not held against this subnet, if they are not.
    pub(super) fn exemption(&self) -> Option<&'static str> {
        let may_fit_better = |other: &Option<Arc<Census>>| {
            other.as_ref().is_none_or(|other| other.likeness() > self.own.likeness())
        };
        if self.own.has_most_nodes && self.own.is_at_rate {
            None
        } else if self.others.iter().any(may_fit_better) {
            Some("the cluster file seems to describe another subnet")
        } else if declares_infiniband(self.cluster) {
            None
        } else {
            Some("the cluster file declares no InfiniBand, and this fabric does not have most of its nodes")
        }
    }

    pub(super) fn is_elsewhere(&self, lower_case_name: &str) -> bool {
        self.others.iter().flatten().any(|other| other.nodes.contains(lower_case_name))
    }

    pub(super) fn has_seen_all_subnets(&self) -> bool {
        self.others.iter().all(Option::is_some)
    }
}
