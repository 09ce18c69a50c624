//! Writes `slurm.conf`.

use model::Hardware;
use slurm::{
    Version, format_minutes,
    options::{self, Scope},
    quote,
};
use spec::{Cluster, Node, Partition, SlurmOption};

use super::{
    managed,
    slurm::{SLURMCTLD, SLURMD, TASK_PROLOG},
};
use crate::{Refusal, Site};

/// Of each group, Slurm takes only one. So a user's choice replaces ours, even inside a merged list.
const RIVAL_KEYS: [&[&str]; 2] = [
    &["PropagateResourceLimits", "PropagateResourceLimitsExcept"],
    &["DefMemPerCPU", "DefMemPerNode", "DefMemPerGPU"],
];
const LISTS_WITH_RIVALS: [&str; 2] = ["SelectTypeParameters", "TaskPlugin"];
const RIVAL_ITEMS: [&[&str]; 2] = [
    &["CR_CPU", "CR_CPU_Memory", "CR_Core", "CR_Core_Memory", "CR_Socket", "CR_Socket_Memory", "CR_Memory"],
    &["task/affinity", "task/none"],
];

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

type Words = Vec<(String, String)>;

fn words<const N: usize>(pairs: [(&str, &dyn ToString); N]) -> Words {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_string())).collect()
}

fn are_rivals(groups: &[&[&str]], ours: &str, theirs: &str) -> bool {
    let holds = |group: &[&str], word: &str| group.iter().any(|member| member.eq_ignore_ascii_case(word));
    ours.eq_ignore_ascii_case(theirs) || groups.iter().any(|group| holds(group, ours) && holds(group, theirs))
}

fn merged_list(ours: &str, theirs: &str) -> String {
    let name = |item: &str| item.split('=').next().unwrap_or_default().trim().to_owned();
    let replaced =
        |item: &&str| theirs.split(',').any(|other| are_rivals(&RIVAL_ITEMS, &name(item), &name(other)));
    ours.split(',')
        .filter(|item| !replaced(item))
        .chain(theirs.split(','))
        .filter(|item| !item.is_empty())
        .collect::<Vec<_>>()
        .join(",")
}

fn with_options(mut ours: Words, options: &[SlurmOption], scope: Scope) -> Vec<String> {
    let defaults = ours.len();
    for SlurmOption { key, value } in options {
        let is_list = LISTS_WITH_RIVALS.contains(&key.as_str())
            || options::lookup(scope, key).is_some_and(|known| known.list);
        let is_list = is_list && !value.is_empty();
        match ours[..defaults].iter_mut().find(|(our_key, _)| are_rivals(&RIVAL_KEYS, our_key, key)) {
            Some((our_key, our_value)) if our_key == key && is_list => {
                *our_value = merged_list(our_value, value)
            }
            Some(word) if !options.iter().any(|other| other.key == word.0 && other.key != *key) => {
                *word = (key.clone(), value.clone())
            }
            _ => ours.push((key.clone(), value.clone())),
        }
    }
    ours.iter().map(|(key, value)| format!("{key}={}", quote(value))).collect()
}

pub(crate) fn render(cluster: &Cluster, site: &Site) -> String {
    let sections = [globals(cluster, site), node_lines(cluster, site), partition_lines(cluster, site)];
    managed(&sections.map(|lines| lines.join("\n") + "\n").join("\n"))
}

fn globals(cluster: &Cluster, site: &Site) -> Vec<String> {
    let head = cluster.controller();
    let mut ours = words([
        ("ClusterName", &cluster.name),
        ("SlurmctldHost", &format!("{}({})", head.name, head.address)),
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
        ("SelectType", &"select/cons_tres"),
        ("SelectTypeParameters", &"CR_Core_Memory"),
        ("ProctrackType", &"proctrack/linuxproc"),
        ("TaskPlugin", &if site.cores_are_real { "task/affinity" } else { "task/none" }),
        ("TaskProlog", &TASK_PROLOG),
        ("MpiDefault", &if site.has_pmix { "pmix" } else { "none" }),
        ("PropagateResourceLimitsExcept", &"MEMLOCK"),
    ]);
    if option(&cluster.slurm.options, "SelectType") == Some("select/linear") {
        ours.retain(|(key, _)| key != "SelectTypeParameters");
    }
    with_options(ours, &cluster.slurm.options, Scope::Global)
}

/// Neighbours that are alike share a line.
fn node_lines(cluster: &Cluster, site: &Site) -> Vec<String> {
    let workers: Vec<_> =
        cluster.nodes.iter().zip(&site.hardware).filter(|(node, _)| node.roles.compute).collect();
    let line = |alike: &[(&Node, &Option<Hardware>)]| {
        let (first, hardware) = alike[0];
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
        with_options(ours, &first.options, Scope::Node).join(" ")
    };
    workers.chunk_by(|a, b| a.1 == b.1 && a.0.options == b.0.options).map(line).collect()
}

/// The most that lets a job fill any node of the partition. Without a default, one job would take all memory.
pub fn memory_per_cpu_mib(cluster: &Cluster, site: &Site, partition: &Partition) -> u64 {
    /// Until some node's hardware is known, each stands with Slurm's default of one MiB.
    const UNKNOWN: u64 = 1;
    partition.memory_per_cpu_mib.unwrap_or_else(|| {
        let share = |&position: &usize| {
            let node = &cluster.nodes[position];
            let size = Size::of(node, site.hardware[position]?);
            let reserved =
                option(&node.options, "MemSpecLimit").and_then(|limit| limit.parse().ok()).unwrap_or(0);
            Some(size.memory_mib.saturating_sub(reserved) / size.cpus.max(1))
        };
        let limit =
            option(&partition.options, "MaxMemPerCPU").or(option(&cluster.slurm.options, "MaxMemPerCPU"));
        let limit = limit.and_then(|limit| limit.parse().ok()).filter(|&limit| limit > 0).unwrap_or(u64::MAX);
        partition.nodes.iter().filter_map(share).min().unwrap_or(UNKNOWN).clamp(1, limit)
    })
}

fn partition_lines(cluster: &Cluster, site: &Site) -> Vec<String> {
    let has_global_default =
        ["DefMemPerCPU", "DefMemPerNode"].iter().any(|key| option(&cluster.slurm.options, key).is_some());
    let line = |partition: &Partition| {
        let mut ours = words([
            ("PartitionName", &partition.name),
            ("Nodes", &nodeset::fold(partition.nodes.iter().map(|&position| &cluster.nodes[position].name))),
            ("Default", &if partition.default { "YES" } else { "NO" }),
            ("MaxTime", &format_minutes(partition.max_minutes)),
            ("State", &"UP"),
        ]);
        if partition.memory_per_cpu_mib.is_some() || !has_global_default {
            ours.extend(words([("DefMemPerCPU", &memory_per_cpu_mib(cluster, site, partition))]));
        }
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
    let problems: std::collections::BTreeSet<_> =
        global.chain(of_nodes).chain(of_partitions).filter_map(problem).collect();
    problems
        .into_iter()
        .map(|cause| Refusal::new(cause, "change that option in the cluster file, or take it out"))
        .collect()
}
