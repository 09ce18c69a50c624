//! The nodes and partitions of a `slurm.conf`.

use foldhash::{HashMap, HashSet};
use slurm::{Conf, ConfNode, ConfPartition, Setting, Version};
use spec::GpuGroup;

use super::{
    MOST_GPU_MODELS, Memory, Node, Partition, Policy,
    settings::{self, NEW_DEFAULTS, number, seconds},
};
use crate::Error;

pub fn policy(name: &str, conf: &Conf, release: Version) -> Result<Policy, Error> {
    let sharing = conf.get("SelectTypeParameters").unwrap_or_default().to_ascii_lowercase();
    let is_linear = is_linear(conf, release);
    let is_up = |partition: &&ConfPartition| {
        partition.get("State").is_none_or(|state| state.eq_ignore_ascii_case("UP"))
    };
    let written: Vec<_> = conf.partitions().iter().filter(is_up).collect();
    let nodes = nodes(conf, &written, !sharing.contains("cr_cpu"))?;
    let positions: HashMap<_, _> =
        nodes.iter().enumerate().map(|(index, node)| (node.name.as_str(), index)).collect();

    let (mut partitions, mut default_partition) = (Vec::new(), 0);
    for partition in written {
        let mut members: Vec<_> =
            partition.nodes.iter().filter_map(|name| positions.get(name.as_str()).copied()).collect();
        members.sort_unstable();
        if members.is_empty() {
            continue;
        }
        if partition.settings.find("Default").and_then(Setting::switch) == Some(true) {
            default_partition = partitions.len();
        }
        partitions.push(rules(conf, partition, members, is_linear)?);
    }
    if partitions.is_empty() {
        let next = "name a cluster file, or a slurm.conf with NodeName and PartitionName lines";
        return Err(Error::new(format!("{name}: no partition is up and has a node"), next));
    }
    Ok(Policy {
        name: name.to_owned(),
        nodes,
        partitions,
        default_partition,
        counts_memory: sharing.contains("memory") || (sharing.is_empty() && !is_linear),
        fair_share: settings::fair_share(conf, release)?,
        scheduling: settings::scheduling(conf)?,
        is_flat: false,
        select_type_of: (conf.get("SelectType").is_none() && sharing.is_empty()).then_some(release),
        unmodelled: settings::unmodelled(conf),
    })
}

/// Without a `SelectType`, parameters that only one plugin takes show which it is, whatever the release.
pub fn is_linear(conf: &Conf, release: Version) -> bool {
    if let Some(plugin) = conf.get("SelectType") {
        return plugin.ends_with("linear");
    }
    let parameters = conf.get("SelectTypeParameters").unwrap_or_default().to_ascii_lowercase();
    let counts_cpus =
        |item: &str| matches!(item.trim().trim_end_matches("_memory"), "cr_cpu" | "cr_core" | "cr_socket");
    !parameters.split(',').any(counts_cpus)
        && (release < NEW_DEFAULTS || parameters.split(',').any(|item| item.trim() == "cr_memory"))
}

/// A partition's `Exclusive`, which came with Slurm 26.05.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exclusive {
    No,
    Node,
    /// Only one user's jobs share a node.
    User,
    /// A job gets whole segments of the topology, and so whole nodes.
    Topo,
}

impl Exclusive {
    /// `ExclusiveTopo` is the older spelling of one value.
    pub fn of(partition: &ConfPartition) -> Result<Option<Self>, Error> {
        let Some(setting) = partition.settings.find("Exclusive") else {
            let by_topology =
                partition.settings.find("ExclusiveTopo").and_then(Setting::switch) == Some(true);
            return Ok(by_topology.then_some(Self::Topo));
        };
        Ok(Some(match setting.value.to_ascii_lowercase().as_str() {
            "no" | "none" => Self::No,
            "node" => Self::Node,
            "user" => Self::User,
            "topo" => Self::Topo,
            _ => return Err(settings::bad_value(setting, "NO, NODE, USER or TOPO")),
        }))
    }
}

/// Slurm reads `Exclusive` after `OverSubscribe`, so it wins.
pub fn is_exclusive(partition: &ConfPartition) -> Result<bool, Error> {
    Ok(match Exclusive::of(partition)? {
        Some(Exclusive::Node | Exclusive::Topo) => true,
        Some(Exclusive::No) => false,
        Some(Exclusive::User) | None => {
            partition.get("OverSubscribe").is_some_and(|value| value.eq_ignore_ascii_case("EXCLUSIVE"))
        }
    })
}

/// The plugin before `cons_tres`, which shares nodes but knows no defaults by GPU.
pub fn is_cons_res(conf: &Conf) -> bool {
    conf.get("SelectType").is_some_and(|plugin| plugin.ends_with("cons_res"))
}

