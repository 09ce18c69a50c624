use super::{Notes, Subject, subject::node_lines};
use crate::Rule;

pub const RULE: Rule = Rule {
    id: "no-default-memory",
    summary: "Slurm hands out memory, but lacks the figures for it",
    effect: "A job that names no memory takes all of its node's, so the other cores stand idle. A node \
        without `RealMemory` has 1 MiB, and takes no job that asks for more.",
    detection: "Memory is counted, and a partition that shares nodes has no `DefMemPerCPU` or \
        `DefMemPerNode`, or a node of several CPUs has no `RealMemory`.",
    fix: "Set `DefMemPerCPU` to a node's memory divided by its CPUs, and `RealMemory` a little below what \
        `slurmd -C` prints.",
};

pub fn check(subject: &Subject, notes: &mut Notes) {
    if !subject.counts_memory() {
        return;
    }
    for node in node_lines(subject.conf()).filter(|node| node.cpus() > 1 && node.get("RealMemory").is_none())
    {
        let finding = RULE.warning("without RealMemory, Slurm has 1 MiB to hand out on these nodes");
        notes.on(node.settings.head(), finding.fix("add it, a little below what `slurmd -C` prints there"));
    }
    for (partition, nodes) in subject.shared_partitions() {
        let shares = nodes.iter().filter(|node| node.cpus() > 1);
        let share = shares
            .filter_map(|node| Some(node.settings.find("RealMemory")?.number()? / u64::from(node.cpus())));
        if let Some(share) = share.min()
            && ["DefMemPerCPU", "DefMemPerNode", "DefMemPerGPU"]
                .iter()
                .all(|key| subject.default_of(partition, key).is_none())
        {
            let message =
                format!("in {}, a job that names no memory takes all of its node's", partition.name);
            notes.on(
                partition.settings.head(),
                RULE.warning(message).fix(format!("add DefMemPerCPU={}", share.max(1))),
            );
        }
    }
}
