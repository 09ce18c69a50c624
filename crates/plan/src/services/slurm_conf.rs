//! Writes `slurm.conf`.

use std::collections::{BTreeMap, BTreeSet};

use model::Hardware;
use slurm::{
    Version, format_minutes,
    options::{self, Scope},
};
use spec::{Cluster, Node, NodeAccess, Partition, Sharing, SlurmOption};

use super::{
    accounting, health, managed,
    option_merge::{Words, with_options, words},
    partitions::Defaults,
    slurm::{SLURMCTLD, SLURMD, TASK_PROLOG},
};
use crate::{Refusal, Site, site::Card};

/// In minutes: Slurm's default, and the most that it accepts.
const BACKFILL_WINDOWS: (u32, u32) = (24 * 60, 30 * 24 * 60);
/// With more nodes, a backfill plan by the minute takes too long to make.
const NODES_PLANNED_BY_THE_MINUTE: usize = 100;

pub fn option<'a>(options: &'a [SlurmOption], key: &str) -> Option<&'a str> {
    options.iter().find(|option| option.key == key).map(|option| option.value.as_str())
}

pub(crate) fn overrides_hardware(cluster: &Cluster) -> bool {
    let options = &cluster.slurm.options;
    option(options, "SlurmdParameters")
        .is_some_and(|list| list.to_ascii_lowercase().contains("config_overrides"))
        || option(options, "FastSchedule") == Some("2")
}

pub fn log_file(cluster: &Cluster, site: &Site, daemon: &str) -> String {
    let chosen =
        option(&cluster.slurm.options, if daemon == SLURMD { "SlurmdLogFile" } else { "SlurmctldLogFile" });
    chosen.map_or_else(
        || format!("/var/log/{}/{daemon}.log", site.controller.release.slurm_folder),
        str::to_owned,
    )
}

/// What Slurm may hand out on a node.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Size {
    pub cpus: u64,
    pub memory_mib: u64,
}

impl Size {
    /// With as many CPUs as cores, a task gets a whole core and `-c` counts cores, hyper-threads or not.
    pub fn of(node: &Node, hardware: Hardware) -> Self {
        let number = |key| option(&node.options, key).and_then(|value| value.parse().ok());
        Self {
            cpus: number("CPUs").unwrap_or(hardware.cores().into()),
            memory_mib: number("RealMemory").unwrap_or(hardware.job_memory_mib()),
        }
    }
}

pub fn render(cluster: &Cluster, site: &Site) -> String {
    let sections = [globals(cluster, site), node_lines(cluster, site), partition_lines(cluster, site)];
    managed(&sections.map(|lines| lines.join("\n") + "\n").join("\n"))
}

