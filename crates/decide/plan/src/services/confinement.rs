//! Keeps each job to its own cores, memory and GPUs.

use std::collections::BTreeSet;

use slurm::{
    Version,
    options::{Section, lookup},
};
use spec::{Cluster, SlurmDefaults};

use super::{
    option_merge::{Words, line, with_options, words},
    slurm::{SLURMCTLD, SLURMD},
};
use crate::{
    NodePlan,
    context::Context,
    derived::{
        gpus::{GRES_CONF, keeps_own_gres},
        options::{is_configless, option, uses_cgroups},
    },
    site::Card,
    template::managed,
};

pub fn plan(plan: &mut NodePlan, at: &Context) {
    let serves_files = at.node.roles.controller && is_configless(at.cluster);
    if !at.node.roles.compute && !serves_files {
        return;
    }
    let gres = if serves_files { gres_of_all(at) } else { own_gres(at) };
    for (name, lines) in [("cgroup.conf", cgroup(at)), (GRES_CONF, gres)] {
        let Some(lines) = lines else { continue };
        let text: String = lines.into_iter().map(|line| line + "\n").collect();
        // slurmctld reads what it serves only at its start.
        let readers = if serves_files { &[SLURMCTLD, SLURMD][..] } else { &[SLURMD] };
        plan.file(at.servable_file(name), managed(&text)).restarts(readers).bears_on_jobs();
    }
}

/// Whether the file makes it certain that a job over its memory is stopped.
pub(crate) fn limits_memory(cluster: &Cluster) -> bool {
    let chosen = option(cluster.slurm.cgroup.as_deref().unwrap_or_default(), "ConstrainRAMSpace");
    let is_on = |value: &str| ["yes", "up", "true", "1"].iter().any(|word| word.eq_ignore_ascii_case(value));
    uses_cgroups(cluster) && chosen.map_or(cluster.slurm.defaults == SlurmDefaults::Beowright, is_on)
}

/// `None` leaves the node's file as it is.
fn cgroup(at: &Context) -> Option<Vec<String>> {
    let (slurm, version) = (&at.cluster.slurm, at.profile.slurm);
    let mut ours = Words::new();
    if slurm.defaults == SlurmDefaults::Beowright {
        if version < Version::new(23, 11) {
            ours.extend(words([("CgroupAutomount", &"yes")]));
        }
        ours.extend(words([
            ("ConstrainCores", &if at.site.cores_are_real { "yes" } else { "no" }),
            ("ConstrainRAMSpace", &"yes"),
            // Without a limit on swap, a job over its memory would crawl on and slow the others.
            ("ConstrainSwapSpace", &"yes"),
            ("ConstrainDevices", &"yes"),
        ]));
    } else if slurm.cgroup.is_none() {
        return None;
    }
    let mut theirs = slurm.cgroup.clone().unwrap_or_default();
    theirs.retain(|word| lookup(Section::Cgroup, &word.key).is_some_and(|known| known.works_in(version)));
    Some(with_options(ours, &theirs, Section::Cgroup))
}

/// `None` leaves the node's file as it is.
fn own_gres(at: &Context) -> Option<Vec<String>> {
    let is_kept = at.facts().is_some_and(|facts| keeps_own_gres(at.cluster, at.node, facts));
    let has_lines = at.node.gres.is_some() || !at.site.gpus[at.position].is_empty();
    (has_lines && !is_kept).then(|| gres_lines(at, at.position))
}

/// For the node at `position`: the lines that the file gives it, or else one for each of its cards.
fn gres_lines(at: &Context, position: usize) -> Vec<String> {
    if let Some(lines) = &at.cluster.nodes[position].gres {
        return lines.iter().map(|words| line(words)).collect();
    }
    let adds_cores = position == at.position && at.cluster.slurm.defaults == SlurmDefaults::Beowright;
    let line = |card: &Card| {
        let kind: String = card.kind.iter().map(|kind| format!(" Type={kind}")).collect();
        let cores = near_cores(at, card).filter(|_| adds_cores).map(|cores| format!(" Cores={cores}"));
        format!("Name=gpu{kind} File=/dev/nvidia{}{}", card.minor, cores.unwrap_or_default())
    };
    at.site.gpus[position].iter().map(line).collect()
}

/// The file that the controller serves, with every node's lines. `None` leaves it as it is.
fn gres_of_all(at: &Context) -> Option<Vec<String>> {
    let nodes = &at.cluster.nodes;
    let is_the_sites = at.facts().is_some_and(|facts| keeps_own_gres(at.cluster, at.node, facts));
    if is_the_sites && nodes.iter().all(|node| node.gres.is_none()) {
        return None;
    }
    let each: Vec<_> =
        nodes.iter().enumerate().map(|(position, node)| (&node.name, gres_lines(at, position))).collect();
    let mut all = Vec::new();
    for alike in each.chunk_by(|a, b| a.1 == b.1) {
        let names = nodeset::fold(alike.iter().map(|(name, _)| *name));
        all.extend(alike[0].1.iter().map(|line| format!("NodeName={names} {line}")));
    }
    Some(all).filter(|all| !all.is_empty())
}

/// Slurm counts cores socket by socket, whatever numbers the kernel gives them, and takes only whole sockets.
fn near_cores(at: &Context, card: &Card) -> Option<String> {
    let (facts, declared) = (at.facts()?, at.site.hardware[at.position]?);
    let sockets: BTreeSet<_> = facts.rdma.numa_nodes.iter().flat_map(|node| &node.sockets).collect();
    let parameters = option(&at.cluster.slurm.options, "SlurmdParameters").unwrap_or_default();
    if parameters.contains("_as_socket") || sockets.len() != declared.sockets as usize {
        return None;
    }
    let near = facts.rdma.sockets_near(&facts.rdma.gpus.iter().find(|gpu| gpu.minor == card.minor)?.pci);
    let size = declared.cores_per_socket;
    let ranges: Vec<_> =
        near.iter().map(|socket| format!("{}-{}", socket * size, (socket + 1) * size - 1)).collect();
    (1..sockets.len()).contains(&near.len()).then(|| ranges.join(","))
}
