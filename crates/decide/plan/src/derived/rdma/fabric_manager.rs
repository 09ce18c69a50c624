//! Whether a node needs NVIDIA's Fabric Manager, and has it.

use protocol::Facts;
use spec::{Cluster, Node};

pub(crate) const PROGRAM: &str = "/usr/bin/nv-fabricmanager";
/// Of `check`. Whoever silences it has seen to the NVSwitches in another way.
pub(crate) const RULE: &str = "gpu-fabric-down";

pub(crate) fn is_needed(node: &Node, facts: &Facts) -> bool {
    let has_gpus =
        node.gpus.as_ref().map_or(facts.gpu_cards > 0, |groups| groups.iter().any(|group| group.count > 0));
    node.roles.compute && has_gpus && facts.rdma.needs_fabric_manager()
}

pub(crate) fn is_silenced(cluster: &Cluster, position: usize) -> bool {
    cluster.expected(position).silenced.iter().any(|rule| rule == RULE)
}

/// Its package must match the driver's source and version, so only the admin can name it.
pub(crate) fn is_provided(cluster: &Cluster, node: &Node, facts: &Facts) -> bool {
    facts.paths.exists(PROGRAM) || is_in_packages(cluster, node)
}

pub(crate) fn is_in_packages(cluster: &Cluster, node: &Node) -> bool {
    cluster.packages_of(node).any(|name| name.contains("fabricmanager") || name.starts_with("nvlink5"))
}

/// Without a driver, Slurm gets no GPU of the node's yet.
pub(crate) fn is_lacking(cluster: &Cluster, position: usize, facts: &Facts) -> bool {
    !facts.gpus.is_empty()
        && is_needed(&cluster.nodes[position], facts)
        && !is_provided(cluster, &cluster.nodes[position], facts)
        && !is_silenced(cluster, position)
}
