//! A node that gets its first `slurm.conf` stops fetching Slurm's other files from the controller.

use std::collections::HashMap;

use platform::Platform;
use protocol::Facts;
use slurm::configless::{FOR_ALL, FOR_SLURMD};
use spec::{Cluster, Node, SlurmDefaults};

use super::{Known, Notes};
use crate::derived::options::is_configless;

/// The files that the controller may serve and that `apply` does not write.
pub(crate) fn files(cluster: &Cluster) -> Vec<&'static str> {
    if !is_configless(cluster) {
        return Vec::new();
    }
    let leaves_cgroup = cluster.slurm.defaults == SlurmDefaults::Slurm && cluster.slurm.cgroup.is_none();
    let all = FOR_ALL.into_iter().chain(FOR_SLURMD).chain(leaves_cgroup.then_some("cgroup.conf"));
    all.filter(|&name| name != "topology.conf" || cluster.infiniband.topology.is_none()).collect()
}

pub(super) fn check(cluster: &Cluster, known: &Known, notes: &mut Notes) {
    let names = files(cluster);
    let facts: HashMap<_, _> = known.iter().copied().collect();
    let Some(&controller) = facts.get(&cluster.controller().name) else { return };
    let causes = cluster.nodes.iter().filter_map(|node| {
        let lost = lost_files(&names, node, facts.get(&node.name).copied()?, controller)?.join(", ");
        let cause =
            format!("it would get a slurm.conf of its own, and lose what the controller serves in {lost}");
        (!lost.is_empty()).then_some((&node.name, cause))
    });
    notes.refuse(
        causes,
        "copy those files, and what they include, from the controller to the same folder there",
    );
}

/// `None` for a node that fetches nothing. Contents count, since a package may bring a file of the same name.
fn lost_files(
    names: &[&'static str],
    node: &Node,
    own: &Facts,
    controller: &Facts,
) -> Option<Vec<&'static str>> {
    let (here, there) = (Platform::of(&own.os)?, Platform::of(&controller.os)?);
    let has_slurm = own.slurms.iter().any(|slurm| slurm.prefix == "/usr");
    if !has_slurm || own.paths.exists(&here.slurm_conf()) {
        return None;
    }
    let is_lost = |name: &&'static str| {
        let served = controller.paths.content(&there.slurm_file(name));
        (node.roles.compute || FOR_ALL.contains(name))
            && served.is_some()
            && served != own.paths.content(&here.slurm_file(name))
    };
    Some(names.iter().copied().filter(is_lost).collect())
}
