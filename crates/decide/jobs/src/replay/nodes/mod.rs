//! A cluster of nodes, each with its cores, memory and GPUs.

mod bits;
mod bookings;
mod bounds;
mod forecast;
mod search;
mod state;

pub use self::bits::Bits;
use self::{
    bits::{Group, Levels, groups, members},
    bookings::Bookings,
    bounds::{Bound, Bounds},
    forecast::Forecasts,
    state::{Need, Share, State, Tenant},
};
use super::{
    admit::{self, Admitted, Shape, Slot},
    machine::{FOREVER, Machine},
};
use crate::{Resources, policy::Policy};

pub struct Nodes<'a> {
    now: i64,
    resolution: i64,
    states: Vec<State>,
    /// By slot.
    needs: Vec<Need>,
    node_sets: &'a [Bits],
    partitions: Vec<Bits>,
    free_cpus: u64,
    idle: Bits,
    /// Of CPUs, GPUs and memory.
    levels: [Levels; 3],
    fenced: Bits,
    bookings: Bookings,
    bounds: Bounds,
    /// When EASY's reservation begins, if the plan has one.
    first_from: Option<i64>,
    /// The nodes on which that leaves something to others, and by node what.
    has_spare: Bits,
    spare: Vec<Share>,
    forecasts: Forecasts,
    revision: u64,
    /// The nodes of the latest start, each after its free CPUs.
    chosen: Vec<(u32, u32)>,
    /// Those of the latest reservation.
    reserved: Vec<Group>,
    scratch: Vec<u64>,
}

fn amounts(slot: &Slot) -> [u32; 3] {
    [slot.cpus, slot.gpus, slot.memory_mib.unwrap_or(0)]
}

impl<'a> Nodes<'a> {
    pub fn new(policy: &Policy, admitted: &'a Admitted) -> Self {
        let count = policy.nodes.len();
        let levels = [0, 1, 2]
            .map(|resource| Levels::new(count, admitted.slots.iter().map(|slot| amounts(slot)[resource])));
        let need = |&slot: &Slot| Need {
            slot,
            cap: policy.partitions[slot.partition as usize].max_cpus_per_node,
            levels: [0, 1, 2].map(|resource| levels[resource].level(amounts(&slot)[resource])),
            is_exact: slot.is_whole
                || (slot.gpu_model.is_none()
                    && slot.memory_mib.is_some()
                    && policy.partitions[slot.partition as usize].max_cpus_per_node.is_none()
                    && levels.iter().zip(amounts(&slot)).all(|(levels, amount)| levels.has_level_at(amount))),
        };
        let mut nodes = Self {
            now: 0,
            resolution: policy.scheduling.backfill_resolution,
            states: policy.nodes.iter().map(|node| State::new(node, &admitted.gpu_models)).collect(),
            needs: admitted.slots.iter().map(need).collect(),
            node_sets: &admitted.node_sets,
            partitions: policy
                .partitions
                .iter()
                .map(|partition| Bits::of(count, partition.nodes.iter().copied()))
                .collect(),
            free_cpus: policy.cpus(),
            idle: Bits::of(count, []),
            levels,
            fenced: Bits::of(count, []),
            bookings: Bookings::new(count),
            bounds: Bounds::new(admitted.slots.len()),
            first_from: None,
            has_spare: Bits::of(count, []),
            spare: vec![Share::default(); count],
            forecasts: Forecasts::new(count),
            revision: 0,
            chosen: Vec::new(),
            reserved: Vec::new(),
            scratch: Vec::new(),
        };
        nodes.note_changes(&Vec::from_iter(0..count as u32));
        nodes
    }

    fn note_changes(&mut self, nodes: &[u32]) {
        self.revision += 1;
        let status = |node: u32| {
            let State { free, tenants, .. } = &self.states[node as usize];
            (*free, tenants.is_empty())
        };
        for alike in nodes.chunk_by(|&a, &b| status(a) == status(b)) {
            let (free, is_idle) = status(alike[0]);
            for group in groups(alike) {
                let idle = &mut self.idle.0[group.word];
                *idle = if is_idle { *idle | group.mask } else { *idle & !group.mask };
                for (levels, free) in
                    self.levels.iter_mut().zip([free.cpus, free.gpu_count(), free.memory_mib])
                {
                    levels.update(group, free);
                }
                self.forecasts.note_change(group);
            }
        }
    }

    /// Leaves in `reserved` the nodes for a reservation, and returns when it begins.
    fn earliest(&mut self, shape: &Shape, length: i64, from: i64, horizon: i64) -> Option<i64> {
        let need = &self.needs[shape.slot as usize];
        let releases =
            self.forecasts.of(shape.slot, need, &self.node_sets[need.slot.capable as usize], &self.states);
        self.bookings.earliest(releases, (shape.nodes, length), (from, horizon), &mut self.reserved)
    }
}

