//! First come, first served, with or without EASY's backfilling.
//!
//! Waiting jobs are kept in classes of one shape. A turn looks at each class and not at each job, so a long
//! queue costs little more than a short one.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::{
    admit::Shape,
    engine::{Discipline, Simulation},
    limit_tree::LimitTree,
    machine::Machine,
    priority::Rank,
};
use crate::policy::Policy;

struct Class {
    shape: Shape,
    waiting: LimitTree,
}

/// Partitions that share nodes have one queue, and others are not held up by it.
#[derive(Default)]
struct Pool {
    /// The CPUs and number of each class with waiting jobs, in order.
    active: Vec<(u32, u32)>,
    /// Each job with its class, while they go in order of arrival. It may have started since.
    arrivals: VecDeque<(u32, u32)>,
    /// The job that could not start at the last turn.
    blocked: Option<u32>,
    has_new_room: bool,
    /// The classes that have gained a job since the last turn, as in `active`.
    grown: Vec<(u32, u32)>,
}

pub struct Easy {
    backfills: bool,
    /// By partition.
    pool_of: Vec<usize>,
    pools: Vec<Pool>,
    classes: Vec<Class>,
    /// By shape and, where priority reorders jobs, by association.
    class_numbers: HashMap<(u32, u32), u32>,
}

impl Easy {
    pub fn new(policy: &Policy, backfills: bool) -> Self {
        let mut pool_of: Vec<_> = (0..policy.partitions.len()).collect();
        let mut first_partition = vec![None; policy.nodes.len()];
        for (index, partition) in policy.partitions.iter().enumerate() {
            for &node in &partition.nodes {
                let (ours, theirs) = (pool_of[index], pool_of[*first_partition[node].get_or_insert(index)]);
                if ours != theirs {
                    pool_of.iter_mut().filter(|pool| **pool == ours).for_each(|pool| *pool = theirs);
                }
            }
        }
        let pools = pool_of.iter().map(|_| Pool::default()).collect();
        Self { backfills, pool_of, pools, classes: Vec::new(), class_numbers: HashMap::default() }
    }
}

impl Discipline for Easy {
    fn enqueue<M: Machine>(&mut self, job: u32, simulation: &Simulation<M>) {
        let ((task, &shape), reorders) = (simulation.task(job), simulation.priorities.reorders);
        let number = *self
            .class_numbers
            .entry((task.shape, if reorders { task.association } else { 0 }))
            .or_insert_with(|| {
                self.classes.push(Class { shape, waiting: LimitTree::default() });
                self.classes.len() as u32 - 1
            });
        let (class, pool) =
            (&mut self.classes[number as usize], &mut self.pools[self.pool_of[shape.partition as usize]]);
        let entry = (shape.cpus, number);
        if class.waiting.is_empty() {
            pool.active.insert(pool.active.partition_point(|&other| other < entry), entry);
        }
        class.waiting.push(job, task.limit);
        pool.grown.push(entry);
        if !reorders {
            pool.arrivals.push_back((job, number));
        }
    }

    fn job_ended(&mut self, shape: &Shape, _: i64) {
        self.pools[self.pool_of[shape.partition as usize]].has_new_room = true;
    }

    fn next_turn(&self) -> Option<i64> {
        None
    }

    fn act<M: Machine>(&mut self, simulation: &mut Simulation<M>) {
        let is_reordered = self.pools.iter().any(|pool| pool.active.len() > 1)
            && simulation.priorities.refresh(simulation.now);
        for pool in &mut self.pools {
            if pool.has_new_room || !pool.grown.is_empty() || is_reordered {
                Turn { pool, classes: &mut self.classes, simulation }.take(self.backfills);
                pool.has_new_room = false;
                pool.grown.clear();
            }
        }
    }
}

struct Turn<'a, 'b, M> {
    pool: &'a mut Pool,
    classes: &'a mut [Class],
    simulation: &'a mut Simulation<'b, M>,
}

impl<M: Machine> Turn<'_, '_, M> {
    fn take(&mut self, backfills: bool) {
        self.simulation.machine.new_plan(self.simulation.now);
        let (job, shape) = loop {
            let Some(class) = self.first_class() else { return };
            let Class { shape, waiting } = &self.classes[class as usize];
            if !self.simulation.machine.fits(shape) {
                break (waiting.job(waiting.first()), *shape);
            }
            self.start(class, waiting.first());
            self.pool.has_new_room = true;
        };
        let is_as_before = self.pool.blocked.replace(job) == Some(job) && !self.pool.has_new_room;
        if backfills {
            self.backfill(&shape, is_as_before);
        }
    }

    /// That of the job which is first in line.
    fn first_class(&mut self) -> Option<u32> {
        let first_job = |class: u32| {
            let waiting = &self.classes[class as usize].waiting;
            (!waiting.is_empty()).then(|| waiting.job(waiting.first()))
        };
        if self.simulation.priorities.reorders {
            let rank = |&class: &u32| first_job(class).map(|job| self.simulation.priorities.rank(job));
            return self.pool.active.iter().map(|entry| entry.1).min_by_key(rank);
        }
        while self.pool.arrivals.front().is_some_and(|&(job, class)| first_job(class) != Some(job)) {
            self.pool.arrivals.pop_front();
        }
        self.pool.arrivals.front().map(|entry| entry.1)
    }

    /// While nothing has ended and the same job is first, only a newcomer can have room.
    fn backfill(&mut self, blocked: &Shape, is_as_before: bool) {
        let mut classes = std::mem::take(&mut self.pool.grown);
        let free = self.simulation.machine.free_cpus();
        if !is_as_before {
            classes.clear();
            classes.extend(self.pool.active.iter().take_while(|entry| u64::from(entry.0) <= free));
        }
        let fits = |entry: &(u32, u32)| self.simulation.machine.fits(&self.classes[entry.1 as usize].shape);
        if let Some(first) = classes.iter().position(fits) {
            classes.drain(..first);
            self.simulation.machine.reserve_first(blocked);
            while let Some((_, class, position)) = self.first_with_room(&mut classes) {
                self.start(class, position);
            }
        }
        self.pool.grown = classes;
    }

    /// Drops the classes that have no such job, since starting another cannot give them one.
    fn first_with_room(&mut self, classes: &mut Vec<(u32, u32)>) -> Option<(Rank, u32, usize)> {
        let mut best = None;
        classes.retain(|&(_, class)| {
            let Class { shape, waiting } = &self.classes[class as usize];
            let room = if waiting.is_empty() { 0 } else { self.simulation.machine.room(shape) };
            let Some(position) = waiting.first_within(room) else { return false };
            let found = (self.simulation.priorities.rank(waiting.job(position)), class, position);
            best = Some(best.map_or(found, |best| found.min(best)));
            true
        });
        best
    }

    fn start(&mut self, number: u32, position: usize) {
        let class = &mut self.classes[number as usize];
        self.simulation.start(class.waiting.job(position));
        class.waiting.remove(position);
        if class.waiting.is_empty()
            && let Ok(at) = self.pool.active.binary_search(&(class.shape.cpus, number))
        {
            self.pool.active.remove(at);
        }
    }
}