fn globals(cluster: &Cluster, site: &Site) -> Vec<String> {
    let mut ours = words([("ClusterName", &cluster.name)]);
    for host in [cluster.controller()].into_iter().chain(cluster.standby()) {
        ours.extend(words([("SlurmctldHost", &format!("{}({})", host.name, host.address))]));
    }
    let task_plugins = match (site.has_cgroups, site.cores_are_real) {
        (true, true) => "task/cgroup,task/affinity",
        (true, false) => "task/cgroup",
        (false, true) => "task/affinity",
        (false, false) => "task/none",
    };
    ours.extend(words([
        ("SlurmUser", &"slurm"),
        ("AuthType", &"auth/munge"),
        ("StateSaveLocation", &site.roster.state_dir),
        ("SlurmdSpoolDir", &site.roster.spool_dir),
        ("SlurmctldLogFile", &log_file(cluster, site, SLURMCTLD)),
        ("SlurmdLogFile", &log_file(cluster, site, SLURMD)),
        ("SlurmctldPidFile", &"/run/slurmctld.pid"),
        ("SlurmdPidFile", &"/run/slurmd.pid"),
        // A node that comes back from a reboot takes jobs again with no command typed.
        ("ReturnToService", &2),
        ("SchedulerType", &"sched/backfill"),
        ("SchedulerParameters", &backfill(cluster)),
        ("SelectType", &"select/cons_tres"),
        ("SelectTypeParameters", &"CR_Core_Memory"),
        ("ProctrackType", &if site.has_cgroups { "proctrack/cgroup" } else { "proctrack/linuxproc" }),
        ("TaskPlugin", &task_plugins),
        ("TaskProlog", &TASK_PROLOG),
        ("MpiDefault", &if site.has_pmix { "pmix" } else { "none" }),
        ("PropagateResourceLimitsExcept", &"MEMLOCK"),
    ]));
    let wanted = [
        (cluster.standby().is_some(), "SlurmctldTimeout", "30"),
        (site.gpus.iter().any(|cards| !cards.is_empty()), "GresTypes", "gpu"),
        (cluster.infiniband.topology.is_some(), "TopologyPlugin", "topology/tree"),
        // A login is adopted into the step that this gives each job.
        (cluster.slurm.node_access == NodeAccess::Jobs, "PrologFlags", "contain"),
    ];
    ours.extend(wanted.into_iter().filter(|word| word.0).flat_map(|(_, key, value)| words([(key, &value)])));
    if cluster.health.policy.is_some() {
        let interval = &cluster.health.interval_seconds;
        ours.extend(words([("HealthCheckProgram", &health::PROGRAM), ("HealthCheckInterval", interval)]));
    }
    ours.extend(site.roster.first_job_id.iter().flat_map(|id| words([("FirstJobId", id)])));
    ours.extend(records(cluster, site));
    if option(&cluster.slurm.options, "SelectType") == Some("select/linear") {
        ours.retain(|(key, _)| key != "SelectTypeParameters");
    }
    with_options(ours, &cluster.slurm.options, Scope::Global)
}

/// A job that reaches past the window could start although it delays a larger one.
fn backfill(cluster: &Cluster) -> String {
    let (least, most) = BACKFILL_WINDOWS;
    let longest =
        cluster.slurm.partitions.iter().map(|partition| partition.max_minutes.unwrap_or(most)).max();
    let window = longest.unwrap_or(most).clamp(least, most);
    let seconds =
        if cluster.nodes.len() > NODES_PLANNED_BY_THE_MINUTE && window > 2 * least { 300 } else { 60 };
    format!("bf_continue,bf_window={window},bf_resolution={seconds}")
}

/// Beside the queue, so that a standby writes on in the same file.
pub(crate) fn history_file(site: &Site) -> String {
    format!("{}/job-history.txt", site.roster.state_dir)
}

/// Where ended jobs are written down, and what follows from that.
fn records(cluster: &Cluster, site: &Site) -> Words {
    let mut ours = Words::new();
    if option(&cluster.slurm.options, "JobCompType").is_none() {
        ours.extend(words([("JobCompType", &"jobcomp/filetxt"), ("JobCompLoc", &history_file(site))]));
    }
    ours.extend(site.usage_plugin.iter().flat_map(|plugin| words([("JobAcctGatherType", plugin)])));
    if cluster.slurm.accounting.is_none() {
        return ours;
    }
    let kinds: BTreeSet<_> = site.gpus.iter().flatten().filter_map(|card| card.kind.as_ref()).collect();
    ours.extend(words([
        ("AccountingStorageType", &"accounting_storage/slurmdbd"),
        ("AccountingStorageHost", &cluster.controller().name),
        (
            "AccountingStorageTRES",
            &kinds.iter().fold("gres/gpu".to_owned(), |all, kind| format!("{all},gres/gpu:{kind}")),
        ),
        ("PriorityType", &"priority/multifactor"),
        ("PriorityWeightFairshare", &10_000),
        ("PriorityWeightAge", &1000),
    ]));
    // Enforcing shuts out everyone whom the database does not know, so it waits until a limit needs it.
    if cluster.slurm.partitions.iter().any(|partition| partition.per_user.is_some()) {
        ours.extend(words([("AccountingStorageEnforce", &"associations,limits,qos")]));
    }
    ours
}

fn gres(cards: &[Card]) -> String {
    let mut counts = BTreeMap::<_, u32>::new();
    cards.iter().for_each(|card| *counts.entry(&card.kind).or_default() += 1);
    let item = |(kind, count): (&Option<String>, u32)| match kind {
        Some(kind) => format!("gpu:{kind}:{count}"),
        None => format!("gpu:{count}"),
    };
    counts.into_iter().map(item).collect::<Vec<_>>().join(",")
}

