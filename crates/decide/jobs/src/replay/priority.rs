//! The order of the queue: tier, then fair share and age, then arrival.

use super::{
    admit::{Admitted, Task},
    workload::{Association, Workload},
};
use crate::{
    Kind,
    policy::{FairShare, Policy},
};

/// The lowest goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    shortfall: u64,
    pub job: u32,
}

pub struct Priorities<'a> {
    admitted: &'a Admitted,
    policy: &'a Policy,
    tree: Option<FairTree<'a>>,
    /// Whether a later job can go before an earlier one. Among one association's jobs in a partition, none can.
    pub reorders: bool,
}

impl<'a> Priorities<'a> {
    pub fn new(admitted: &'a Admitted, workload: &'a Workload, policy: &'a Policy) -> Self {
        let tree = policy
            .fair_share
            .as_ref()
            .filter(|_| workload.associations.len() > 1)
            .map(|rules| FairTree::new(rules, workload));
        let first_tier = policy.partitions[0].tier;
        let reorders = tree.is_some()
            || policy
                .partitions
                .iter()
                .any(|partition| partition.tier != first_tier || partition.per_user.is_some());
        Self { admitted, policy, tree, reorders }
    }

    pub fn rank(&self, job: u32) -> Rank {
        if !self.reorders {
            return Rank { shortfall: 0, job };
        }
        let task = &self.admitted.tasks[job as usize];
        let tier = self.policy.partitions[self.admitted.shapes[task.shape as usize].partition as usize].tier;
        let priority = self.tree.as_ref().map_or(0, |tree| tree.priority(task));
        Rank { shortfall: !(u64::from(tier) << 40 | priority), job }
    }

    /// Returns whether ranks may have changed. Slurm computes them once in a period too.
    pub fn refresh(&mut self, now: i64) -> bool {
        self.tree.as_mut().is_some_and(|tree| tree.refresh(now))
    }

    /// Counts CPUs that an association takes, or with a minus sign gives back.
    pub fn charge(&mut self, association: u32, cpus: f64, now: i64) {
        if let Some(tree) = &mut self.tree {
            let usage = &mut tree.usage[association as usize];
            usage.settle(now, tree.rules.half_life);
            usage.cpus += cpus;
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Usage {
    cpu_seconds: f64,
    cpus: f64,
    until: i64,
}

impl Usage {
    fn settle(&mut self, now: i64, half_life: Option<i64>) {
        let seconds = (now - std::mem::replace(&mut self.until, now)) as f64;
        if self.cpus == 0.0 && self.cpu_seconds == 0.0 {
            return;
        }
        self.cpu_seconds = match half_life {
            Some(half_life) => {
                let mean_life = half_life as f64 / std::f64::consts::LN_2;
                let kept = (-seconds / mean_life).exp();
                self.cpu_seconds * kept + self.cpus * mean_life * (1.0 - kept)
            }
            None => self.cpu_seconds + self.cpus * seconds,
        };
    }
}

/// Slurm's Fair Tree: accounts in order of their usage for each share, and users within them likewise.
struct FairTree<'a> {
    rules: &'a FairShare,
    associations: &'a [Association],
    /// By account.
    shares: Vec<f64>,
    /// These two are by association.
    usage: Vec<Usage>,
    factors: Vec<f64>,
    /// Kept, because it is nearly sorted the next time.
    order: Vec<usize>,
    computed_at: i64,
}

impl<'a> FairTree<'a> {
    fn new(rules: &'a FairShare, workload: &'a Workload) -> Self {
        let shares = |&account| {
            let is_it = |known: &str| workload.history.names.find(Kind::Account, known) == Some(account);
            rules
                .shares
                .iter()
                .find(|(known, _)| is_it(known))
                .map_or(1.0, |&(_, shares)| f64::from(shares.max(1)))
        };
        let count = workload.associations.len();
        Self {
            rules,
            associations: &workload.associations,
            shares: workload.accounts.iter().map(shares).collect(),
            usage: vec![Usage::default(); count],
            factors: vec![1.0; count],
            order: (0..count).collect(),
            computed_at: 0,
        }
    }

    fn priority(&self, task: &Task) -> u64 {
        let age =
            (self.computed_at - task.release).clamp(0, self.rules.max_age) as f64 / self.rules.max_age as f64;
        (self.rules.weight * self.factors[task.association as usize] + self.rules.age_weight * age) as u64
    }

    fn refresh(&mut self, now: i64) -> bool {
        if now / self.rules.period == self.computed_at / self.rules.period {
            return false;
        }
        self.computed_at = now;
        let mut by_account = vec![0.0; self.shares.len()];
        for (usage, association) in self.usage.iter_mut().zip(self.associations) {
            usage.settle(now, self.rules.half_life);
            by_account[association.account as usize] +=
                usage.cpu_seconds / self.shares[association.account as usize];
        }
        // Usage is never negative, so its bits sort as it does.
        let key = |&index: &usize| {
            [by_account[self.associations[index].account as usize], self.usage[index].cpu_seconds]
                .map(f64::to_bits)
        };
        self.order.sort_by_key(key);
        let mut ahead = 0;
        for equals in self.order.chunk_by(|a, b| key(a) == key(b)) {
            let factor = 1.0 - ahead as f64 / self.order.len() as f64;
            equals.iter().for_each(|&index| self.factors[index] = factor);
            ahead += equals.len();
        }
        true
    }
}
