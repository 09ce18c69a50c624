//! When each node will have room for a slot. Between two turns few nodes change, so only those are looked at again.

use std::{cmp::Reverse, collections::VecDeque};

use super::{
    Bits,
    bits::{Group, members},
    state::{Need, State},
};

const REMEMBERED_SLOTS: usize = 256;
/// Once this part of the nodes has changed, it is quicker to begin anew.
const PART_WORTH_MENDING: usize = 2;

/// Nodes that have room from the same time on.
#[derive(Clone, Copy)]
pub struct Release {
    pub time: i64,
    pub nodes: Group,
}

impl Release {
    /// Read backwards, the latest come first, and among those the lowest nodes.
    fn order(&self) -> (i64, Reverse<usize>) {
        (self.time, Reverse(self.nodes.word))
    }
}

#[derive(Clone, Default)]
struct Forecast {
    slot: Option<u32>,
    /// How many changes it knows of.
    changes: usize,
    /// By node.
    times: Vec<i64>,
    releases: Vec<Release>,
}

impl Forecast {
    fn renew(&mut self, capable: &Bits, ready: impl Fn(usize) -> i64) {
        self.times.resize(capable.0.len() * 64, 0);
        self.releases.clear();
        for node in capable.0.iter().enumerate().flat_map(|(word, &mask)| members(word, mask)) {
            self.times[node] = ready(node);
            self.releases.push(Release { time: self.times[node], nodes: Group::of(node) });
        }
        self.merge_neighbours();
        self.releases.sort_unstable_by_key(Release::order);
        self.merge_neighbours();
    }

    fn merge_neighbours(&mut self) {
        self.releases.dedup_by(|next, kept| {
            let is_same = next.order() == kept.order();
            kept.nodes.mask |= if is_same { next.nodes.mask } else { 0 };
            is_same
        });
    }

    /// A job's nodes mostly move from one time to another together.
    fn mend(&mut self, Group { word, mask }: Group, ready: impl Fn(usize) -> i64) {
        let (mut moving, mut times) = (Group { word, mask: 0 }, (0, 0));
        for node in members(word, mask) {
            let time = ready(node);
            let before = std::mem::replace(&mut self.times[node], time);
            if before == time {
                continue;
            }
            if times != (before, time) {
                self.shift(moving, times);
                (moving.mask, times) = (0, (before, time));
            }
            moving.mask |= Group::of(node).mask;
        }
        self.shift(moving, times);
    }

    fn shift(&mut self, nodes: Group, (from, to): (i64, i64)) {
        if nodes.mask == 0 {
            return;
        }
        if let Ok(at) = self.position(Release { time: from, nodes }) {
            self.releases[at].nodes.mask &= !nodes.mask;
            if self.releases[at].nodes.mask == 0 {
                self.releases.remove(at);
            }
        }
        let release = Release { time: to, nodes };
        match self.position(release) {
            Ok(at) => self.releases[at].nodes.mask |= nodes.mask,
            Err(at) => self.releases.insert(at, release),
        }
    }

    fn position(&self, release: Release) -> Result<usize, usize> {
        let first = self.releases.partition_point(|other| other.time < release.time);
        let at =
            first + self.releases[first..].iter().take_while(|other| other.order() < release.order()).count();
        if self.releases.get(at).is_some_and(|other| other.order() == release.order()) {
            Ok(at)
        } else {
            Err(at)
        }
    }
}

pub struct Forecasts {
    remembered: Vec<Forecast>,
    /// The nodes of the latest changes.
    changed: VecDeque<Group>,
    changes: usize,
    most_changes: usize,
}

impl Forecasts {
    pub fn new(nodes: usize) -> Self {
        Self {
            remembered: vec![Forecast::default(); REMEMBERED_SLOTS],
            changed: VecDeque::new(),
            changes: 0,
            most_changes: nodes.div_ceil(PART_WORTH_MENDING),
        }
    }

    pub fn note_change(&mut self, nodes: Group) {
        if self.changed.len() == self.most_changes {
            self.changed.pop_front();
        }
        self.changed.push_back(nodes);
        self.changes += 1;
    }

    /// Of the capable nodes, the earliest first.
    pub fn of(&mut self, slot: u32, need: &Need, capable: &Bits, states: &[State]) -> &[Release] {
        let forecast = &mut self.remembered[slot as usize % REMEMBERED_SLOTS];
        let ready = |node: usize| states[node].ready(need);
        let first_new = self.changed.len().checked_sub(self.changes - forecast.changes);
        match first_new.filter(|_| forecast.slot == Some(slot)) {
            Some(first_new) => {
                for &Group { word, mask } in self.changed.range(first_new..) {
                    forecast.mend(Group { word, mask: mask & capable.0[word] }, ready);
                }
            }
            None => forecast.renew(capable, ready),
        }
        (forecast.slot, forecast.changes) = (Some(slot), self.changes);
        &forecast.releases
    }
}