/// Neighbours that are alike share a line.
fn node_lines(cluster: &Cluster, site: &Site) -> Vec<String> {
    let equipment = site.hardware.iter().copied().zip(site.gpus.iter().map(|cards| gres(cards)));
    let workers: Vec<_> =
        cluster.nodes.iter().zip(equipment).filter(|(node, _)| node.roles.compute).collect();
    let line = |alike: &[(&Node, (Option<Hardware>, String))]| {
        let (first, (hardware, gres)) = &alike[0];
        let mut ours = words([
            ("NodeName", &nodeset::fold(alike.iter().map(|(node, _)| &node.name))),
            ("NodeAddr", &nodeset::fold(alike.iter().map(|(node, _)| node.address.to_string()))),
        ]);
        if let Some(hardware) = *hardware {
            let size = Size::of(first, hardware);
            ours.extend(words([
                ("CPUs", &size.cpus),
                ("Sockets", &hardware.sockets),
                ("CoresPerSocket", &hardware.cores_per_socket),
                ("ThreadsPerCore", &hardware.threads),
                ("RealMemory", &size.memory_mib),
            ]));
        }
        if !gres.is_empty() {
            ours.extend(words([("Gres", gres)]));
        }
        with_options(ours, &first.options, Scope::Node).join(" ")
    };
    workers.chunk_by(|a, b| a.1 == b.1 && a.0.options == b.0.options).map(line).collect()
}

fn partition_lines(cluster: &Cluster, site: &Site) -> Vec<String> {
    let line = |partition: &Partition| {
        let mut ours = words([
            ("PartitionName", &partition.name),
            ("Nodes", &nodeset::fold(partition.nodes.iter().map(|&position| &cluster.nodes[position].name))),
            ("Default", &if partition.default { "YES" } else { "NO" }),
            ("MaxTime", &format_minutes(partition.max_minutes)),
            ("State", &"UP"),
        ]);
        let defaults = Defaults::of(cluster, site, partition);
        let optional = [
            ("DefMemPerCPU", defaults.memory_per_cpu_mib.map(|memory| memory.to_string())),
            ("DefCpuPerGPU", defaults.cpus_per_gpu.map(|cpus| cpus.to_string())),
            ("DefaultTime", partition.default_minutes.map(|minutes| format_minutes(Some(minutes)))),
            ("MaxCPUsPerNode", partition.max_cpus_per_node.map(|cpus| cpus.to_string())),
            ("OverSubscribe", (partition.sharing == Sharing::Exclusive).then(|| "EXCLUSIVE".to_owned())),
            ("QOS", partition.per_user.map(|_| accounting::qos(partition))),
        ];
        ours.extend(optional.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
        with_options(ours, &partition.options, Scope::Partition).join(" ")
    };
    cluster.slurm.partitions.iter().map(line).collect()
}

/// The file's options that this release of Slurm would refuse or ignore.
pub(crate) fn refusals(cluster: &Cluster, version: Version) -> Vec<Refusal> {
    let global = cluster.slurm.options.iter().map(|option| (Scope::Global, option));
    let of_nodes =
        cluster.nodes.iter().flat_map(|node| node.options.iter()).map(|option| (Scope::Node, option));
    let of_partitions = cluster
        .slurm
        .partitions
        .iter()
        .flat_map(|partition| &partition.options)
        .map(|option| (Scope::Partition, option));
    let problem = |(scope, SlurmOption { key, value }): (Scope, &SlurmOption)| {
        let known = options::lookup(scope, key)?;
        match (known.works_in(version), known.added.filter(|&added| version < added)) {
            (true, _) => options::value_problem(key, value, version),
            (false, Some(added)) => {
                Some(format!("{key} came with Slurm {added}, and the nodes have {version}"))
            }
            (false, None) => Some(format!("{key} no longer works in Slurm {version}")),
        }
    };
    let problems: BTreeSet<_> = global.chain(of_nodes).chain(of_partitions).filter_map(problem).collect();
    problems
        .into_iter()
        .map(|cause| Refusal::new(cause, "change that option in the cluster file, or take it out"))
        .collect()
}
