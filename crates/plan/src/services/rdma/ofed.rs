//! A vendor's OFED: left alone where it is installed, and else installed from the packages in its archive.

use model::{Facts, STATE_DIR};
use spec::{Cluster, Driver, Node};

use super::{has_card, is_member};
use crate::{NodePlan, Stage, blueprint::Context, services::managed, stage::Topic};

/// Under [`STATE_DIR`]. `apply` unpacks the archive's packages there.
pub const FOLDER: &str = "ofed";
/// The drivers, their libraries and the usual tools.
const PACKAGE: &str = "mlnx-ofed-basic";

pub(crate) fn is_the_stack(at: &Context) -> bool {
    let is_asked_for = matches!(at.cluster.infiniband.driver, Some(Driver::Ofed { .. }));
    at.facts()
        .map_or(is_asked_for, |facts| facts.rdma.stack.ofed.is_some() || is_due(at.cluster, at.node, facts))
}

/// It is asked for and missing, and there is a card for it to drive.
pub fn is_due(cluster: &Cluster, node: &Node, facts: &Facts) -> bool {
    let is_asked_for = matches!(cluster.infiniband.driver, Some(Driver::Ofed { .. }));
    is_asked_for && facts.rdma.stack.ofed.is_none() && has_card(&facts.rdma) && is_member(cluster, node)
}

pub(super) fn plan(plan: &mut NodePlan, at: &Context) {
    let has_archive = matches!(at.cluster.infiniband.driver, Some(Driver::Ofed { archive: Some(_) }));
    let is_ours = at.facts().map_or(has_archive, |facts| {
        Topic::Ofed.is_claimed(facts) || has_archive && is_due(at.cluster, at.node, facts)
    });
    if !is_ours {
        plan.install(&[]).frozen.extend(["rdma-core", "libibverbs", "ibverbs"].map(str::to_owned));
        return;
    }
    // Once installed, it stays whatever the file says, since the loaded drivers are its.
    let source = format!("deb [trusted=yes] file:{STATE_DIR}/{FOLDER}/packages ./\n");
    plan.file("/etc/apt/sources.list.d/beowright-ofed.list", managed(&source))
        .in_stage(Stage::Base)
        .about(Topic::Ofed);
    plan.install(&[PACKAGE]);
    // DKMS builds the drivers against these.
    if let Some(facts) = at.facts() {
        let headers = format!("linux-headers-{}", facts.rdma.stack.kernel);
        if facts.rdma.stack.ofed.is_none() && !facts.rdma.stack.has_kernel_headers {
            plan.install(&[&headers]);
        }
        plan.spare_packages(&[&headers]);
    }
}
