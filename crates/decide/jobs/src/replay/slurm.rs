//! Slurm's two schedulers, after its source.
//!
//! The main one runs soon after each event, and starts jobs in order until one in each partition must wait.
//! Backfill runs at intervals. It reserves nodes for each job that must wait, and starts those that are in
//! nobody's way.

use super::{
    admit::{Admitted, Shape},
    engine::{Discipline, Simulation},
    machine::{FOREVER, Machine},
    queue::{Entry, Queue},
};
use crate::policy::{Policy, Scheduling};

/// Reservations times nodes that one backfill pass plans in full. That is all 500 on up to 32 nodes.
const FULL_PLANNING: usize = 16_000;
const FEWEST_PLANNED_IN_FULL: usize = 16;

/// When a scheduler last ran, and when it will again.
#[derive(Default)]
struct Timer {
    last: Option<i64>,
    due: Option<i64>,
}

impl Timer {
    fn request(&mut self, now: i64, pause: i64) {
        self.due.get_or_insert(self.last.map_or(now, |last| now.max(last + pause)));
    }

    fn fires(&mut self, now: i64) -> bool {
        let fires = self.due.take_if(|due| *due <= now).is_some();
        self.last = fires.then_some(now).or(self.last);
        fires
    }
}

/// What is known of a shape, as long as its stamp is the present one.
#[derive(Clone, Copy, Default)]
struct Memo {
    stamp: u64,
    seconds: i64,
}

pub struct Slurm {
    rules: Scheduling,
    planned_in_full: usize,
    /// By partition.
    queues: Vec<Queue>,
    main: Timer,
    backfill: Timer,
    /// When the main scheduler is to look at the whole queue.
    full_pass: Option<i64>,
    window: Vec<Entry>,
    /// Places in the window of the jobs that can still start in this pass, the last first.
    hopefuls: Vec<usize>,
    stamp: u64,
    /// By shape: its room, and the shortest limit with which it found no place in this pass.
    rooms: Vec<Memo>,
    failures: Vec<Memo>,
}

impl Slurm {
    pub fn new(policy: &Policy, admitted: &Admitted) -> Self {
        let nodes = if policy.is_flat { policy.cpus() as usize } else { policy.nodes.len() };
        // No history says when backfill last ran before it began, so this takes the middle of its interval.
        let last_backfill =
            admitted.tasks.first().map(|task| task.release - policy.scheduling.backfill_interval / 2);
        Self {
            rules: policy.scheduling,
            planned_in_full: (FULL_PLANNING / nodes.max(1)).max(FEWEST_PLANNED_IN_FULL),
            queues: policy.partitions.iter().map(|_| Queue::default()).collect(),
            main: Timer::default(),
            backfill: Timer { last: last_backfill, due: None },
            full_pass: None,
            window: Vec::new(),
            hopefuls: Vec::new(),
            stamp: 0,
            rooms: vec![Memo::default(); admitted.shapes.len()],
            failures: vec![Memo::default(); admitted.shapes.len()],
        }
    }

    fn something_changed(&mut self, now: i64) {
        self.main.request(now, self.rules.batch_delay);
        if self.rules.backfills {
            self.backfill.request(now, self.rules.backfill_interval);
        }
    }

    fn request_full_pass(&mut self, now: i64) {
        self.full_pass = Some((now / self.rules.full_interval + 1) * self.rules.full_interval);
    }

    fn start<M: Machine>(&mut self, entry: Entry, simulation: &mut Simulation<M>) {
        simulation.start(entry.rank.job);
        self.queues[simulation.task(entry.rank.job).1.partition as usize].remove(entry.rank);
    }

    fn main_pass<M: Machine>(&mut self, depth: Option<usize>, simulation: &mut Simulation<M>) {
        simulation.machine.new_plan(simulation.now);
        let (mut blocked, mut started) = (Vec::new(), 0);
        loop {
            let open =
                self.queues.iter_mut().enumerate().filter(|(partition, _)| !blocked.contains(partition));
            let firsts = open.filter_map(|(_, queue)| queue.first(1, simulation).next().copied());
            let Some(entry) = firsts.min_by_key(|entry| entry.rank) else { return };
            if let Some(depth) = depth {
                // Jobs of blocked partitions use up the depth too.
                let passed = |&partition: &usize| {
                    self.queues[partition]
                        .first(depth + 1, simulation)
                        .take_while(|other| other.rank < entry.rank)
                        .count()
                };
                if started + blocked.iter().map(passed).sum::<usize>() > depth {
                    return self.request_full_pass(simulation.now);
                }
            }
            let shape = simulation.task(entry.rank.job).1;
            if simulation.machine.fits(shape) {
                self.start(entry, simulation);
                started += 1;
            } else {
                simulation.machine.fence(shape.partition as usize);
                blocked.push(shape.partition as usize);
            }
        }
    }

