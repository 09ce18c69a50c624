//! Keeps each user within a partition's limits.
//!
//! A user's jobs pass in order, each once it fits beside those that have passed and not ended. So the queue holds
//! only jobs that may start, however many a user submits.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::{admit::Admitted, workload::Workload};
use crate::{
    Resources,
    policy::{Partition, Policy},
};

/// The first limit that so many jobs with this sum are over.
pub fn exceeded(partition: &Partition, sum: Resources, jobs: u32) -> Option<&'static str> {
    let limits = partition.per_user?;
    let memory = limits.memory_mib.map(|memory| memory.try_into().unwrap_or(u32::MAX));
    let checks = [
        ("jobs", jobs, limits.running_jobs),
        ("jobs", jobs, limits.submitted_jobs),
        ("nodes", sum.nodes, limits.nodes),
        ("CPUs", sum.cpus, limits.cpus),
        ("GPUs", sum.gpus, limits.gpus),
        ("memory", sum.memory_mib, memory),
    ];
    checks.into_iter().find(|(_, used, limit)| limit.is_some_and(|limit| *used > limit)).map(|check| check.0)
}

#[derive(Default)]
struct Line {
    waiting: VecDeque<u32>,
    passed: u32,
    sum: Resources,
}

pub struct Gate<'a> {
    admitted: &'a Admitted,
    workload: &'a Workload<'a>,
    policy: &'a Policy,
    /// By partition and user.
    lines: HashMap<(u32, u32), Line>,
}

impl<'a> Gate<'a> {
    pub fn new(admitted: &'a Admitted, workload: &'a Workload, policy: &'a Policy) -> Option<Self> {
        let is_needed = policy.partitions.iter().any(|partition| partition.per_user.is_some());
        is_needed.then(|| Self { admitted, workload, policy, lines: HashMap::default() })
    }

    /// These two add the jobs that pass to `passed`.
    pub fn arrive(&mut self, job: u32, passed: &mut Vec<u32>) {
        self.lines.entry(self.key(job)).or_default().waiting.push_back(job);
        self.let_pass(job, passed);
    }

    pub fn end(&mut self, job: u32, passed: &mut Vec<u32>) {
        let charge = charge(self.admitted, job);
        let line = self.lines.entry(self.key(job)).or_default();
        (line.passed, line.sum) = (line.passed - 1, combined(line.sum, charge, u32::saturating_sub));
        self.let_pass(job, passed);
    }

    fn key(&self, job: u32) -> (u32, u32) {
        let task = &self.admitted.tasks[job as usize];
        (
            self.admitted.shapes[task.shape as usize].partition,
            self.workload.associations[task.association as usize].user,
        )
    }

    fn let_pass(&mut self, of_job: u32, passed: &mut Vec<u32>) {
        let key = self.key(of_job);
        let (line, partition) = (self.lines.entry(key).or_default(), &self.policy.partitions[key.0 as usize]);
        while let Some(&job) = line.waiting.front() {
            let sum = combined(line.sum, charge(self.admitted, job), u32::saturating_add);
            if line.passed > 0 && exceeded(partition, sum, line.passed + 1).is_some() {
                return;
            }
            (line.passed, line.sum) = (line.passed + 1, sum);
            passed.extend(line.waiting.pop_front());
        }
    }
}

fn charge(admitted: &Admitted, job: u32) -> Resources {
    admitted.charges[admitted.tasks[job as usize].shape as usize]
}

fn combined(a: Resources, b: Resources, by: fn(u32, u32) -> u32) -> Resources {
    Resources {
        cpus: by(a.cpus, b.cpus),
        nodes: by(a.nodes, b.nodes),
        gpus: by(a.gpus, b.gpus),
        memory_mib: by(a.memory_mib, b.memory_mib),
    }
}
