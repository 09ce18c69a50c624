//! Schedules a history's jobs anew.
//!
//! `workload` works out what each job asked for, whatever policy it ran under. `admit` turns that into what it
//! gets under another. `engine` then lets a scheduler, `easy` or `slurm`, start jobs on a `machine`.

mod admit;
mod easy;
mod engine;
mod evidence;
mod flat;
mod gate;
mod limit_tree;
mod machine;
mod nodes;
mod priority;
mod queue;
mod slurm;
mod summary;
mod workload;

use std::ops::Range;

use serde::Serialize;

pub(crate) use self::summary::caveats;
use self::{
    admit::Admitted, easy::Easy, engine::Simulation, flat::Flat, machine::Machine, nodes::Nodes, slurm::Slurm,
};
pub use self::{
    summary::{Fidelity, Figures, Mean, Rejection, Replay, Replays, Subject},
    workload::{Demand, Workload},
};
use crate::{Resources, policy::Policy};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheduler {
    /// Strictly in order of priority.
    Fcfs,
    /// A job may go ahead if it does not delay the first in line.
    Easy,
    /// Slurm's main and backfill schedulers.
    Slurm,
}

/// What became of each job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Schedule {
    /// In the order of [`Workload::demands`].
    pub outcomes: Vec<Outcome>,
    /// Jobs whose partition the policy lacks.
    pub moved: usize,
    reasons: Vec<String>,
    placements: Vec<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    Ran(Run),
    /// It could never run. [`Schedule::reason`] says why.
    Rejected(u32),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Run {
    pub start: i64,
    /// As sacct would show it.
    pub held: Resources,
    placement: Range<usize>,
}

impl Schedule {
    /// Replays the first `count` demands.
    pub fn of(workload: &Workload, count: usize, policy: &Policy, scheduler: Scheduler) -> Self {
        let _step = activity::Step::begin(format_args!("replay {count} jobs under {}", policy.name));
        let admitted = Admitted::new(workload, count, policy);
        let (runs, placements) = match policy.is_flat {
            true => simulate(Flat::new(policy), &admitted, workload, policy, scheduler),
            false => simulate(Nodes::new(policy, &admitted), &admitted, workload, policy, scheduler),
        };
        let (mut runs, mut rejected) = (runs.into_iter(), admitted.rejected.iter().peekable());
        let outcome = |demand| match rejected.next_if(|rejected| rejected.0 == demand) {
            Some(&(_, reason)) => Outcome::Rejected(reason),
            None => Outcome::Ran(runs.next().unwrap_or_default()),
        };
        let outcomes = (0..count).map(outcome).collect();
        Self { outcomes, moved: admitted.moved, reasons: admitted.reasons, placements }
    }

    pub fn reason(&self, number: u32) -> &str {
        &self.reasons[number as usize]
    }

    /// Indexes in [`Policy::nodes`]. A flat machine has none.
    pub fn nodes_of(&self, run: &Run) -> &[u32] {
        &self.placements[run.placement.clone()]
    }
}

fn simulate(
    machine: impl Machine,
    admitted: &Admitted,
    workload: &Workload,
    policy: &Policy,
    scheduler: Scheduler,
) -> (Vec<Run>, Vec<u32>) {
    let simulation = Simulation::new(machine, admitted, workload, policy);
    match scheduler {
        Scheduler::Fcfs => simulation.run(Easy::new(policy, false)),
        Scheduler::Easy => simulation.run(Easy::new(policy, true)),
        Scheduler::Slurm => simulation.run(Slurm::new(policy, admitted)),
    }
}
