//! A vendor's OFED: left alone where it is installed, and else installed from the packages in its archive.

use platform::Software;
use protocol::{Facts, STATE_DIR, Topic};
use spec::{Cluster, Driver, Node};

use super::is_member;
use crate::{NodePlan, Stage, blueprint::Context, template::managed};

/// Under [`STATE_DIR`]. `apply` unpacks the archive's packages there.
pub const FOLDER: &str = "ofed";

pub(crate) fn is_the_stack(at: &Context) -> bool {
    let is_asked_for = matches!(at.cluster.infiniband.driver, Some(Driver::Ofed { .. }));
    at.facts()
        .map_or(is_asked_for, |facts| facts.rdma.stack.ofed.is_some() || is_due(at.cluster, at.node, facts))
}

/// It is asked for and missing, and there is a card for it to drive.
pub fn is_due(cluster: &Cluster, node: &Node, facts: &Facts) -> bool {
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

pub(super) fn plan(plan: &mut NodePlan, at: &Context) {
    let has_archive = matches!(at.cluster.infiniband.driver, Some(Driver::Ofed { archive: Some(_) }));
    // Once installed, it stays whatever the file says, since the loaded drivers are its.
    let is_ours = at.facts().map_or(has_archive && is_member(at.cluster, at.node), |facts| {
        Topic::Ofed.is_claimed(facts) || has_archive && is_due(at.cluster, at.node, facts)
    });
    if is_ours {
        let source = format!("deb [trusted=yes] file:{STATE_DIR}/{FOLDER}/packages ./\n");
        plan.file("/etc/apt/sources.list.d/beowright-ofed.list", managed(&source))
            .in_stage(Stage::Base)
            .about(Topic::Ofed);
        plan.install(at.platform, &[Software::Ofed]);
    } else if at.facts().is_some_and(|facts| facts.rdma.stack.ofed.is_some()) {
        plan.packages()
            .frozen
            .extend(at.platform.packaging.rdma_prefixes.iter().map(|&prefix| prefix.to_owned()));
    }
}
