use std::collections::HashSet;

use slurm::{ConfNode, Setting, parse_minutes};

use super::{Notes, Subject, subject::node_lines};
use crate::Rule;

pub const RULE: Rule = Rule {
    id: "conflicting-options",
    summary: "Options contradict each other, or one lacks another that it needs",
    effect: "Slurm refuses to start, or overrules one of them and says so only in its log.",
    detection: "The combinations that Slurm checks at its start: preemption, prolog flags, the kind of \
        selection, accounting, job numbers, controllers, memory defaults, time limits and a node's CPUs.",
    fix: "Change one of the two, as the finding says.",
};

/// The setting at fault if there is one, what is wrong, and the fix.
type Conflict<'a> = (Option<&'a Setting>, &'static str, &'static str);

pub fn check(subject: &Subject, notes: &mut Notes) {
    let errors = preemption(subject).into_iter().chain(refused(subject));
    let errors = errors.map(|(setting, message, fix)| (setting, RULE.error(message).fix(fix)));
    let warnings = overruled(subject).into_iter();
    for (setting, finding) in
        errors.chain(warnings.map(|(setting, message, fix)| (setting, RULE.warning(message).fix(fix))))
    {
        // A misspelt value would also seem to contradict the others.
        if let Some(setting) = setting.filter(|setting| !notes.has(setting)) {
            notes.on(setting, finding);
        }
    }
}

fn preemption(subject: &Subject) -> [Conflict<'_>; 3] {
    let suspend = subject.with_item("PreemptMode", |item| item == "suspend" || item == "on");
    let mode = ["cancel", "requeue"].iter().find_map(|word| subject.with("PreemptMode", word)).or(suspend);
    let plugin = subject.with("PreemptType", "partition_prio").or(subject.with("PreemptType", "qos"));
    [
        (
            mode.filter(|_| plugin.is_none()),
            "this PreemptMode needs a PreemptType",
            "add PreemptType=preempt/partition_prio",
        ),
        (
            plugin.filter(|_| mode.is_none()),
            "this PreemptType needs a PreemptMode",
            "add PreemptMode=REQUEUE",
        ),
        (
            suspend.filter(|_| subject.with("PreemptMode", "gang").is_none()),
            "PreemptMode=SUSPEND needs GANG too",
            "write PreemptMode=SUSPEND,GANG",
        ),
    ]
}

