//! DKMS builds NVIDIA's driver and OFED against these, and no package depends on them.

use protocol::Topic;

use crate::{
    NodePlan,
    context::Context,
    derived::{
        gpus::{awaits_gpu_driver, nvidia_packages},
        rdma::ofed,
    },
};

pub fn plan(plan: &mut NodePlan, at: &Context) {
    let Some(facts) = at.facts() else { return };
    let names = (at.platform.packaging.kernel_headers)(&facts.rdma.stack.kernel);
    let is_building =
        awaits_gpu_driver(at.cluster, at.node, facts) || ofed::is_needed(at.cluster, at.node, facts);
    if is_building && !facts.rdma.stack.has_kernel_headers {
        plan.install_named(&names);
    } else if nvidia_packages(at.cluster, at.node).next().is_some() || Topic::Ofed.is_claimed(facts) {
        plan.packages().spared.extend(names);
    }
}
