//! Whether a node is to get a vendor's OFED.

use protocol::Facts;
use spec::{Cluster, Driver, Node};

use super::is_member;

/// It is asked for and missing, and there is a card for it to drive.
pub fn is_needed(cluster: &Cluster, node: &Node, facts: &Facts) -> bool {
    is_missing(cluster, node, facts) && !has_dropped_card(facts)
}

pub(crate) fn is_missing(cluster: &Cluster, node: &Node, facts: &Facts) -> bool {
    matches!(cluster.infiniband.driver, Some(Driver::Ofed { .. }))
        && facts.rdma.stack.ofed.is_none()
        && facts.rdma.devices.iter().any(|device| device.is_mellanox_adapter())
        && is_member(cluster, node)
}

/// OFED has had no driver for ConnectX-3 since 5.1, and would take the kernel's away.
pub(crate) fn has_dropped_card(facts: &Facts) -> bool {
    facts.rdma.devices.iter().any(|device| device.is_before_connectx_4())
}