fn nodes(conf: &Conf, partitions: &[&ConfPartition], gives_whole_cores: bool) -> Result<Vec<Node>, Error> {
    let mut serving: HashSet<_> = partitions.iter().flat_map(|partition| &partition.nodes).collect();
    conf.down_nodes().iter().for_each(|name| _ = serving.remove(name));
    let is_there = |node: &&ConfNode| {
        let is_away = |state: &str| ["FUTURE", "DRAIN"].iter().any(|word| state.eq_ignore_ascii_case(word));
        serving.contains(&node.name) && !node.get("State").is_some_and(is_away)
    };
    let mut nodes = Vec::new();
    for node in conf.nodes().iter().filter(is_there) {
        let count = |key| number(node.settings.find(key));
        let (sockets, cores_per_socket) = node.layout();
        let cpus_per_core = (node.cpus() / sockets.saturating_mul(cores_per_socket)).max(1);
        let (system_cpus, system_memory) =
            (count("CoreSpecCount")?.unwrap_or(0), count("MemSpecLimit")?.unwrap_or(0));
        let found = Node {
            name: node.name.clone(),
            cpus: node.cpus().saturating_sub(system_cpus.saturating_mul(cpus_per_core)).max(1),
            cpus_per_core: if gives_whole_cores { cpus_per_core } else { 1 },
            // Slurm's default of one MiB says only that nobody counts it.
            memory_mib: count("RealMemory")?
                .filter(|&memory| memory > 1)
                .map(|memory| memory.saturating_sub(system_memory)),
            gpus: node.settings.find("Gres").map(gpus).transpose()?.unwrap_or_default(),
        };
        nodes.push((count("Weight")?.unwrap_or(1), found));
    }
    // Slurm takes the lightest node, and of those the smallest that will do.
    nodes.sort_by_key(|(weight, node)| (*weight, node.gpu_count() > 0, node.cpus));
    Ok(nodes.into_iter().map(|(_, node)| node).collect())
}

fn gpus(gres: &Setting) -> Result<Vec<GpuGroup>, Error> {
    let mut groups: Vec<GpuGroup> = Vec::new();
    for item in gres.value.split(',').filter_map(|item| item.split('(').next()) {
        let (model, count) = match item.split(':').collect::<Vec<_>>()[..] {
            [name, ..] if !name.eq_ignore_ascii_case("gpu") => continue,
            [_, count] if count.starts_with(|c: char| c.is_ascii_digit()) && count.parse::<u64>().is_ok() => {
                (None, count)
            }
            [_, model] => (Some(model), "1"),
            [_, model, .., count] => (Some(model), count),
            _ => (None, "1"),
        };
        let count: u32 =
            count.parse::<u16>().map_err(|_| settings::bad_value(gres, "GPUs as in gpu:v100:8"))?.into();
        match groups.iter_mut().find(|group| group.model.as_deref() == model) {
            Some(group) => group.count = (group.count + count).min(u16::MAX.into()),
            None if count > 0 => groups.push(GpuGroup { model: model.map(str::to_owned), count }),
            None => {}
        }
    }
    if groups.len() > MOST_GPU_MODELS {
        return Err(settings::bad_value(gres, &format!("at most {MOST_GPU_MODELS} models of GPU on a node")));
    }
    Ok(groups)
}

fn rules(
    conf: &Conf,
    partition: &ConfPartition,
    nodes: Vec<usize>,
    is_linear: bool,
) -> Result<Partition, Error> {
    let positive = |setting| Ok::<_, Error>(number(setting)?.filter(|&count| count > 0));
    let has_effect = |setting: &&Setting| {
        !((is_linear || is_cons_res(conf)) && (setting.is("DefCpuPerGPU") || setting.is("DefMemPerGPU")))
    };
    let (own, global) = (
        |key: &str| partition.settings.find(key).filter(has_effect),
        |key: &str| conf.setting(key).filter(has_effect),
    );
    Ok(Partition {
        name: partition.name.clone(),
        nodes,
        is_exclusive: is_exclusive(partition)? || is_linear,
        tier: number(own("PriorityTier").or(own("Priority")))?.unwrap_or(1).min(u16::MAX.into()) as u16,
        max_seconds: seconds(own("MaxTime"))?,
        default_seconds: seconds(
            own("DefaultTime").filter(|setting| !setting.value.eq_ignore_ascii_case("NONE")),
        )?,
        max_nodes: number(own("MaxNodes"))?,
        max_cpus_per_node: positive(own("MaxCPUsPerNode"))?,
        cpus_per_gpu: positive(own("DefCpuPerGPU").or(global("DefCpuPerGPU")))?,
        default_memory: default_memory(own)?.or(default_memory(global)?).unwrap_or_default(),
        per_user: None,
    })
}

fn default_memory<'a>(find: impl Fn(&str) -> Option<&'a Setting>) -> Result<Option<Memory>, Error> {
    let size = |key| Ok::<_, Error>(number(find(key))?.filter(|&size| size > 0));
    let (per_cpu, per_node) =
        (size("DefMemPerCPU")?.map(Memory::PerCpu), size("DefMemPerNode")?.map(Memory::PerNode));
    Ok(per_cpu.or(per_node).or(size("DefMemPerGPU")?.map(Memory::PerGpu)))
}
