use super::admit::Shape;
use crate::Resources;

pub const FOREVER: i64 = i64::MAX / 4;

/// What runs now, and a plan of reservations that a scheduler makes anew each time it runs.
pub trait Machine {
    fn free_cpus(&self) -> u64;

    /// Drops all reservations and fences.
    fn new_plan(&mut self, now: i64);

    /// Within one of Slurm's plans, no shape's `room` changes as long as this stays the same.
    fn revision(&self) -> u64;

    /// Keeps every job off this partition's nodes.
    fn fence(&mut self, partition: usize);

    /// Whether it could start now, were it not for reservations.
    fn fits(&self, shape: &Shape) -> bool;

    /// The longest time limit with which it can start now. 0 if it cannot.
    fn room(&mut self, shape: &Shape) -> i64;

    /// EASY's only reservation. Jobs may reach into it with what it leaves spare.
    fn reserve_first(&mut self, shape: &Shape);

    /// One of Slurm's, at the earliest time. Returns that, unless it is after `horizon`.
    fn reserve(&mut self, shape: &Shape, limit: i64, horizon: i64) -> Option<i64>;

    /// It must have room. Its nodes are added to `placements`.
    fn start(&mut self, job: u32, shape: &Shape, limit: i64, placements: &mut Vec<u32>) -> Resources;

    fn finish(&mut self, job: u32, shape: &Shape, due: i64, nodes: &[u32]);
}
