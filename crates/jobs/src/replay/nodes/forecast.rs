//! When each node will have room for a slot. Between two turns few nodes change, so only those are looked at again.

use std::collections::VecDeque;

use super::{
    Bits,
    state::{Need, State},
};
use crate::replay::machine::FOREVER;

const REMEMBERED_SLOTS: usize = 256;

#[derive(Clone, Default)]
struct Forecast {
    slot: Option<u32>,
    /// How many changes it knows of.
    changes: usize,
    times: Vec<i64>,
}

pub struct Forecasts {
    remembered: Vec<Forecast>,
    /// The nodes of the latest changes.
    changed: VecDeque<u32>,
    changes: usize,
    nodes: usize,
}

impl Forecasts {
    pub fn new(nodes: usize) -> Self {
        Self {
            remembered: vec![Forecast::default(); REMEMBERED_SLOTS],
            changed: VecDeque::new(),
            changes: 0,
            nodes,
        }
    }

    pub fn note_change(&mut self, node: usize) {
        if self.changed.len() == self.nodes {
            self.changed.pop_front();
        }
        self.changed.push_back(node as u32);
        self.changes += 1;
    }

    /// By node. `FOREVER` for one that is not capable.
    pub fn of(&mut self, slot: u32, need: &Need, capable: &Bits, states: &[State]) -> &[i64] {
        let forecast = &mut self.remembered[slot as usize % REMEMBERED_SLOTS];
        let ready = |node: usize| if capable.has(node) { states[node].ready(need) } else { FOREVER };
        match self
            .changed
            .len()
            .checked_sub(self.changes - forecast.changes)
            .filter(|_| forecast.slot == Some(slot))
        {
            Some(first_new) => self
                .changed
                .range(first_new..)
                .for_each(|&node| forecast.times[node as usize] = ready(node as usize)),
            None => {
                forecast.times.clear();
                forecast.times.extend((0..states.len()).map(ready));
            }
        }
        (forecast.slot, forecast.changes) = (Some(slot), self.changes);
        &forecast.times
    }
}
