//! The settings that are worth a try.

use crate::policy::{Memory, Partition, Policy, Syntax};

/// A replay keeps run times, so to it fewer cores never cost anything. This keeps it from going to one.
pub const DEFAULT_LEAST_CPUS_PER_GPU: u32 = 2;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Edit {
    /// For all partitions.
    Sharing {
        is_exclusive: bool,
    },
    CpusPerGpu {
        partition: String,
        cpus: u32,
    },
    MemoryPerCpu {
        partition: String,
        mib: u32,
    },
    Backfill,
    /// One of `SchedulerParameters`.
    Parameter(&'static str, i64),
}

impl Edit {
    pub fn words(&self, syntax: Syntax) -> String {
        match (self, syntax) {
            (Self::Sharing { is_exclusive: true }, _) => "exclusive nodes".to_owned(),
            (Self::Sharing { is_exclusive: false }, _) => "shared nodes".to_owned(),
            (Self::CpusPerGpu { partition, cpus }, _) => format!("{partition}: {cpus} CPUs/GPU"),
            (Self::MemoryPerCpu { partition, mib }, Syntax::ClusterFile) => {
                format!("{partition}: {}/CPU", text::size::of_mebibytes((*mib).into()))
            }
            (Self::MemoryPerCpu { partition, mib }, Syntax::SlurmConf) => format!("{partition}: {mib}M/CPU"),
            (Self::Backfill, _) => "backfill".to_owned(),
            (Self::Parameter(key, value), _) => format!("{key}={value}"),
        }
    }
}

/// A list such as `bf_continue,bf_window=60`, with this value for a key.
pub fn with_parameter(list: &str, key: &str, value: i64) -> String {
    let is_other = |item: &&str| {
        !item.is_empty() && !item.split('=').next().is_some_and(|name| name.trim().eq_ignore_ascii_case(key))
    };
    list.split(',').filter(is_other).chain([format!("{key}={value}").as_str()]).collect::<Vec<_>>().join(",")
}

/// Sharing, with each default left alone or set to a part of the most that lets a job fill a node.
pub fn allocations(policy: &Policy, least_cpus_per_gpu: u32) -> Vec<Vec<Edit>> {
    let cpus = |quarters: u32, partition: &Partition| {
        let cap = partition.max_cpus_per_node.unwrap_or(u32::MAX);
        let most = policy
            .nodes_of(partition)
            .filter_map(|node| node.cpus.min(cap).checked_div(node.gpu_count()))
            .min()?;
        let cpus = (most * quarters / 4).max(least_cpus_per_gpu).min(most);
        (cpus > 0 && Some(cpus) != partition.cpus_per_gpu)
            .then(|| Edit::CpusPerGpu { partition: partition.name.clone(), cpus })
    };
    let memory = |quarters: u32, partition: &Partition| {
        let part = policy.nodes_of(partition).filter_map(|node| Some(node.memory_mib? / node.cpus)).min()?
            / 4
            * quarters;
        let mib = part - part % if part >= 4096 { 1024 } else { 10 };
        (mib > 0 && Memory::PerCpu(mib) != partition.default_memory)
            .then(|| Edit::MemoryPerCpu { partition: partition.name.clone(), mib })
    };
    let is_any_exclusive = policy.partitions.iter().any(|partition| partition.is_exclusive);
    let mut candidates = vec![vec![Edit::Sharing { is_exclusive: true }]];
    for cpu_quarters in [None, Some(4), Some(3), Some(2), Some(1)] {
        for memory_quarters in [None, Some(4), Some(3), Some(2)] {
            let mut edits = Vec::from_iter(is_any_exclusive.then_some(Edit::Sharing { is_exclusive: false }));
            for partition in &policy.partitions {
                edits.extend(cpu_quarters.and_then(|quarters| cpus(quarters, partition)));
                edits.extend(memory_quarters.and_then(|quarters| memory(quarters, partition)));
            }
            candidates.push(edits);
        }
    }
    candidates
}

pub fn backfills(policy: &Policy) -> Vec<Vec<Edit>> {
    const LONGEST_WINDOW: u32 = 30 * 86_400;
    let longest =
        policy.partitions.iter().map(|partition| partition.max_seconds.unwrap_or(LONGEST_WINDOW)).max();
    let minutes = i64::from(longest.unwrap_or(0).clamp(86_400, LONGEST_WINDOW) / 60);
    let (window, interval) = (Edit::Parameter("bf_window", minutes), Edit::Parameter("bf_interval", 10));
    let depth = Edit::Parameter("bf_max_job_test", policy.scheduling.backfill_depth.max(125) as i64 * 4);
    let choices = [
        vec![],
        vec![window.clone()],
        vec![Edit::Parameter("bf_window", (minutes * 2).min(i64::from(LONGEST_WINDOW / 60)))],
        vec![interval.clone()],
        vec![depth.clone()],
        vec![Edit::Parameter("bf_resolution", 30)],
        vec![window, interval, depth],
    ];
    let turn_on = Vec::from_iter((!policy.scheduling.backfills).then_some(Edit::Backfill));
    choices.map(|choice| [turn_on.clone(), choice].concat()).into()
}
