//! What each job gets under a policy, or why it could never run there.

use foldhash::HashMap;

use super::{
    nodes::Bits,
    workload::{Ask, Demand, Numbering, Workload},
};
use crate::{
    Kind, Limit, Resources,
    policy::{Memory, Node, Partition, Policy},
};

/// What Slurm plans with for a job without a limit.
const YEAR: u32 = 365 * 86_400;

/// What a job takes of each of its nodes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Slot {
    pub partition: u32,
    /// Index in `Admitted::node_sets` of the nodes that are large enough.
    pub capable: u32,
    /// All else is then 0.
    pub is_whole: bool,
    pub cpus: u32,
    pub gpus: u32,
    /// Index in `Admitted::gpu_models`.
    pub gpu_model: Option<u32>,
    /// `None` is all that the node has.
    pub memory_mib: Option<u32>,
}

/// Jobs of one shape differ only in their times.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    pub partition: u32,
    pub slot: u32,
    pub nodes: u32,
    /// These two are over all nodes. With whole nodes, they are the least that it can get.
    pub cpus: u32,
    pub gpus: u32,
    pub memory: Memory,
}

#[derive(Debug, Clone, Copy)]
pub struct Task {
    pub release: i64,
    pub run: u32,
    /// Never 0, and never below `run`.
    pub limit: u32,
    pub shape: u32,
    pub association: u32,
}

pub struct Admitted {
    /// The demands that can run, in their order.
    pub tasks: Vec<Task>,
    pub shapes: Vec<Shape>,
    /// By shape: what one of its jobs counts against a user's limits.
    pub charges: Vec<Resources>,
    pub slots: Vec<Slot>,
    pub node_sets: Vec<Bits>,
    pub gpu_models: Vec<String>,
    /// A demand's position, and an index in `reasons`.
    pub rejected: Vec<(usize, u32)>,
    pub reasons: Vec<String>,
    pub moved: usize,
}

impl Admitted {
    pub fn new(workload: &Workload, count: usize, policy: &Policy) -> Self {
        let mut desk = Desk::new(workload, policy);
        let mut reasons = Numbering::default();
        let verdicts: Vec<_> =
            workload.asks.iter().map(|ask| desk.admit(ask).map_err(|why| reasons.number(why))).collect();
        let is_moved: Vec<_> = workload.asks.iter().map(|ask| desk.is_moved(ask)).collect();
        let (mut tasks, mut rejected, mut moved) = (Vec::with_capacity(count), Vec::new(), 0);
        for (position, demand) in workload.demands[..count].iter().enumerate() {
            let task = verdicts[demand.ask as usize].and_then(|shape| {
                let partition = &policy.partitions[desk.shapes.values[shape as usize].partition as usize];
                let limit = limit(demand, partition).map_err(|why| reasons.number(why))?;
                Ok(Task {
                    release: demand.release,
                    run: demand.run,
                    limit,
                    shape,
                    association: demand.association,
                })
            });
            match task {
                Ok(task) => tasks.push(task),
                Err(reason) => rejected.push((position, reason)),
            }
            moved += usize::from(is_moved[demand.ask as usize]);
        }
        Self {
            tasks,
            shapes: desk.shapes.values,
            charges: desk.charges,
            slots: desk.slots.values,
            node_sets: desk.node_sets.values,
            gpu_models: desk.gpu_models.values,
            rejected,
            reasons: reasons.values,
            moved,
        }
    }
}

fn limit(demand: &Demand, partition: &Partition) -> Result<u32, String> {
    let most = partition.max_seconds.unwrap_or(u32::MAX);
    let limit = match demand.limit.seconds() {
        Some(seconds) => seconds,
        // Slurm ends a job a minute or so after its limit.
        None if demand.run > most.saturating_add(120) => demand.run,
        None if demand.limit == Limit::OPEN => partition.default_seconds.unwrap_or(YEAR).min(most),
        None => demand.run.min(most),
    };
    if limit > most {
        let most = slurm::format_minutes(Some(most / 60));
        let what = if demand.limit.seconds().is_some() { "time limit" } else { "run time" };
        return Err(format!("its {what} is above the {most} of partition {}", partition.name));
    }
    Ok(limit.max(demand.run).clamp(1, u32::MAX - 1))
}

