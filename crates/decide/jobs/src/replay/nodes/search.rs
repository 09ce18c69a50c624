//! Which nodes have room for a job now, 64 at a time.

use super::{
    Nodes,
    bits::{count_if_any, members},
    state::Need,
};
use crate::replay::machine::FOREVER;

/// The tightest fit is chosen among this many more nodes than a job needs.
const CHOICE: usize = 32;

/// The members of a word that pass a test.
fn those(word: usize, mask: u64, test: impl Fn(usize) -> bool) -> u64 {
    members(word, mask).filter(|&node| test(node)).fold(0, |passed, node| passed | 1 << (node % 64))
}

impl Nodes<'_> {
    /// Word by word: the nodes that have room now, among those of `mask`.
    fn with_room(&self, need: &Need, mask: impl Fn(usize) -> u64) -> impl Iterator<Item = u64> {
        let capable = &self.node_sets[need.slot.capable as usize].0;
        let level = |resource: usize| &self.levels[resource].nodes(need.levels[resource])[..capable.len()];
        let cpus = if need.slot.is_whole { &self.idle.0[..capable.len()] } else { level(0) };
        let (gpus, memory) = (level(1), level(2));
        (0..capable.len()).map(move |word| {
            let likely = capable[word] & cpus[word] & gpus[word] & memory[word];
            if likely == 0 {
                return 0;
            }
            let likely = likely & !self.fenced.0[word] & mask(word);
            if need.is_exact { likely } else { self.with_room_after_all(need, word, likely) }
        })
    }

    fn with_room_after_all(&self, need: &Need, word: usize, likely: u64) -> u64 {
        let idle = self.idle.0[word];
        likely & idle | those(word, likely & !idle, |node| self.states[node].fits(need))
    }

    /// It stops once there are `enough`.
    pub(super) fn count_with_room(&self, need: &Need, enough: u32, mask: impl Fn(usize) -> u64) -> u32 {
        let mut count = 0;
        for word in self.with_room(need, mask).filter(|&word| word != 0) {
            count += word.count_ones();
            if count >= enough {
                break;
            }
        }
        count
    }

    /// The nodes of a word that may have room for some job.
    pub(super) fn with_any_room(&self, word: usize) -> u64 {
        self.idle.0[word] | self.levels[0].lowest().map_or(0, |nodes| nodes[word])
    }

    /// The nodes of a word on which EASY's reservation leaves enough.
    fn with_spare(&self, need: &Need, word: usize) -> u64 {
        match self.has_spare.0[word] {
            0 => 0,
            mask => those(word, mask, |node| {
                self.states[node].share(&need.slot, self.spare[node], (0, 0)).is_some()
            }),
        }
    }

    /// How long `count` nodes that have room now stay clear of reservations.
    pub(super) fn longest_stay(&self, need: &Need, count: u32, at_stake: &mut Vec<u64>) -> i64 {
        let (booked, mut safe, mut left) = (&self.bookings.booked.0, 0, 0);
        at_stake.clear();
        at_stake.resize(booked.len(), 0);
        for (word, mask) in self.with_room(need, |_| !0).enumerate().filter(|&(_, mask)| mask != 0) {
            at_stake[word] = mask & booked[word] & !self.with_spare(need, word);
            safe += count_if_any(mask & !at_stake[word]);
            left += mask.count_ones();
            if safe >= count {
                return FOREVER;
            }
        }
        if left < count {
            return 0;
        }
        let first_too_many = self.bookings.all().iter().find(|booking| {
            let at_stake = &mut at_stake[booking.nodes.word];
            left -= count_if_any(*at_stake & booking.nodes.mask);
            *at_stake &= !booking.nodes.mask;
            left < count
        });
        first_too_many.map_or(FOREVER, |booking| (booking.from - self.now).max(0))
    }

    /// Leaves a job's nodes in `chosen`. As Slurm does, it fills nodes that are in use before it takes idle ones.
    pub(super) fn choose(&mut self, need: &Need, count: usize, limit: i64) {
        let mut chosen = std::mem::take(&mut self.chosen);
        chosen.clear();
        let (is_easy, is_whole) = (self.first_from.is_some(), need.slot.is_whole);
        // A short job that keeps to EASY's reserved nodes leaves the others to long ones.
        let first_choice = |word: usize| if is_easy { self.bookings.booked.0[word] } else { 0 };
        let is_worth_trying = [is_easy, !is_whole, true];
        for tier in (0..3).filter(|&tier| is_worth_trying[tier]) {
            let mask = |word: usize| {
                let of_tier = match tier {
                    0 => first_choice(word),
                    1 => !first_choice(word) & !self.idle.0[word],
                    _ => !first_choice(word) & self.idle.0[word],
                };
                let too_soon = self.bookings.taken_between(word, i64::MIN, self.now + limit);
                of_tier & (!too_soon | self.with_spare(need, word))
            };
            let (before, missing) = (chosen.len(), count - chosen.len());
            let wanted = count + if tier == 2 || is_whole { 0 } else { CHOICE };
            for (word, mask) in self.with_room(need, mask).enumerate().filter(|&(_, mask)| mask != 0) {
                for node in members(word, mask).take(wanted - chosen.len()) {
                    chosen.push((self.states[node].free.cpus, node as u32));
                }
                if chosen.len() == wanted {
                    break;
                }
            }
            if chosen.len() > count {
                chosen[before..].select_nth_unstable(missing - 1);
                chosen.truncate(count);
            }
            if chosen.len() == count {
                break;
            }
        }
        self.chosen = chosen;
    }
}
