//! Tells what a user chose from what a policy gave.
//!
//! sacct does not keep the two apart, and a history may span several policies. But the jobs that started just
//! before show which policy held: whether they shared nodes, and whether they got more CPUs than they asked for.

use super::workload::Ask;
use crate::{
    History, Job, Kind, Limit, Name,
    policy::{Memory, Partition, Policy},
};

/// For how many of a partition's jobs a sign of a policy holds.
const REACH: usize = 50;

/// How often each guess was made.
#[derive(Default)]
pub struct Tally {
    pub from_exclusive_times: usize,
    pub chose_whole_nodes: usize,
    pub default_cpus: usize,
    pub default_memory: usize,
    pub default_limit: usize,
}

#[derive(Clone, Copy, Default)]
struct Times {
    are_shared: bool,
    cpus_per_gpu: Option<u32>,
}

/// The recorded policy's partition for a name, with its nodes' distinct sizes.
struct Place<'a> {
    rules: &'a Partition,
    cpus: Vec<u32>,
    memories: Vec<u32>,
    cpus_per_core: u32,
}

pub struct Evidence<'a> {
    places: Vec<Place<'a>>,
    /// By the name of a partition.
    place_of: Vec<usize>,
    /// By job. Empty on a flat machine.
    times: Vec<Times>,
    pub tally: Tally,
}

