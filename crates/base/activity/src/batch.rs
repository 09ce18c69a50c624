//! Counts of like work, such as one request to each node.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

/// Each map is in the order of starting, since numbers only grow.
struct Open {
    batches: BTreeMap<u64, Counts>,
    last_number: u64,
}

struct Counts {
    noun: &'static str,
    total: usize,
    done: usize,
    running: BTreeMap<u64, (String, Instant)>,
}

static OPEN: Mutex<Open> = Mutex::new(Open { batches: BTreeMap::new(), last_number: 0 });

fn open() -> MutexGuard<'static, Open> {
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn next_number() -> u64 {
    let mut open = open();
    open.last_number += 1;
    open.last_number
}

/// It is counted until it is dropped.
pub struct Batch(u64);

impl Batch {
    /// `noun` is in the singular.
    pub fn of(total: usize, noun: &'static str) -> Self {
        let number = next_number();
        open().batches.insert(number, Counts { noun, total, done: 0, running: BTreeMap::new() });
        Self(number)
    }

    /// Starts a part that may be named as the slowest.
    pub fn part(&self, name: impl ToString) -> Part<'_> {
        let (number, started) = (next_number(), (name.to_string(), Instant::now()));
        self.edit(|counts| drop(counts.running.insert(number, started)));
        Part { batch: self, number }
    }

    /// Counts parts that have no name as done.
    pub fn advance(&self, count: usize) {
        self.edit(|counts| counts.done += count);
    }

    fn edit(&self, edit: impl FnOnce(&mut Counts)) {
        if let Some(counts) = open().batches.get_mut(&self.0) {
            edit(counts);
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        open().batches.remove(&self.0);
    }
}

#[must_use = "a part is done when it is dropped"]
pub struct Part<'a> {
    batch: &'a Batch,
    number: u64,
}

impl Drop for Part<'_> {
    fn drop(&mut self) {
        self.batch.edit(|counts| {
            counts.running.remove(&self.number);
            counts.done += 1;
        });
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Progress {
    pub noun: &'static str,
    pub done: usize,
    pub total: usize,
    /// The part that has been running for longest.
    pub slowest: Option<(String, Duration)>,
}

/// Of the outermost batch that has several parts, or else of the outermost.
pub fn progress() -> Option<Progress> {
    let open = open();
    let Counts { noun, total, done, running } =
        open.batches.values().min_by_key(|counts| counts.total < 2)?;
    let slowest = running.values().next().map(|(name, began)| (name.clone(), began.elapsed()));
    Some(Progress { noun, done: *done, total: *total, slowest })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outermost_batch_names_its_oldest_running_part() {
        let seen = || progress().map(|now| (now.done, now.total, now.slowest.map(|(name, _)| name)));
        let alone = Batch::of(1, "policy");
        let nodes = Batch::of(3, "node");
        let (first, second, third) = (nodes.part("n1"), nodes.part("n2"), nodes.part("n3"));
        let inner = Batch::of(100, "job");
        drop(first);
        assert_eq!(seen(), Some((1, 3, Some("n2".to_owned()))));
        drop((second, third));
        drop(nodes);
        inner.advance(40);
        assert_eq!(seen(), Some((40, 100, None)));
        drop((inner, alone));
        assert_eq!(seen(), None);
    }
}