struct Desk<'a> {
    workload: &'a Workload<'a>,
    policy: &'a Policy,
    /// By partition: its nodes, with those that are alike together.
    kinds: Vec<Vec<(&'a Node, Vec<usize>)>>,
    shapes: Numbering<Shape>,
    charges: Vec<Resources>,
    slots: Numbering<Slot>,
    node_sets: Numbering<Bits>,
    gpu_models: Numbering<String>,
}

impl<'a> Desk<'a> {
    fn new(workload: &'a Workload, policy: &'a Policy) -> Self {
        let kinds = |partition: &Partition| {
            let (mut kinds, mut numbers) = (Vec::new(), HashMap::default());
            for &index in &partition.nodes {
                let node = &policy.nodes[index];
                let gpus: Vec<_> = node.gpus.iter().map(|group| (&group.model, group.count)).collect();
                let number = *numbers
                    .entry((node.cpus, node.cpus_per_core, node.memory_mib, gpus))
                    .or_insert(kinds.len());
                kinds.resize(kinds.len().max(number + 1), (node, Vec::new()));
                kinds[number].1.push(index);
            }
            kinds
        };
        Self {
            workload,
            policy,
            kinds: policy.partitions.iter().map(kinds).collect(),
            shapes: Numbering::default(),
            charges: Vec::new(),
            slots: Numbering::default(),
            node_sets: Numbering::default(),
            gpu_models: Numbering::default(),
        }
    }

    fn own_partition(&self, ask: &Ask) -> Option<usize> {
        self.policy.partition_named(self.workload.history.names.text(Kind::Partition, ask.partition))
    }

    fn is_moved(&self, ask: &Ask) -> bool {
        !self.policy.is_flat && self.own_partition(ask).is_none()
    }

    /// A job without a partition goes to the default one, or else to the first that can take it.
    fn admit(&mut self, ask: &Ask) -> Result<u32, String> {
        if self.policy.is_flat {
            let bare =
                Ask { nodes: 1, may_spread: false, gpus: 0, memory: None, wants_whole_nodes: false, ..*ask };
            let too_wide =
                |_| format!("it needs {} processors, and there are {}", ask.cpus, self.policy.cpus());
            return self.on_nodes(&bare, 0, 1).map_err(too_wide);
        }
        match self.own_partition(ask) {
            Some(partition) => self.in_partition(ask, partition),
            None => self.in_partition(ask, self.policy.default_partition).or_else(|why| {
                (0..self.policy.partitions.len())
                    .find_map(|partition| self.in_partition(ask, partition).ok())
                    .ok_or(why)
            }),
        }
    }

    fn in_partition(&mut self, ask: &Ask, partition: usize) -> Result<u32, String> {
        let cap = self.policy.partitions[partition].max_cpus_per_node.unwrap_or(u32::MAX);
        let to_fit = |(node, _): &(&Node, _)| {
            ask.cpus.div_ceil(node.cpus.min(cap)).max(ask.gpus.div_ceil(node.gpu_count().max(1)))
        };
        let mut wider: Vec<_> = self.kinds[partition]
            .iter()
            .map(to_fit)
            .filter(|&count| ask.may_spread && count > ask.nodes)
            .collect();
        wider.sort_unstable();
        wider.dedup();
        wider.into_iter().fold(self.on_nodes(ask, partition, ask.nodes), |verdict, count| {
            verdict.or_else(|_| self.on_nodes(ask, partition, count))
        })
    }

