//! Which nodes fetch Slurm's files from the controller. One that gets a `slurm.conf` stops fetching the others too.

use std::collections::{HashMap, HashSet};

use nodeset::NodeName;
use protocol::Facts;
use slurm::configless::{FOR_ALL, FOR_SLURMD};
use spec::{Cluster, Node, SlurmDefaults};

use super::{Known, Notes};
use crate::{
    derived::{configless, options::is_configless},
    installed_slurm::content_in_use,
};

/// The files that the controller may serve and that `apply` does not write.
pub(crate) fn files(cluster: &Cluster) -> Vec<&'static str> {
    if !is_configless(cluster) {
        return Vec::new();
    }
    let leaves_cgroup = cluster.slurm.defaults == SlurmDefaults::Slurm && cluster.slurm.cgroup.is_none();
    let all = FOR_ALL.into_iter().chain(FOR_SLURMD).chain(leaves_cgroup.then_some("cgroup.conf"));
    all.filter(|&name| name != "topology.conf" || cluster.infiniband.topology.is_none()).collect()
}

/// Those that do so now, and the compute nodes that join them.
pub(super) fn fetching(cluster: &Cluster, known: &Known) -> HashSet<NodeName> {
    let facts: HashMap<_, _> = known.iter().copied().collect();
    let does_now = |facts: &Facts| configless::fetches(facts) || configless::runs_without_conf(facts);
    let is_the_custom = is_configless(cluster) && facts.values().any(|facts| does_now(facts));
    let fetches = |node: &&Node| {
        let Some(facts) = facts.get(&node.name).filter(|_| is_the_custom && !node.roles.controller) else {
            return false;
        };
        configless::fetches(facts) || node.roles.compute && !configless::has_own_conf(facts)
    };
    cluster.nodes.iter().filter(fetches).map(|node| node.name.clone()).collect()
}

pub(super) fn check(cluster: &Cluster, known: &Known, fetching: &HashSet<NodeName>, notes: &mut Notes) {
    if !is_configless(cluster) {
        let cause = "it fetches Slurm's files from the controller, which would no longer serve them";
        return notes.refuse_each(
            known,
            |facts| (configless::fetches(facts) && facts.paths.exists(configless::FETCHED)).then(|| cause.to_owned()),
            "keep enable_configless in SlurmctldParameters; or first copy slurm.conf to /etc/slurm there, and take \
             --conf-server out of its daemon's options",
        );
    }
    let names = files(cluster);
    let facts: HashMap<_, _> = known.iter().copied().collect();
    let Some(&controller) = facts.get(&cluster.controller().name) else { return };
    let causes = cluster.nodes.iter().filter(|node| !fetching.contains(&node.name)).filter_map(|node| {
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
    let has_slurm = !own.slurms.is_empty();
    if !has_slurm || configless::has_own_conf(own) {
        return None;
    }
    let is_lost = |name: &&'static str| {
        let served = content_in_use(controller, name);
        (node.roles.compute || FOR_ALL.contains(name))
            && served.is_some()
            && served != content_in_use(own, name)
    };
    Some(names.iter().copied().filter(is_lost).collect())
}
