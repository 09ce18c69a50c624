//! A partition's waiting jobs, of which only as many are put in order as a scheduler looks at.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

use foldhash::HashMap;

use super::{engine::Simulation, machine::Machine, priority::Rank};

#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub rank: Rank,
    pub shape: u32,
    pub limit: u32,
    lane: u32,
}

#[derive(Default)]
pub struct Queue {
    /// The first jobs, in order. All others come after these.
    front: VecDeque<Entry>,
    /// The others. Priority never reorders the jobs of one lane.
    lanes: Vec<VecDeque<u32>>,
    lane_numbers: HashMap<u32, u32>,
    /// The first of each lane that has one.
    heads: BinaryHeap<Reverse<(Rank, u32)>>,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.front.is_empty() && self.heads.is_empty()
    }

    pub fn push<M: Machine>(&mut self, job: u32, simulation: &Simulation<M>) {
        let (task, _) = simulation.task(job);
        let key = if simulation.priorities.reorders { task.association } else { 0 };
        let lane = *self.lane_numbers.entry(key).or_insert_with(|| {
            self.lanes.push(VecDeque::new());
            self.lanes.len() as u32 - 1
        });
        let rank = simulation.priorities.rank(job);
        if self.front.back().is_some_and(|last| rank < last.rank) {
            let at = self.front.partition_point(|entry| entry.rank < rank);
            return self.front.insert(at, Entry { rank, shape: task.shape, limit: task.limit, lane });
        }
        if self.lanes[lane as usize].is_empty() {
            self.heads.push(Reverse((rank, lane)));
        }
        self.lanes[lane as usize].push_back(job);
    }

    /// Up to `count` of them.
    pub fn first<M: Machine>(
        &mut self,
        count: usize,
        simulation: &Simulation<M>,
    ) -> impl Iterator<Item = &Entry> {
        while self.front.len() < count
            && let Some(Reverse((rank, lane))) = self.heads.pop()
        {
            let ((task, _), jobs) = (simulation.task(rank.job), &mut self.lanes[lane as usize]);
            self.front.push_back(Entry { rank, shape: task.shape, limit: task.limit, lane });
            jobs.pop_front();
            self.heads.extend(jobs.front().map(|&next| Reverse((simulation.priorities.rank(next), lane))));
        }
        self.front.range(..count.min(self.front.len()))
    }

    /// It must be one that `first` gave.
    pub fn remove(&mut self, rank: Rank) {
        self.front.remove(self.front.partition_point(|entry| entry.rank < rank));
    }

    /// After priorities have changed.
    pub fn reorder<M: Machine>(&mut self, simulation: &Simulation<M>) {
        let mut lanes: Vec<_> = self.heads.drain().map(|head| head.0.1).collect();
        for entry in self.front.drain(..).rev() {
            let jobs = &mut self.lanes[entry.lane as usize];
            lanes.extend(jobs.is_empty().then_some(entry.lane));
            jobs.push_front(entry.rank.job);
        }
        let head = |lane: u32| Reverse((simulation.priorities.rank(self.lanes[lane as usize][0]), lane));
        self.heads.extend(lanes.into_iter().map(head));
    }
}