impl<'a> Evidence<'a> {
    pub fn new(history: &History, recorded: &'a Policy, jobs: &[&Job]) -> Self {
        let place = |rules: &'a Partition| {
            let distinct = |mut sizes: Vec<u32>| {
                sizes.sort_unstable();
                sizes.dedup();
                sizes
            };
            let nodes = recorded.nodes_of(rules);
            Place {
                rules,
                cpus: distinct(nodes.clone().map(|node| node.cpus).collect()),
                memories: distinct(nodes.clone().filter_map(|node| node.memory_mib).collect()),
                cpus_per_core: nodes.map(|node| node.cpus_per_core).max().unwrap_or(1),
            }
        };
        let place_of = |name: &String| recorded.partition_named(name).unwrap_or(recorded.default_partition);
        let mut evidence = Self {
            places: recorded.partitions.iter().map(place).collect(),
            place_of: history.names.all(Kind::Partition).iter().map(place_of).collect(),
            times: Vec::new(),
            tally: Tally::default(),
        };
        if !recorded.is_flat {
            evidence.times = evidence.times_of(jobs);
        }
        evidence
    }

    fn place(&self, job: &Job) -> &Place<'a> {
        &self.places[self.place_of[job.partition.index()]]
    }

    fn times_of(&self, jobs: &[&Job]) -> Vec<Times> {
        let mut order: Vec<_> =
            jobs.iter().zip(0_u32..).map(|(job, position)| (job.partition.0, job.start, position)).collect();
        order.sort_unstable();
        let mut times = vec![Times::default(); jobs.len()];
        for of_partition in order.chunk_by(|a, b| a.0 == b.0) {
            let signs = of_partition.iter().map(|&(.., position)| self.signs(jobs[position as usize]));
            // The first jobs have none before them, so those after them stand in.
            let mut shared_at = signs.clone().take(REACH).position(|signs| signs.are_shared);
            let mut default_at =
                signs.clone().take(REACH).enumerate().find_map(|(at, signs)| Some((at, signs.cpus_per_gpu?)));
            for (at, signs) in signs.enumerate() {
                shared_at = signs.are_shared.then_some(at).or(shared_at);
                default_at = signs.cpus_per_gpu.map(|cpus| (at, cpus)).or(default_at);
                times[of_partition[at].2 as usize] = Times {
                    are_shared: shared_at.is_some_and(|seen| at <= seen + REACH),
                    cpus_per_gpu: default_at.filter(|&(seen, _)| at <= seen + REACH).map(|(_, cpus)| cpus),
                };
            }
        }
        times
    }

    /// What one job shows of its time's policy.
    fn signs(&self, job: &Job) -> Times {
        let are_shared = !self.holds_whole_nodes(job);
        let (cpus, gpus) = (job.held.cpus, job.needed_gpus());
        let is_default = are_shared && gpus > 0 && self.got_more_cpus(job) && cpus % gpus == 0;
        Times { are_shared, cpus_per_gpu: is_default.then(|| cpus / gpus) }
    }

    fn holds_whole_nodes(&self, job: &Job) -> bool {
        let (sizes, cpus) = (&self.place(job).cpus, job.held.cpus);
        match job.held.nodes {
            0 => sizes.iter().any(|&size| cpus % size == 0),
            1 => sizes.contains(&cpus) || Some(&cpus) > sizes.last(),
            nodes => cpus / nodes >= sizes[0],
        }
    }

    /// Beyond the rest of a core.
    fn got_more_cpus(&self, job: &Job) -> bool {
        let slack = (self.place(job).cpus_per_core - 1).saturating_mul(job.held.nodes.max(1));
        job.held.cpus > job.needed_cpus().saturating_add(slack)
    }

    /// Without a `DefaultTime`, a job that names no limit gets `MaxTime`.
    pub fn limit(&mut self, job: &Job) -> Limit {
        let rules = self.place(job).rules;
        let default = rules.default_seconds.or(rules.max_seconds);
        let is_default = default.is_some() && job.limit.seconds() == default;
        self.tally.default_limit += usize::from(is_default);
        if is_default { Limit::OPEN } else { job.limit }
    }

    pub fn ask(&mut self, position: usize, job: &Job) -> Ask {
        let (cpus, gpus) = (job.needed_cpus().max(1), job.needed_gpus());
        let bare = Ask {
            partition: Name::NONE,
            nodes: 1,
            may_spread: false,
            cpus,
            gpus: 0,
            gpu_model: Name::NONE,
            takes_default_cpus: false,
            memory: None,
            wants_whole_nodes: false,
        };
        let Some(&times) = self.times.get(position) else { return bare };
        let nodes = job.held.nodes.max(job.asked.nodes).max(1);
        let (got_more, is_whole) = (self.got_more_cpus(job), self.holds_whole_nodes(job));
        let default_cpus =
            times.cpus_per_gpu.or(self.place(job).rules.cpus_per_gpu).map(|each| each.saturating_mul(gpus));
        let got_default =
            got_more && (!is_whole || (default_cpus == Some(job.held.cpus) && times.are_shared));
        let declined_default =
            times.cpus_per_gpu.is_some() && !got_more && default_cpus > Some(job.held.cpus);
        let got_whole_unasked = is_whole && (got_more && !got_default || job.held.gpus > gpus);
        let ask = Ask {
            partition: job.partition,
            nodes,
            may_spread: job.held.nodes == 0
                || (job.asked.nodes < job.held.nodes && job.held.nodes > 1 && gpus == 0),
            gpus,
            gpu_model: job.gpu_model,
            takes_default_cpus: gpus > 0
                && (got_default || (job.asked.cpus > 0 && cpus <= gpus && !declined_default)),
            memory: self.memory(job, nodes),
            wants_whole_nodes: got_whole_unasked && times.are_shared,
            ..bare
        };
        self.tally.from_exclusive_times += usize::from(got_whole_unasked && !times.are_shared);
        self.tally.chose_whole_nodes += usize::from(ask.wants_whole_nodes);
        self.tally.default_cpus += usize::from(ask.takes_default_cpus && cpus <= gpus);
        self.tally.default_memory += usize::from(ask.memory.is_none());
        ask
    }

    /// Slurm records a default as if the job had asked for it, and as a total for the CPUs that it asked for.
    fn memory(&self, job: &Job, nodes: u32) -> Option<Memory> {
        let (place, held) = (self.place(job), job.held);
        let (total, cpus, asked_nodes) = match job.asked.memory_mib {
            0 => (held.memory_mib, held.cpus.max(1), nodes),
            asked => {
                (asked, job.needed_cpus().max(1), if job.asked.nodes > 0 { job.asked.nodes } else { nodes })
            }
        };
        // sacct rounds sizes to two decimals of their unit.
        let is_about = |a: u64, b: u64| a.abs_diff(b) <= a / 256;
        let is_times = |each: u32, count: u32| is_about(total.into(), u64::from(each) * u64::from(count));
        let is_default = match place.rules.default_memory {
            Memory::PerCpu(each) => is_times(each, cpus),
            Memory::PerGpu(each) => is_times(each, job.needed_gpus()),
            Memory::PerNode(each) => is_times(each, asked_nodes),
            Memory::All => false,
        };
        let is_all = place.memories.iter().any(|&each| is_times(each, asked_nodes));
        if total == 0 || is_default || is_all {
            // In times of a default, a job that took all memory asked for it.
            let chose_all = !is_default && is_all && self.got_all_by_choice(job);
            return chose_all.then_some(Memory::All);
        }
        let grew_with_cpus = held.cpus != cpus
            && is_about(
                u64::from(held.memory_mib) * u64::from(cpus),
                u64::from(total) * u64::from(held.cpus),
            );
        let is_even_over_more_nodes = asked_nodes < nodes && held.memory_mib == total;
        Some(match job.asked_memory_per_cpu || grew_with_cpus || is_even_over_more_nodes {
            true => Memory::PerCpu(total.div_ceil(cpus)),
            false => Memory::PerNode(total.div_ceil(asked_nodes)),
        })
    }

    fn got_all_by_choice(&self, job: &Job) -> bool {
        let rules = self.place(job).rules;
        rules.default_memory != Memory::All && !rules.is_exclusive && !self.holds_whole_nodes(job)
    }
}