fn refused(subject: &Subject) -> Vec<Conflict<'_>> {
    let conf = subject.conf();
    let has = |key, word| subject.with(key, word).is_some();
    let number = |key| conf.setting(key).and_then(Setting::number);
    let contains = ["contain", "x11", "runinjob"].iter().any(|word| has("PrologFlags", word));
    let is_linear =
        !subject.splits_nodes() && conf.get("SelectType").is_none_or(|name| name == "select/linear");
    let counted = ["cr_core,", "cr_core_memory", "cr_cpu", "cr_socket"].iter().any(|word| {
        conf.get("SelectTypeParameters").is_some_and(|list| format!("{list},").to_lowercase().contains(word))
    });
    let mut hosts = HashSet::new();
    let mut controllers = conf.globals().filter(|setting| setting.is("SlurmctldHost"));
    let never_decays = |setting: &&Setting| parse_minutes(&setting.value) == Ok(Some(0));
    let counts_sockets = |node: &&ConfNode| node.layout().1 > 1 && node.cpus() == node.layout().0;
    let needs_cores = subject.splits_nodes() && subject.since(20, 2) && !subject.since(23, 2);
    vec![
        (
            node_lines(conf)
                .find(counts_sockets)
                .and_then(|node| node.settings.find("CPUs"))
                .filter(|_| needs_cores),
            "with this SelectType and release, CPUs must be the number of cores or of threads",
            "copy the figures that `slurmd -C` prints on the node",
        ),
        (
            controllers.find(|setting| !hosts.insert(setting.value.split('(').next())),
            "this controller is named twice",
            "name the standby here, or remove the line",
        ),
        (
            conf.setting("BackupAddr")
                .filter(|_| conf.get("BackupController").or(conf.get("SlurmctldHost")).is_none()),
            "BackupAddr needs a BackupController",
            "write a SlurmctldHost=NAME(ADDRESS) line for each controller",
        ),
        (
            subject.with("PrologFlags", "nohold").filter(|_| contains),
            "PrologFlags=NoHold does not go with Contain or X11",
            "remove NoHold",
        ),
        (
            subject.with("PrologFlags", "x11").filter(|_| has("ProctrackType", "linuxproc")),
            "PrologFlags=X11 does not go with proctrack/linuxproc",
            "write ProctrackType=proctrack/cgroup",
        ),
        (
            subject.with("JobContainerType", "tmpfs").filter(|_| !contains && subject.since(21, 8)),
            "job_container/tmpfs needs PrologFlags=Contain",
            "add Contain to PrologFlags",
        ),
        (
            (["NamespaceType", "JobContainerType"].iter())
                .find_map(|key| subject.with_plugin(key, "linux").or(subject.with_plugin(key, "tmpfs")))
                .filter(|_| !contains && subject.since(25, 11)),
            "a namespace plugin needs PrologFlags=Contain",
            "add Contain to PrologFlags",
        ),
        (
            conf.setting("MaxJobId")
                .filter(|_| number("MaxJobId").is_some() && number("FirstJobId") > number("MaxJobId")),
            "MaxJobId is below FirstJobId",
            "raise it",
        ),
        (
            conf.setting("SlurmSchedLogLevel")
                .filter(|level| level.number() > Some(0) && conf.get("SlurmSchedLogFile").is_none()),
            "SlurmSchedLogLevel needs a SlurmSchedLogFile",
            "add one",
        ),
        (
            conf.setting("MCSParameters").filter(|_| conf.get("MCSPlugin").is_none()),
            "MCSParameters needs an MCSPlugin",
            "add one",
        ),
        (
            conf.setting("MaxNodeCount").filter(|_| is_linear || has("SelectType", "cons_res")),
            "MaxNodeCount needs select/cons_tres",
            "write SelectType=select/cons_tres",
        ),
        (
            conf.setting("SelectTypeParameters").filter(|_| is_linear && counted),
            "select/linear hands out whole nodes, so it cannot count cores, CPUs or sockets",
            "write SelectType=select/cons_tres",
        ),
        (
            conf.setting("SelectTypeParameters").filter(|_| subject.splits_nodes() && !counted),
            "this SelectType must count cores, CPUs or sockets too",
            "write SelectTypeParameters=CR_Core_Memory",
        ),
        (
            subject
                .with("SelectTypeParameters", "one_task_per_core")
                .filter(|_| has("SelectTypeParameters", "cr_cpu") && subject.since(23, 2)),
            "CR_ONE_TASK_PER_CORE does not go with CR_CPU",
            "count cores, with CR_Core or CR_Core_Memory",
        ),
        (
            subject.with("TopologyPlugin", "tree").filter(|_| is_linear && subject.since(23, 11)),
            "topology/tree does not go with select/linear",
            "write SelectType=select/cons_tres",
        ),
        (
            subject
                .with_item("AccountingStorageTRES", |item| item.contains('/') && item != "fs/disk")
                .filter(|_| !has("AccountingStorageType", "slurmdbd")),
            "recording these resources needs slurmdbd",
            "write AccountingStorageType=accounting_storage/slurmdbd, or remove this line",
        ),
        (
            subject.with("JobAcctGatherParams", "UsePSS").filter(|_| has("JobAcctGatherParams", "NoShared")),
            "UsePSS does not go with NoShared",
            "keep one",
        ),
        (
            conf.setting("PriorityDecayHalfLife")
                .filter(never_decays)
                .filter(|_| conf.get("PriorityUsageResetPeriod").is_none())
                .filter(|_| {
                    conf.get("PriorityType")
                        .map_or(subject.since(23, 11), |name| name.ends_with("multifactor"))
                }),
            "usage that never decays needs a PriorityUsageResetPeriod",
            "add one, such as MONTHLY",
        ),
    ]
}

fn overruled(subject: &Subject) -> Vec<Conflict<'_>> {
    let conf = subject.conf();
    let mut conflicts = vec![
        (
            conf.setting("AccountingStorageEnforce")
                .filter(|_| subject.with("AccountingStorageType", "slurmdbd").is_none()),
            "nothing is enforced without slurmdbd",
            "write AccountingStorageType=accounting_storage/slurmdbd, or remove this line",
        ),
        (
            conf.setting("ControlMachine").filter(|_| conf.get("SlurmctldHost").is_some()),
            "ControlMachine is ignored beside SlurmctldHost",
            "remove it",
        ),
        (
            conf.setting("DefMemPerNode").filter(|_| conf.get("DefMemPerCPU").is_some()),
            "only one of DefMemPerCPU and DefMemPerNode counts",
            "keep one",
        ),
    ];
    for partition in conf.partitions() {
        let minutes = |key| parse_minutes(partition.get(key)?).ok().flatten();
        let is_above =
            minutes("DefaultTime").zip(minutes("MaxTime")).is_some_and(|(usual, most)| usual > most);
        conflicts.push((
            partition.settings.find("DefaultTime").filter(|_| is_above),
            "DefaultTime is above MaxTime, so a job that names no time never starts",
            "lower it",
        ));
    }
    for node in node_lines(conf) {
        let is_overruled =
            |cpus: &&Setting| cpus.number().is_some_and(|count| count != u64::from(node.cpus()));
        conflicts.push((
            node.settings.find("CPUs").filter(is_overruled),
            "CPUs is the number neither of sockets nor of cores nor of threads, so Slurm takes another",
            "copy the figures that `slurmd -C` prints on the node",
        ));
    }
    conflicts
}
