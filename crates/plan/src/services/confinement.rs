//! Keeps each job to its own cores, memory and GPUs.

use std::collections::BTreeSet;

use slurm::Version;

use super::{managed, slurm::SLURMD, slurm_conf::option};
use crate::{NodePlan, blueprint::Context, site::Card};

pub fn plan(plan: &mut NodePlan, at: &Context) {
    if !at.node.roles.compute {
        return;
    }
    let mut file = |name, text: String| {
        plan.file(at.machine.release.slurm_file(name), managed(&text)).restarts(&[SLURMD]).bears_on_jobs();
    };
    if at.site.has_cgroups {
        let mounts = if at.machine.slurm < Version::new(23, 11) { "CgroupAutomount=yes\n" } else { "" };
        let cores = if at.site.cores_are_real { "yes" } else { "no" };
        // Without a limit on swap, a job over its memory would crawl on and slow the others.
        let rest = "ConstrainRAMSpace=yes\nConstrainSwapSpace=yes\nConstrainDevices=yes\n";
        file("cgroup.conf", format!("{mounts}ConstrainCores={cores}\n{rest}"));
    }
    let cards = &at.site.gpus[at.position];
    if !cards.is_empty() {
        let line = |card: &Card| {
            let kind: String = card.kind.iter().map(|kind| format!(" Type={kind}")).collect();
            let cores: String = near_cores(at, card).iter().map(|cores| format!(" Cores={cores}")).collect();
            format!("Name=gpu{kind} File=/dev/nvidia{}{cores}\n", card.minor)
        };
        file("gres.conf", cards.iter().map(line).collect());
    }
}

/// Slurm counts cores socket by socket, whatever numbers the kernel gives them, and takes only whole sockets.
fn near_cores(at: &Context, card: &Card) -> Option<String> {
    let (facts, declared) = (at.facts()?, at.site.hardware[at.position]?);
    let sockets: BTreeSet<_> = facts.rdma.numa_nodes.iter().flat_map(|node| &node.sockets).collect();
    let parameters = option(&at.cluster.slurm.options, "SlurmdParameters").unwrap_or_default();
    let is_recounted = parameters.contains("_as_socket")
        || ["Sockets", "Boards", "SocketsPerBoard", "CoresPerSocket"]
            .iter()
            .any(|key| option(&at.node.options, key).is_some());
    if is_recounted || sockets.len() != declared.sockets as usize {
        return None;
    }
    let near = facts.rdma.sockets_near(&facts.rdma.gpus.iter().find(|gpu| gpu.minor == card.minor)?.pci);
    let size = declared.cores_per_socket;
    let ranges: Vec<_> =
        near.iter().map(|socket| format!("{}-{}", socket * size, (socket + 1) * size - 1)).collect();
    (1..sockets.len()).contains(&near.len()).then(|| ranges.join(","))
}