    fn on_nodes(&mut self, ask: &Ask, index: usize, nodes: u32) -> Result<u32, String> {
        let (partition, kinds) = (&self.policy.partitions[index], &self.kinds[index]);
        if let Some(most) = partition.max_nodes.filter(|&most| nodes > most) {
            return Err(format!("it needs {nodes} nodes, and partition {} allows {most}", partition.name));
        }
        let is_whole = partition.is_exclusive || ask.wants_whole_nodes;
        let by_default = partition
            .cpus_per_gpu
            .filter(|_| ask.takes_default_cpus)
            .map_or(0, |each| each.saturating_mul(ask.gpus));
        let mut all_cpus = ask.cpus.max(by_default).max(nodes);
        let core = kinds.iter().map(|(node, _)| node.cpus_per_core).min().unwrap_or(1);
        let cpus = all_cpus.div_ceil(nodes).div_ceil(core).saturating_mul(core);
        if core > 1 {
            all_cpus = cpus.saturating_mul(nodes);
        }
        let gpus = ask.gpus.div_ceil(nodes);
        let memory = match ask.memory.unwrap_or(partition.default_memory) {
            Memory::PerGpu(_) if gpus == 0 => Memory::All,
            memory => memory,
        };
        let memory_mib = size(memory, cpus, gpus);
        let model = Some(self.workload.history.names.text(Kind::GpuModel, ask.gpu_model))
            .filter(|model| !model.is_empty() && gpus > 0);

        let cap = partition.max_cpus_per_node.unwrap_or(u32::MAX);
        let is_capable = |(node, _): &&(&Node, Vec<usize>)| {
            let groups = node.gpus.iter().filter(|group| model.is_none() || group.model.as_deref() == model);
            cpus <= node.cpus.min(cap)
                && gpus <= groups.map(|group| group.count).sum()
                && memory_mib.zip(node.memory_mib).is_none_or(|(needed, there)| needed <= there)
        };
        let capable: Vec<_> = kinds.iter().filter(is_capable).collect();
        let count: usize = capable.iter().map(|(_, nodes)| nodes.len()).sum();
        if count < nodes as usize {
            let gpus = if gpus > 0 {
                format!(", {gpus} {}GPUs", model.map(|model| format!("{model} ")).unwrap_or_default())
            } else {
                String::new()
            };
            let memory = memory_mib.map(|memory| format!(", {memory} MiB")).unwrap_or_default();
            return Err(format!(
                "it needs {nodes} × ({cpus} CPUs{gpus}{memory}), and partition {} has {count} such nodes",
                partition.name
            ));
        }

        let held = |node: &Node| {
            let (cpus, gpus) = if is_whole { (node.cpus, node.gpu_count()) } else { (cpus, gpus) };
            let there = node.memory_mib.unwrap_or(0);
            [cpus, gpus, size(memory, cpus, gpus).map_or(there, |size| size.min(there))]
                .map(|each| each.saturating_mul(nodes))
        };
        let [cpus_held, gpus_held, memory_held] =
            [0, 1, 2].map(|at| capable.iter().map(|(node, _)| held(node)[at]).min().unwrap_or(0));
        let (all_cpus, all_gpus) = if is_whole { (cpus_held, gpus_held) } else { (all_cpus, ask.gpus) };
        let charge = Resources { cpus: all_cpus, nodes, gpus: all_gpus, memory_mib: memory_held };
        if let Some(what) = super::gate::exceeded(partition, charge, 1) {
            return Err(format!(
                "it alone is over the {what} that partition {} allows a user",
                partition.name
            ));
        }

        let capable = Bits::of(self.policy.nodes.len(), capable.iter().flat_map(|(_, nodes)| nodes).copied());
        let whole = Slot {
            partition: index as u32,
            capable: self.node_sets.number(capable),
            is_whole,
            ..Slot::default()
        };
        let gpu_model = model.map(|model| self.gpu_models.number(model.to_owned()));
        let memory_mib = if self.policy.counts_memory { memory_mib } else { Some(0) };
        let slot = self.slots.number(if is_whole {
            whole
        } else {
            Slot { cpus, gpus, gpu_model, memory_mib, ..whole }
        });
        let shape = self.shapes.number(Shape {
            partition: index as u32,
            slot,
            nodes,
            cpus: all_cpus,
            gpus: all_gpus,
            memory,
        });
        self.charges.resize(self.shapes.values.len(), charge);
        Ok(shape)
    }
}

/// MiB on one node. `None` is all that it has.
pub fn size(memory: Memory, cpus: u32, gpus: u32) -> Option<u32> {
    match memory {
        Memory::All => None,
        Memory::PerCpu(each) => Some(each.saturating_mul(cpus)),
        Memory::PerGpu(each) => Some(each.saturating_mul(gpus)),
        Memory::PerNode(each) => Some(each),
    }
}
