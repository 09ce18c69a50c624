use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Counter, Counters};
use crate::{End, Failure};

/// One reading of each port that was asked for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sweep {
    pub readings: Vec<Reading>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub end: End,
    /// Seconds since 1970. Each port has its own, since a sweep takes a while.
    pub time: f64,
    pub counters: Counters,
    /// Why some or all of them are unknown.
    pub failure: Option<Failure>,
}

/// A port between two readings.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub now: Reading,
    pub seconds: f64,
    pub rise: Counters,
}

impl Reading {
    /// Without an earlier reading, every rise is unknown.
    pub fn since(&self, earlier: Option<&Self>) -> Change {
        let earlier = earlier.filter(|earlier| earlier.time < self.time);
        Change {
            now: self.clone(),
            seconds: earlier.map_or(0.0, |earlier| self.time - earlier.time),
            rise: earlier.map(|earlier| self.counters.since(&earlier.counters)).unwrap_or_default(),
        }
    }
}

impl Change {
    pub fn per_second(&self, counter: Counter) -> Option<f64> {
        self.rise.get(counter).filter(|_| self.seconds > 0.0).map(|rise| rise as f64 / self.seconds)
    }
}

impl Sweep {
    pub fn by_port(&self) -> HashMap<End, &Reading> {
        self.readings.iter().map(|reading| (reading.end, reading)).collect()
    }

    pub fn since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = Change> + 'a {
        // Unless the topology has changed, the ports are in the same order.
        let mut by_port = None;
        self.readings.iter().enumerate().map(move |(at, reading)| {
            let same_place = earlier.readings.get(at).filter(|other| other.end == reading.end);
            let elsewhere = || by_port.get_or_insert_with(|| earlier.by_port()).get(&reading.end).copied();
            reading.since(same_place.or_else(elsewhere))
        })
    }

    pub fn failures(&self) -> impl Iterator<Item = (End, Failure)> {
        self.readings.iter().filter_map(|reading| Some((reading.end, reading.failure?)))
    }
}
