//! What a job gets in a partition when it does not say.

use slurm::Version;
use spec::{Cluster, Node, Partition, Sharing, SlurmDefaults};

use crate::{
    Refusal, Site,
    derived::options::{Size, option},
};

/// What one node offers to a partition's jobs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Offer<'a> {
    pub node: &'a Node,
    /// Within the partition's cap.
    pub cpus: u64,
    /// With those that the cap leaves to other partitions.
    pub all_cpus: u64,
    pub memory_mib: u64,
    pub gpus: u64,
}

/// Of the nodes whose hardware is known.
pub(crate) fn offers<'a>(cluster: &'a Cluster, site: &Site, partition: &Partition) -> Vec<Offer<'a>> {
    let offer = |&position: &usize| {
        let node = &cluster.nodes[position];
        let size = Size::of(node, site.hardware[position]?);
        let reserved = |key| option(&node.options, key).and_then(|count| count.parse().ok()).unwrap_or(0);
        let all_cpus = size.cpus.saturating_sub(reserved("CoreSpecCount")).max(1);
        Some(Offer {
            node,
            cpus: all_cpus.min(partition.max_cpus_per_node.map_or(u64::MAX, u64::from)),
            all_cpus,
            memory_mib: size.memory_mib.saturating_sub(reserved("MemSpecLimit")),
            gpus: site.gpus[position].len() as u64,
        })
    };
    partition.nodes.iter().filter_map(offer).collect()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Defaults {
    /// Without one, a job would take all memory. `None` where that is right, since it has
    /// whole nodes, or where an option of the whole cluster stands for it.
    pub memory_per_cpu_mib: Option<u64>,
    /// Without one, a job would get one CPU for any number of GPUs.
    pub cpus_per_gpu: Option<u64>,
}

impl Defaults {
    /// Where the file gives none, the most that lets a job fill any node of the partition.
    pub fn of(cluster: &Cluster, site: &Site, partition: &Partition) -> Self {
        /// Until some node's hardware is known, each stands with Slurm's default of one MiB.
        const UNKNOWN: u64 = 1;
        if cluster.slurm.defaults == SlurmDefaults::Slurm {
            let cpus_per_gpu = partition.cpus_per_gpu.map(u64::from);
            return Self { memory_per_cpu_mib: partition.memory_per_cpu_mib, cpus_per_gpu };
        }
        let offers = offers(cluster, site, partition);
        let global = |key| option(&cluster.slurm.options, key);
        let limit = option(&partition.options, "MaxMemPerCPU").or(global("MaxMemPerCPU"));
        let limit = limit.and_then(|limit| limit.parse().ok()).filter(|&limit| limit > 0).unwrap_or(u64::MAX);
        let memory = offers
            .iter()
            .map(|offer| offer.memory_mib / offer.all_cpus)
            .min()
            .unwrap_or(UNKNOWN)
            .clamp(1, limit);
        let cpus = offers.iter().filter_map(|offer| offer.cpus.checked_div(offer.gpus)).min();
        let shares_memory = partition.sharing == Sharing::Cores
            && global("DefMemPerCPU").or(global("DefMemPerNode")).is_none();
        Self {
            memory_per_cpu_mib: partition.memory_per_cpu_mib.or(shares_memory.then_some(memory)),
            cpus_per_gpu: (partition.cpus_per_gpu.map(u64::from))
                .or(cpus.filter(|&cpus| cpus > 0 && global("DefCpuPerGPU").is_none())),
        }
    }
}

/// Whether each job of the partition gets whole nodes, by its own choice or by Slurm's `SelectType`.
pub(crate) fn gives_whole_nodes(cluster: &Cluster, site: &Site, partition: &Partition) -> bool {
    let is_linear_by_default =
        cluster.slurm.defaults == SlurmDefaults::Slurm && site.controller.slurm < Version::new(23, 11);
    partition.sharing == Sharing::Exclusive
        || option(&cluster.slurm.options, "SelectType")
            .map_or(is_linear_by_default, |plugin| plugin == "select/linear")
}

/// Declared defaults with which nobody could submit a job for a whole node.
pub fn partition_refusals(cluster: &Cluster, site: &Site) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    for partition in &cluster.slurm.partitions {
        let offers = offers(cluster, site, partition);
        let mut check = |key: &str,
                         unit: &str,
                         each: Option<u64>,
                         of: &str,
                         sides: fn(&Offer) -> (u64, u64)| {
            // Slurm accepts such a default, and a site that we took over may have lived with it for years.
            let Some(each) = each.filter(|_| cluster.slurm.defaults == SlurmDefaults::Beowright) else {
                return;
            };
            let short: Vec<_> =
                offers.iter().filter(|offer| each.saturating_mul(sides(offer).0) > sides(offer).1).collect();
            let Some((count, there)) =
                short.iter().map(|offer| sides(offer)).min_by_key(|(count, there)| there / count)
            else {
                return;
            };
            let nodes = nodeset::fold(
                short.iter().filter(|offer| sides(offer) == (count, there)).map(|offer| &offer.node.name),
            );
            refusals.push(Refusal::new(
                format!(
                    "in partition {}, `{key}` gives a job for all {count} {of} of {nodes} {}{unit}, and it can have {there}{unit}",
                    partition.name,
                    each.saturating_mul(count)
                ),
                format!("set `{key}` to at most {}{unit}, or leave it out", there / count),
            ));
        };
        check("cpus_per_gpu", " CPUs", partition.cpus_per_gpu.map(u64::from), "GPUs", |offer| {
            (offer.gpus, offer.cpus)
        });
        check("memory_per_cpu", "M", partition.memory_per_cpu_mib, "CPUs", |offer| {
            (offer.cpus, offer.memory_mib)
        });
        let smallest =
            offers.iter().map(|offer| offer.cpus).min().filter(|_| partition.sharing == Sharing::Exclusive);
        let limit = partition.per_user.and_then(|limits| limits.cpus);
        if let Some((limit, cpus)) = limit.zip(smallest).filter(|&(limit, cpus)| u64::from(limit) < cpus) {
            let cause = format!(
                "in partition {}, a job gets at least {cpus} CPUs, and `per_user` allows {limit}",
                partition.name
            );
            refusals.push(Refusal::new(cause, "raise that limit, or let jobs share nodes"));
        }
    }
    refusals
}
