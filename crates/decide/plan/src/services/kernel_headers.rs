//! DKMS builds NVIDIA's driver and OFED against these, and apt does not bring them unasked.

use super::rdma::ofed;
use crate::{NodePlan, blueprint::Context, stage::Topic, survey};

pub fn plan(plan: &mut NodePlan, at: &Context) {
    let Some(facts) = at.facts() else { return };
    let kernel = &facts.rdma.stack.kernel;
    // The flavour, such as `cloud-amd64`, has a package that follows each new kernel.
    let flavour: Vec<_> =
        kernel.split('-').skip_while(|part| part.starts_with(|c: char| c.is_ascii_digit())).collect();
    let names = [kernel.clone(), flavour.join("-")].map(|name| format!("linux-headers-{name}"));
    let names = names.each_ref().map(String::as_str);
    let is_building =
        survey::awaits_gpu_driver(at.cluster, facts) || ofed::is_due(at.cluster, at.node, facts);
    if is_building && !facts.rdma.stack.has_kernel_headers && !flavour.is_empty() {
        plan.install(&names);
    } else if survey::nvidia_packages(at.cluster).next().is_some() || Topic::Ofed.is_claimed(facts) {
        plan.spare_packages(&names);
    }
}
