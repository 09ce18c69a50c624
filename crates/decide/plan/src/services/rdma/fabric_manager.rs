//! NVIDIA's Fabric Manager, without which CUDA does not start on GPUs that are joined by NVSwitches.

use protocol::Wanted;

use crate::{
    NodePlan, Stage,
    context::Context,
    derived::rdma::fabric_manager::{is_in_packages, is_needed, is_provided, is_silenced},
    node_plan::Daemon,
};

const DAEMON: Daemon = Daemon::new("nvidia-fabricmanager.service", Stage::Drivers);

pub(super) fn plan(plan: &mut NodePlan, at: &Context) {
    // `packages` go to every node, and the unit fails where it finds no NVSwitch.
    let has_no_use = at.facts().is_some_and(|facts| !facts.rdma.needs_fabric_manager());
    if has_no_use && is_in_packages(at.cluster, at.node) && !is_silenced(at.cluster, at.position) {
        plan.packages().held_units.push(DAEMON.unit.trim_end_matches(".service").to_owned());
        plan.service(&DAEMON, Wanted::Off);
    }
    let Some(facts) =
        at.facts().filter(|facts| is_needed(at.node, facts) && is_provided(at.cluster, at.node, facts))
    else {
        return;
    };
    let wanted = if is_silenced(at.cluster, at.position) {
        Wanted::Current
    } else if facts.gpus.is_empty() {
        // It ends at once where the driver is not loaded.
        Wanted::AtBoot
    } else {
        Wanted::On
    };
    plan.service(&DAEMON, wanted);
}