    /// Reservations matter only to jobs that could start now, so the pass ends with the last of those.
    fn backfill_pass<M: Machine>(&mut self, simulation: &mut Simulation<M>) {
        let (now, depth) = (simulation.now, self.rules.backfill_depth);
        simulation.machine.new_plan(now);
        self.window.clear();
        for queue in &mut self.queues {
            let is_another = !self.window.is_empty() && !queue.is_empty();
            self.window.extend(queue.first(depth, simulation));
            if is_another {
                self.window.sort_by_key(|entry| entry.rank);
                self.window.truncate(depth);
            }
        }
        self.hopefuls.clear();
        self.hopefuls.extend((0..self.window.len()).rev());
        let (mut longest_limit, mut longest_room) = self.drop_the_hopeless(simulation);
        let (pass, mut reservations) = (self.stamp, 0);
        let mut revision = simulation.machine.revision();

        for position in 0..self.window.len() {
            let Some(&next_hopeful) = self.hopefuls.last() else { return };
            let entry = self.window[position];
            let (limit, failure) = (i64::from(entry.limit), &mut self.failures[entry.shape as usize]);
            if position == next_hopeful {
                self.hopefuls.pop();
                self.start(entry, simulation);
                self.backfill.request(now, self.rules.backfill_interval);
                self.request_full_pass(now);
            } else {
                // Further down, a job is planned only if it could itself be in the way of one that can start.
                let is_in_full = reservations < self.planned_in_full;
                if (failure.stamp == pass && limit >= failure.seconds)
                    || (!is_in_full && limit > longest_room)
                {
                    continue;
                }
                let horizon =
                    now + self.rules.backfill_window.min(if is_in_full { FOREVER } else { longest_limit });
                let Some(from) = simulation.machine.reserve(
                    &simulation.admitted.shapes[entry.shape as usize],
                    limit,
                    horizon,
                ) else {
                    *failure = Memo { stamp: pass, seconds: limit };
                    continue;
                };
                reservations += 1;
                if from > now + longest_limit || simulation.machine.revision() == revision {
                    continue;
                }
            }
            revision = simulation.machine.revision();
            (longest_limit, longest_room) = self.drop_the_hopeless(simulation);
        }
    }

    /// Returns the longest limit and the longest room among those that are left.
    fn drop_the_hopeless<M: Machine>(&mut self, simulation: &mut Simulation<M>) -> (i64, i64) {
        self.stamp += 1;
        let (mut longest_limit, mut longest_room) = (0, 0);
        self.hopefuls.retain(|&position| {
            let Entry { shape, limit, .. } = self.window[position];
            let room = &mut self.rooms[shape as usize];
            if room.stamp != self.stamp {
                *room = Memo {
                    stamp: self.stamp,
                    seconds: simulation.machine.room(&simulation.admitted.shapes[shape as usize]),
                };
            }
            let can_start = i64::from(limit) <= room.seconds;
            if can_start {
                (longest_limit, longest_room) =
                    (longest_limit.max(limit.into()), longest_room.max(room.seconds));
            }
            can_start
        });
        (longest_limit, longest_room)
    }
}

impl Discipline for Slurm {
    /// A node reports back first, and slurmctld looks for such news once a second.
    const CLEANUP: i64 = 1;

    fn enqueue<M: Machine>(&mut self, job: u32, simulation: &Simulation<M>) {
        self.queues[simulation.task(job).1.partition as usize].push(job, simulation);
        self.something_changed(simulation.now);
    }

    fn job_ended(&mut self, _: &Shape, now: i64) {
        self.something_changed(now);
    }

    fn next_turn(&self) -> Option<i64> {
        [self.main.due, self.backfill.due, self.full_pass].into_iter().flatten().min()
    }

    fn act<M: Machine>(&mut self, simulation: &mut Simulation<M>) {
        let now = simulation.now;
        let is_full = self.full_pass.take_if(|due| *due <= now).is_some();
        let (runs_main, runs_backfill) = (self.main.fires(now) || is_full, self.backfill.fires(now));
        if !(runs_main || runs_backfill) || self.queues.iter().all(Queue::is_empty) {
            return;
        }
        if simulation.priorities.refresh(now) {
            self.queues.iter_mut().for_each(|queue| queue.reorder(simulation));
        }
        if runs_main {
            self.main_pass((!is_full).then_some(self.rules.queue_depth), simulation);
        }
        if runs_backfill && simulation.machine.free_cpus() > 0 {
            self.backfill_pass(simulation);
        }
    }
}
