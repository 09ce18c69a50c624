//! One node: what it has free, and when it will have more.

use crate::{
    policy::{MOST_GPU_MODELS, Node},
    replay::admit::Slot,
};

/// Stands for the memory of a node whose size is unknown.
const PLENTY: u32 = u32::MAX;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Share {
    pub cpus: u32,
    pub memory_mib: u32,
    /// In the order of the node's models.
    pub gpus: [u16; MOST_GPU_MODELS],
}

impl Share {
    pub fn gpu_count(&self) -> u32 {
        self.gpus.iter().map(|&count| u32::from(count)).sum()
    }

    pub fn plus(self, other: Self) -> Self {
        let gpus = std::array::from_fn(|model| self.gpus[model] + other.gpus[model]);
        Self { cpus: self.cpus + other.cpus, memory_mib: self.memory_mib + other.memory_mib, gpus }
    }

    pub fn minus(self, other: Self) -> Self {
        let gpus = std::array::from_fn(|model| self.gpus[model].saturating_sub(other.gpus[model]));
        Self {
            cpus: self.cpus.saturating_sub(other.cpus),
            memory_mib: self.memory_mib.saturating_sub(other.memory_mib),
            gpus,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Tenant {
    pub due: i64,
    pub job: u32,
    pub partition: u32,
    pub share: Share,
}

/// A slot, with what a machine needs to find it quickly.
#[derive(Debug, Clone, Copy)]
pub struct Need {
    pub slot: Slot,
    /// The most CPUs that the partition's jobs may hold on one node together.
    pub cap: Option<u32>,
    /// Of CPUs, GPUs and memory.
    pub levels: [usize; 3],
    /// Whether each node that reaches those levels has room.
    pub is_exact: bool,
}

pub struct State {
    pub all: Share,
    pub free: Share,
    /// As slots number them.
    models: [Option<u32>; MOST_GPU_MODELS],
    /// In the order in which their limits run out.
    pub tenants: Vec<Tenant>,
}

impl State {
    pub fn new(node: &Node, gpu_models: &[String]) -> Self {
        let group = |position: usize| node.gpus.get(position);
        let number =
            |model: &String| gpu_models.iter().position(|known| known == model).map(|number| number as u32);
        let gpus = std::array::from_fn(|position| group(position).map_or(0, |group| group.count as u16));
        let all = Share { cpus: node.cpus, memory_mib: node.memory_mib.unwrap_or(PLENTY), gpus };
        let models = std::array::from_fn(|position| number(group(position)?.model.as_ref()?));
        Self { all, free: all, models, tenants: Vec::new() }
    }

    pub fn known_memory(&self) -> Option<u32> {
        Some(self.all.memory_mib).filter(|&memory| memory != PLENTY)
    }

    /// What it takes here, if `free` has that. `fewer` is CPUs and GPUs that a job's other nodes take instead.
    pub fn share(&self, slot: &Slot, free: Share, fewer: (u32, u32)) -> Option<Share> {
        if slot.is_whole {
            return (free == self.all).then_some(self.all);
        }
        let memory_mib = slot.memory_mib.or(self.known_memory()).unwrap_or(0);
        let (mut share, mut missing) = (
            Share { cpus: slot.cpus - fewer.0, memory_mib, gpus: [0; MOST_GPU_MODELS] },
            slot.gpus - fewer.1,
        );
        if share.cpus > free.cpus || memory_mib > free.memory_mib {
            return None;
        }
        for position in (0..MOST_GPU_MODELS).take_while(|_| slot.gpus > 0) {
            if slot.gpu_model.is_none() || slot.gpu_model == self.models[position] {
                share.gpus[position] = missing.min(free.gpus[position].into()) as u16;
                missing -= u32::from(share.gpus[position]);
            }
        }
        (missing == 0).then_some(share)
    }

    /// `gone` of the tenants have left, which leaves `free`.
    fn has_room(&self, need: &Need, free: Share, gone: usize) -> bool {
        let of_partition =
            self.tenants[gone..].iter().filter(|tenant| tenant.partition == need.slot.partition);
        let is_within =
            |cap| of_partition.map(|tenant| tenant.share.cpus).sum::<u32>() + need.slot.cpus <= cap;
        self.share(&need.slot, free, (0, 0)).is_some() && need.cap.is_none_or(is_within)
    }

    pub fn fits(&self, need: &Need) -> bool {
        self.has_room(need, self.free, 0)
    }

    /// When it fits, if all jobs run to their limits. 0 if it does now.
    pub fn ready(&self, need: &Need) -> i64 {
        if need.slot.is_whole || need.slot.cpus == self.all.cpus {
            return self.tenants.last().map_or(0, |tenant| tenant.due);
        }
        let (mut free, mut time) = (self.free, 0);
        for (gone, tenant) in self.tenants.iter().enumerate() {
            if self.has_room(need, free, gone) {
                break;
            }
            (free, time) = (free.plus(tenant.share), tenant.due);
        }
        time
    }

    pub fn free_at(&self, time: i64) -> Share {
        self.tenants
            .iter()
            .take_while(|tenant| tenant.due <= time)
            .fold(self.free, |free, tenant| free.plus(tenant.share))
    }

    pub fn admit(&mut self, tenant: Tenant) {
        self.free = self.free.minus(tenant.share);
        self.tenants.insert(self.tenants.partition_point(|other| other.due <= tenant.due), tenant);
    }

    pub fn release(&mut self, job: u32) {
        if let Some(position) = self.tenants.iter().position(|tenant| tenant.job == job) {
            self.free = self.free.plus(self.tenants.remove(position).share);
        }
    }
}