impl Machine for Nodes<'_> {
    fn free_cpus(&self) -> u64 {
        self.free_cpus
    }

    fn new_plan(&mut self, now: i64) {
        self.now = now;
        self.fenced.0.fill(0);
        self.bookings.clear();
        self.bounds.clear();
        if self.first_from.take().is_some() {
            self.has_spare.0.fill(0);
        }
    }

    fn revision(&self) -> u64 {
        self.revision
    }

    fn fence(&mut self, partition: usize) {
        self.fenced
            .0
            .iter_mut()
            .zip(&self.partitions[partition].0)
            .for_each(|(fenced, more)| *fenced |= more);
    }

    fn fits(&self, shape: &Shape) -> bool {
        u64::from(shape.cpus) <= self.free_cpus
            && self.count_with_room(&self.needs[shape.slot as usize], shape.nodes, |_| !0) >= shape.nodes
    }

    fn room(&mut self, shape: &Shape) -> i64 {
        if u64::from(shape.cpus) > self.free_cpus {
            return 0;
        }
        let mut scratch = std::mem::take(&mut self.scratch);
        let room = self.longest_stay(&self.needs[shape.slot as usize], shape.nodes, &mut scratch);
        self.scratch = scratch;
        room
    }

    fn reserve_first(&mut self, shape: &Shape) {
        let Some(from) = self.earliest(shape, 0, self.now, FOREVER - 1) else { return };
        let slot = &self.needs[shape.slot as usize].slot;
        for &group in &self.reserved {
            self.bookings.book(group, from, FOREVER);
            for node in members(group.word, if slot.is_whole { 0 } else { group.mask }) {
                let state = &self.states[node];
                if slot.cpus < state.all.cpus {
                    let free = state.free_at(from);
                    self.spare[node] = free.minus(state.share(slot, free, (0, 0)).unwrap_or(free));
                    self.has_spare.set(node, self.spare[node].cpus > 0);
                }
            }
        }
        self.first_from = Some(from);
    }

    /// Slurm reserves whole nodes, and rounds both ends down. A job must end before the step in which one begins.
    fn reserve(&mut self, shape: &Shape, limit: i64, horizon: i64) -> Option<i64> {
        let search = Bound { nodes: shape.nodes, length: limit, time: self.now };
        let soonest = Some(self.bounds.tighten(shape.slot, &search)).filter(|&time| time <= horizon)?;
        let found = self.earliest(shape, limit, soonest, horizon);
        if found != Some(soonest) {
            self.bounds.add(shape.slot, Bound { time: found.unwrap_or(horizon + 1), ..search });
        }
        let time = found?;
        let [from, until] = [time, time + limit].map(|time| time - time % self.resolution);
        for &group in &self.reserved {
            // No job could start on a node that is full, or stay on one that is reserved sooner.
            let usable = self.with_any_room(group.word) & group.mask;
            if usable != 0 && usable & !self.bookings.taken_between(group.word, i64::MIN, from) != 0 {
                self.revision += 1;
            }
            self.bookings.book(group, from - 1, until);
        }
        Some(from - 1)
    }

    fn start(&mut self, job: u32, shape: &Shape, limit: i64, placements: &mut Vec<u32>) -> Resources {
        let need = self.needs[shape.slot as usize];
        self.choose(&need, shape.nodes as usize, limit);
        assert_eq!(self.chosen.len(), shape.nodes as usize, "a job is started only where it has room");
        // Where a total does not divide by the nodes, the first nodes take one less.
        let surplus = |each: u32, total: u32| each.saturating_mul(shape.nodes).saturating_sub(total);
        let (fewer_cpus, fewer_gpus) =
            (surplus(need.slot.cpus, shape.cpus), surplus(need.slot.gpus, shape.gpus));
        let mut held = Resources { nodes: shape.nodes, ..Resources::default() };
        let outlasts = self.first_from.is_some_and(|from| self.now + limit > from);
        for position in 0..shape.nodes {
            let node = self.chosen[position as usize].1 as usize;
            let (state, fewer) = (
                &mut self.states[node],
                (u32::from(position < fewer_cpus), u32::from(position < fewer_gpus)),
            );
            let share = state.share(&need.slot, state.free, fewer).unwrap_or_default();
            if outlasts && self.has_spare.has(node) {
                self.spare[node] = self.spare[node].minus(share);
            }
            state.admit(Tenant { due: self.now + limit, job, partition: shape.partition, share });
            let memory = admit::size(shape.memory, share.cpus, share.gpu_count());
            held.memory_mib = held
                .memory_mib
                .saturating_add(memory.or(state.known_memory()).unwrap_or(0).min(state.all.memory_mib));
            held.cpus = held.cpus.saturating_add(share.cpus);
            held.gpus = held.gpus.saturating_add(share.gpu_count());
            self.free_cpus -= u64::from(share.cpus);
            placements.push(node as u32);
        }
        self.note_changes(&placements[placements.len() - shape.nodes as usize..]);
        held
    }

    fn finish(&mut self, job: u32, _: &Shape, _: i64, nodes: &[u32]) {
        for &node in nodes {
            let state = &mut self.states[node as usize];
            self.free_cpus -= u64::from(state.free.cpus);
            state.release(job);
            self.free_cpus += u64::from(state.free.cpus);
        }
        self.note_changes(nodes);
    }
}
