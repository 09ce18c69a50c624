//! Keeps each job to its own cores, memory and GPUs.

use slurm::Version;

use super::{managed, slurm::SLURMD};
use crate::{NodePlan, blueprint::Context};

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
        let line = |card: &crate::site::Card| {
            let kind: String = card.kind.iter().map(|kind| format!(" Type={kind}")).collect();
            format!("Name=gpu{kind} File=/dev/nvidia{}\n", card.minor)
        };
        file("gres.conf", cards.iter().map(line).collect());
    }
}
