//! A cluster of nodes, each with its cores, memory and GPUs.

mod bits;
mod bookings;
mod forecast;
mod state;

pub use self::bits::Bits;
use self::{
    bits::{Levels, members},
    bookings::Bookings,
    forecast::Forecasts,
    state::{Need, State, Tenant},
};
use super::{
    admit::{self, Admitted, Shape, Slot},
    machine::{FOREVER, Machine},
};
use crate::{Resources, policy::Policy};

/// The tightest fit is chosen among this many more nodes than a job needs.
const CHOICE: usize = 32;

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
    forecasts: Forecasts,
    /// Nodes, each after a figure to sort them by.
    scratch: Vec<(i64, u32)>,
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
            forecasts: Forecasts::new(count),
            scratch: Vec::new(),
        };
        (0..count).for_each(|node| nodes.note_change(node));
        nodes
    }

    fn note_change(&mut self, node: usize) {
        let State { free, tenants, .. } = &self.states[node];
        self.idle.set(node, tenants.is_empty());
        for (levels, free) in self.levels.iter_mut().zip([free.cpus, free.gpu_count(), free.memory_mib]) {
            levels.update(node, free);
        }
        self.forecasts.note_change(node);
    }

    /// The nodes that have room now, among those that `mask` has for each word.
    fn with_room(&self, need: &Need, mask: impl Fn(usize) -> u64) -> impl Iterator<Item = usize> {
        let [cpus, gpus, memory] =
            [0, 1, 2].map(|resource| self.levels[resource].nodes(need.levels[resource]));
        let (cpus, capable) = (
            if need.slot.is_whole { &self.idle.0[..] } else { cpus },
            &self.node_sets[need.slot.capable as usize].0,
        );
        let likely = move |word: usize| {
            capable[word] & cpus[word] & gpus[word] & memory[word] & !self.fenced.0[word] & mask(word)
        };
        let nodes = (0..capable.len()).flat_map(move |word| members(word, likely(word)));
        nodes.filter(move |&node| self.idle.has(node) || self.states[node].fits(need))
    }

    /// How long a job may stay on a node that has room for it now.
    fn room_on(&self, node: usize, need: &Need) -> i64 {
        let is_spare = || self.states[node].share(&need.slot, self.bookings.spare[node], (0, 0)).is_some();
        match self.bookings.booked.has(node) {
            true if !(self.bookings.leaves_spare && is_spare()) => {
                (self.bookings.taken_from(node) - self.now).max(0)
            }
            _ => FOREVER,
        }
    }

    /// Leaves a job's nodes in `scratch`. As Slurm does, it fills nodes that are in use before it takes idle ones.
    fn choose(&mut self, need: &Need, count: usize, limit: i64) {
        let mut chosen = std::mem::take(&mut self.scratch);
        chosen.clear();
        // A short job that keeps to EASY's reserved nodes leaves the others to long ones.
        let first_choice =
            |word: usize| if self.bookings.leaves_spare { self.bookings.booked.0[word] } else { 0 };
        let tiers: [&dyn Fn(usize) -> u64; 3] =
            [&first_choice, &|word| !first_choice(word) & !self.idle.0[word], &|word| {
                !first_choice(word) & self.idle.0[word]
            }];
        let is_worth_trying = [self.bookings.leaves_spare, !need.slot.is_whole, true];
        for (tier, mask) in tiers.into_iter().enumerate().filter(|(tier, _)| is_worth_trying[*tier]) {
            let (before, missing) = (chosen.len(), count - chosen.len());
            let has_time = |&node: &usize| self.room_on(node, need) >= limit;
            let more = if tier == 2 || need.slot.is_whole { 0 } else { CHOICE };
            let found = self.with_room(need, mask).filter(has_time).take(missing + more);
            chosen.extend(found.map(|node| (i64::from(self.states[node].free.cpus), node as u32)));
            if chosen.len() > count {
                chosen[before..].select_nth_unstable(missing - 1);
                chosen.truncate(count);
            }
            if chosen.len() == count {
                break;
            }
        }
        self.scratch = chosen;
    }

    /// Leaves in `scratch` the nodes for a reservation, and returns when it begins.
    fn earliest(&mut self, shape: &Shape, length: i64, horizon: i64) -> Option<i64> {
        let (need, count) = (&self.needs[shape.slot as usize], shape.nodes as usize);
        let ready =
            self.forecasts.of(shape.slot, need, &self.node_sets[need.slot.capable as usize], &self.states);
        let (nodes, bookings) = (&mut self.scratch, &self.bookings);
        nodes.clear();
        nodes.extend(
            ready.iter().zip(0..).filter(|(time, _)| **time <= horizon).map(|(&time, node)| (time, node)),
        );
        let mut from = self.now;
        loop {
            // Each node's time moves to its first gap from the time that enough others could make.
            let mut are_there = 0;
            if !bookings.is_empty() {
                nodes.retain_mut(|(time, node)| {
                    *time = bookings.first_gap(*node as usize, from.max(*time), length);
                    are_there += usize::from(*time == from);
                    *time <= horizon
                });
            }
            if are_there >= count {
                break;
            }
            from = from.max((nodes.len() >= count).then(|| nodes.select_nth_unstable(count - 1).1.0)?);
            if bookings.is_empty() {
                break;
            }
        }
        // Where more than enough are ready, those that are ready last leave the others free until then.
        nodes.retain(|&(time, _)| time <= from);
        if nodes.len() > count {
            nodes.select_nth_unstable_by_key(count - 1, |&(_, node)| (-ready[node as usize], node));
            nodes.truncate(count);
        }
        Some(from)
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
            && self
                .with_room(&self.needs[shape.slot as usize], |_| !0)
                .nth(shape.nodes as usize - 1)
                .is_some()
    }

    fn room(&mut self, shape: &Shape) -> i64 {
        if u64::from(shape.cpus) > self.free_cpus {
            return 0;
        }
        let (need, count, booked) =
            (&self.needs[shape.slot as usize], shape.nodes as usize, &self.bookings.booked.0);
        let missing = count - self.with_room(need, |word| !booked[word]).take(count).count();
        if missing == 0 || self.bookings.is_empty() {
            return if missing == 0 { FOREVER } else { 0 };
        }
        let mut rooms = std::mem::take(&mut self.scratch);
        rooms.clear();
        rooms.extend(self.with_room(need, |word| booked[word]).map(|node| (-self.room_on(node, need), 0)));
        let room = if rooms.len() < missing { 0 } else { -rooms.select_nth_unstable(missing - 1).1.0 };
        self.scratch = rooms;
        room
    }

    fn reserve_first(&mut self, shape: &Shape) {
        let Some(from) = self.earliest(shape, 0, FOREVER - 1) else { return };
        let slot = &self.needs[shape.slot as usize].slot;
        for node in self.scratch.iter().map(|&(_, node)| node as usize) {
            let (state, free) = (&self.states[node], self.states[node].free_at(from));
            self.bookings.spare[node] = free.minus(state.share(slot, free, (0, 0)).unwrap_or(free));
            self.bookings.book(node, from, FOREVER);
        }
        self.bookings.leaves_spare = true;
    }

    /// Slurm reserves whole nodes, and rounds both ends down. A job must end before the step in which one begins.
    fn reserve(&mut self, shape: &Shape, limit: i64, horizon: i64) -> Option<i64> {
        let time = self.earliest(shape, limit, horizon)?;
        let [from, until] = [time, time + limit].map(|time| time - time % self.resolution);
        self.scratch.iter().for_each(|&(_, node)| self.bookings.book(node as usize, from - 1, until));
        Some(from - 1)
    }

    fn start(&mut self, job: u32, shape: &Shape, limit: i64, placements: &mut Vec<u32>) -> Resources {
        let need = self.needs[shape.slot as usize];
        self.choose(&need, shape.nodes as usize, limit);
        assert_eq!(self.scratch.len(), shape.nodes as usize, "a job is started only where it has room");
        // Where a total does not divide by the nodes, the first nodes take one less.
        let surplus = |each: u32, total: u32| each.saturating_mul(shape.nodes).saturating_sub(total);
        let (fewer_cpus, fewer_gpus) =
            (surplus(need.slot.cpus, shape.cpus), surplus(need.slot.gpus, shape.gpus));
        let mut held = Resources { nodes: shape.nodes, ..Resources::default() };
        for position in 0..shape.nodes {
            let node = self.scratch[position as usize].1 as usize;
            let (state, fewer) = (
                &mut self.states[node],
                (u32::from(position < fewer_cpus), u32::from(position < fewer_gpus)),
            );
            let outlasts = self.bookings.leaves_spare && self.now + limit > self.bookings.taken_from(node);
            let share = state.share(&need.slot, state.free, fewer).unwrap_or_default();
            if outlasts {
                self.bookings.spare[node] = self.bookings.spare[node].minus(share);
            }
            state.admit(Tenant { due: self.now + limit, job, partition: shape.partition, share });
            let memory = admit::size(shape.memory, share.cpus, share.gpu_count());
            held.memory_mib = held
                .memory_mib
                .saturating_add(memory.or(state.known_memory()).unwrap_or(0).min(state.all.memory_mib));
            held.cpus = held.cpus.saturating_add(share.cpus);
            held.gpus = held.gpus.saturating_add(share.gpu_count());
            self.free_cpus -= u64::from(share.cpus);
            self.note_change(node);
            placements.push(node as u32);
        }
        held
    }

    fn finish(&mut self, job: u32, _: &Shape, _: i64, nodes: &[u32]) {
        for &node in nodes {
            let state = &mut self.states[node as usize];
            self.free_cpus -= u64::from(state.free.cpus);
            state.release(job);
            self.free_cpus += u64::from(state.free.cpus);
            self.note_change(node as usize);
        }
    }
}
