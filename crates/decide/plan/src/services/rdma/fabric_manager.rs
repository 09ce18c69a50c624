//! NVIDIA's Fabric Manager, without which CUDA does not start on GPUs that are joined by NVSwitches.

use protocol::{Facts, Wanted};
use spec::{Cluster, Node};

use crate::{NodePlan, Stage, blueprint::Context, node_plan::Daemon};

pub(crate) const PROGRAM: &str = "/usr/bin/nv-fabricmanager";
const DAEMON: Daemon = Daemon::new("nvidia-fabricmanager.service", Stage::Drivers);
/// Of `check`. Whoever silences it has seen to the NVSwitches in another way.
pub(crate) const RULE: &str = "gpu-fabric-down";

fn is_needed(node: &Node, facts: &Facts) -> bool {
    let has_gpus =
        node.gpus.as_ref().map_or(facts.gpu_cards > 0, |groups| groups.iter().any(|group| group.count > 0));
    node.roles.compute && has_gpus && facts.rdma.needs_fabric_manager()
}

fn is_silenced(cluster: &Cluster, position: usize) -> bool {
    cluster.expected(position).silenced.iter().any(|rule| rule == RULE)
}

/// Its package must match the driver's source and version, so only the admin can name it.
fn is_provided(cluster: &Cluster, facts: &Facts) -> bool {
    facts.sight.exists(PROGRAM) || is_in_packages(cluster)
}

fn is_in_packages(cluster: &Cluster) -> bool {
    cluster.packages.iter().any(|name| name.contains("fabricmanager") || name.starts_with("nvlink5"))
}

/// Without a driver, Slurm gets no GPU of the node's yet.
pub(crate) fn is_lacking(cluster: &Cluster, position: usize, facts: &Facts) -> bool {
    !facts.gpus.is_empty()
        && is_needed(&cluster.nodes[position], facts)
        && !is_provided(cluster, facts)
        && !is_silenced(cluster, position)
}

pub(super) fn plan(plan: &mut NodePlan, at: &Context) {
    // `packages` go to every node, and the unit fails where it finds no NVSwitch.
    let has_no_use = at.facts().is_some_and(|facts| !facts.rdma.needs_fabric_manager());
    if has_no_use && is_in_packages(at.cluster) && !is_silenced(at.cluster, at.position) {
        plan.packages().held_units.push(DAEMON.unit.trim_end_matches(".service").to_owned());
        plan.service(&DAEMON, Wanted::Off);
    }
    let Some(facts) = at.facts().filter(|facts| is_needed(at.node, facts) && is_provided(at.cluster, facts))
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
