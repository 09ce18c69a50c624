//! Keeps each job to its own cores, memory and GPUs.

use std::collections::BTreeSet;

use model::Facts;
use slurm::{
    Version,
    options::{Section, lookup},
};
use spec::{Cluster, Node, SlurmDefaults};

use super::{
    managed,
    option_merge::{Words, line, with_options, words},
    slurm::SLURMD,
    slurm_conf::option,
};
use crate::{NodePlan, Release, Site, blueprint::Context, site::Card};

pub const GRES_CONF: &str = "gres.conf";

pub fn plan(plan: &mut NodePlan, at: &Context) {
    let serves_files = at.node.roles.controller && is_configless(at.cluster);
    if !at.node.roles.compute && !serves_files {
        return;
    }
    let gres = serves_files.then(|| gres_of_all(at.cluster)).flatten().or_else(|| own_gres(at));
    for (name, lines) in [("cgroup.conf", cgroup(at)), (GRES_CONF, gres)] {
        let Some(lines) = lines else { continue };
        let text: String = lines.into_iter().map(|line| line + "\n").collect();
        plan.file(at.machine.release.slurm_file(name), managed(&text)).restarts(&[SLURMD]).bears_on_jobs();
    }
}

/// Nodes may then fetch Slurm's files from the controller, and not read their own.
fn is_configless(cluster: &Cluster) -> bool {
    option(&cluster.slurm.options, "SlurmctldParameters")
        .is_some_and(|list| list.to_ascii_lowercase().contains("enable_configless"))
}

/// Whether `TaskPlugin` is to have `task/cgroup`, where the nodes can.
pub(crate) fn uses_cgroups(cluster: &Cluster) -> bool {
    let chosen = option(&cluster.slurm.options, "TaskPlugin").unwrap_or_default().to_ascii_lowercase();
    !chosen.contains("none")
        && (chosen.contains("cgroup") || cluster.slurm.defaults == SlurmDefaults::Beowright)
}

/// Whether the file makes it certain that a job over its memory is stopped.
pub(crate) fn limits_memory(cluster: &Cluster, site: &Site) -> bool {
    if !site.has_cgroups {
        return site.usage_plugin.is_some() && cluster.slurm.defaults == SlurmDefaults::Beowright;
    }
    let chosen = option(cluster.slurm.cgroup.as_deref().unwrap_or_default(), "ConstrainRAMSpace");
    let is_on = |value: &str| ["yes", "up", "true", "1"].iter().any(|word| word.eq_ignore_ascii_case(value));
    uses_cgroups(cluster) && chosen.map_or(cluster.slurm.defaults == SlurmDefaults::Beowright, is_on)
}

/// `None` leaves the node's file as it is.
fn cgroup(at: &Context) -> Option<Vec<String>> {
    let (slurm, version) = (&at.cluster.slurm, at.machine.slurm);
    let mut ours = Words::new();
    if slurm.defaults == SlurmDefaults::Beowright && at.site.has_cgroups {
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

/// Whether the node has a `gres.conf` of the site's making, which nothing in the cluster file replaces.
pub(crate) fn keeps_own_gres(cluster: &Cluster, node: &Node, facts: &Facts) -> bool {
    let present =
        Release::of(&facts.os).and_then(|release| facts.sight.content(&release.slurm_file(GRES_CONF)));
    cluster.slurm.defaults == SlurmDefaults::Slurm
        && node.gres.is_none()
        && present.is_some_and(|text| !text.text().starts_with(&managed("")))
}

/// `None` leaves the node's file as it is.
fn own_gres(at: &Context) -> Option<Vec<String>> {
    if let Some(lines) = &at.node.gres {
        return Some(lines.iter().map(|words| line(words)).collect());
    }
    let adds_nothing = at.cluster.slurm.defaults == SlurmDefaults::Slurm;
    let cards = &at.site.gpus[at.position];
    if cards.is_empty() || at.facts().is_some_and(|facts| keeps_own_gres(at.cluster, at.node, facts)) {
        return None;
    }
    let line = |card: &Card| {
        let kind: String = card.kind.iter().map(|kind| format!(" Type={kind}")).collect();
        let cores = near_cores(at, card).filter(|_| !adds_nothing).map(|cores| format!(" Cores={cores}"));
        format!("Name=gpu{kind} File=/dev/nvidia{}{}", card.minor, cores.unwrap_or_default())
    };
    Some(cards.iter().map(line).collect())
}

/// The lines that the file gives, each for its nodes. `None` if it gives none.
fn gres_of_all(cluster: &Cluster) -> Option<Vec<String>> {
    let mut all = Vec::new();
    for alike in cluster.nodes.chunk_by(|a, b| a.gres == b.gres) {
        let names = nodeset::fold(alike.iter().map(|node| &node.name));
        let lines = alike[0].gres.as_deref().unwrap_or_default();
        all.extend(lines.iter().map(|words| format!("NodeName={names} {}", line(words))));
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
