//! Moves time from event to event, and lets a scheduler act at each.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{
    Run,
    admit::{Admitted, Shape, Task},
    gate::Gate,
    machine::Machine,
    priority::Priorities,
    workload::Workload,
};
use crate::policy::Policy;

/// Progress is told for so many jobs at a time, to keep its lock out of the inner loop.
const COUNTED_AT_ONCE: u32 = 4096;

/// Jobs are indexes in `Admitted::tasks`.
pub trait Discipline {
    /// Seconds after a job's end until its nodes can be given to another.
    const CLEANUP: i64 = 0;

    fn enqueue<M: Machine>(&mut self, job: u32, simulation: &Simulation<M>);

    fn job_ended(&mut self, shape: &Shape, now: i64);

    /// When it wants to act although nothing happens.
    fn next_turn(&self) -> Option<i64>;

    fn act<M: Machine>(&mut self, simulation: &mut Simulation<M>);
}

pub struct Simulation<'a, M> {
    pub now: i64,
    pub machine: M,
    pub admitted: &'a Admitted,
    pub priorities: Priorities<'a>,
    gate: Option<Gate<'a>>,
    ends: BinaryHeap<Reverse<(i64, u32)>>,
    runs: Vec<Run>,
    placements: Vec<u32>,
}

impl<'a, M: Machine> Simulation<'a, M> {
    pub fn new(machine: M, admitted: &'a Admitted, workload: &'a Workload, policy: &'a Policy) -> Self {
        Self {
            now: 0,
            machine,
            admitted,
            priorities: Priorities::new(admitted, workload, policy),
            gate: Gate::new(admitted, workload, policy),
            ends: BinaryHeap::new(),
            runs: vec![Run::default(); admitted.tasks.len()],
            placements: Vec::new(),
        }
    }

    pub fn task(&self, job: u32) -> (&'a Task, &'a Shape) {
        let task = &self.admitted.tasks[job as usize];
        (task, &self.admitted.shapes[task.shape as usize])
    }

    pub fn start(&mut self, job: u32) {
        let ((task, shape), first) = (self.task(job), self.placements.len());
        let held = self.machine.start(job, shape, task.limit.into(), &mut self.placements);
        self.priorities.charge(task.association, held.cpus.into(), self.now);
        self.runs[job as usize] = Run { start: self.now, held, placement: first..self.placements.len() };
        self.ends.push(Reverse((self.now + i64::from(task.run), job)));
    }

    fn finish(&mut self, job: u32) -> &'a Shape {
        let ((task, shape), run) = (self.task(job), &self.runs[job as usize]);
        self.machine.finish(
            job,
            shape,
            run.start + i64::from(task.limit),
            &self.placements[run.placement.clone()],
        );
        self.priorities.charge(task.association, -f64::from(run.held.cpus), self.now);
        shape
    }

    /// Each task's run, and the nodes of all.
    pub fn run<D: Discipline>(mut self, mut discipline: D) -> (Vec<Run>, Vec<u32>) {
        let mut arrivals = self.admitted.tasks.iter().zip(0_u32..).peekable();
        let mut ready = Vec::new();
        let batch = activity::Batch::of(self.admitted.tasks.len(), "job");
        loop {
            let times = [
                arrivals.peek().map(|(task, _)| task.release),
                self.ends.peek().map(|end| end.0.0 + D::CLEANUP),
                discipline.next_turn(),
            ];
            let Some(now) = times.into_iter().flatten().min() else { return (self.runs, self.placements) };
            self.now = now;
            while let Some(&Reverse((_, job))) = self.ends.peek().filter(|end| end.0.0 + D::CLEANUP == now) {
                self.ends.pop();
                discipline.job_ended(self.finish(job), now);
                self.gate.iter_mut().for_each(|gate| gate.end(job, &mut ready));
            }
            while let Some((_, job)) = arrivals.next_if(|(task, _)| task.release == now) {
                if (job + 1) % COUNTED_AT_ONCE == 0 {
                    batch.advance(COUNTED_AT_ONCE as usize);
                }
                match &mut self.gate {
                    Some(gate) => gate.arrive(job, &mut ready),
                    None => ready.push(job),
                }
            }
            ready.drain(..).for_each(|job| discipline.enqueue(job, &self));
            discipline.act(&mut self);
        }
    }
}
