use slurm::{Dialect, Setting};

use super::{Notes, Subject, subject::gpus};
use crate::Rule;

pub const RULE: Rule = Rule {
    id: "shared-nodes-unconfined",
    summary: "Jobs share nodes, and nothing keeps each to its part",
    effect: "One job can use every core, fill the memory or take a GPU that Slurm gave to another, which \
        then crawls or is killed.",
    detection: "A partition lets several jobs onto a node, and `TaskPlugin`, `SelectTypeParameters` and \
        `cgroup.conf` do not confine cores, memory or GPUs. Cores are left out with `config_overrides`, \
        where they may not exist.",
    fix: "Set `TaskPlugin=task/cgroup,task/affinity` and `SelectTypeParameters=CR_Core_Memory`, and in \
        `cgroup.conf` `ConstrainCores`, `ConstrainRAMSpace` and `ConstrainDevices`. Or give out whole \
        nodes with `OverSubscribe=EXCLUSIVE`.",
};

pub fn check(subject: &Subject, notes: &mut Notes) {
    let shared = subject.shared_partitions();
    let Some((first, _)) = shared.first() else { return };
    let has = |key, word| subject.with(key, word).is_some();
    let (uses_cgroups, cgroup) =
        (subject.with_plugin("TaskPlugin", "cgroup").is_some(), subject.survey(Dialect::Cgroup));
    if uses_cgroups && cgroup.is_none() {
        return notes.skip(&RULE, "there is no cgroup.conf beside slurm.conf");
    }
    let constrains = |key| {
        uses_cgroups && cgroup.and_then(|file| file.conf.setting(key)).and_then(Setting::switch) == Some(true)
    };
    let holds_cores = constrains("ConstrainCores")
        || subject.with_plugin("TaskPlugin", "affinity").is_some()
        || has("SlurmdParameters", "config_overrides");
    let holds_memory = constrains("ConstrainRAMSpace") || has("JobAcctGatherParams", "OverMemoryKill");
    let has_gpus = shared.iter().flat_map(|(_, nodes)| nodes).any(|node| gpus(node) > 0);
    let parts = [
        (!holds_cores, "cores", "ConstrainCores=yes"),
        (!holds_memory || !subject.counts_memory(), "memory", "ConstrainRAMSpace=yes"),
        (has_gpus && !constrains("ConstrainDevices"), "GPUs", "ConstrainDevices=yes"),
    ];
    let (loose, keys): (Vec<_>, Vec<_>) =
        parts.iter().filter(|part| part.0).map(|&(_, what, key)| (what, key)).unzip();
    if loose.is_empty() {
        return;
    }
    let steps = [
        (!uses_cgroups).then(|| "write TaskPlugin=task/cgroup,task/affinity".to_owned()),
        (!subject.counts_memory()).then(|| "write SelectTypeParameters=CR_Core_Memory".to_owned()),
        Some(format!("have {} in cgroup.conf", keys.join(", "))),
    ];
    let finding = RULE
        .warning(format!("jobs share nodes, and are not kept to their own {}", loose.join(" or ")))
        .fix(steps.into_iter().flatten().collect::<Vec<_>>().join("; "));
    let cause = ["TaskPlugin", "SelectType"].iter().find_map(|key| subject.conf().setting(key));
    notes.on(cause.unwrap_or(first.settings.head()), finding);
}
