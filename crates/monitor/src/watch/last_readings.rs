//! What the next sweep's counters are compared with: each port's last good reading.

use std::sync::Arc;

use fabric::{
    End,
    counters::{Change, Counter, Counters, Reading, Sweep},
};
use foldhash::HashMap;

use crate::{api::LinkState, status::Layout};

#[derive(Clone, Default)]
pub struct LastReadings {
    pub sweep: Arc<Sweep>,
    /// Only for the ports that failed in `sweep`.
    held: Arc<HashMap<End, Reading>>,
}

impl LastReadings {
    /// `layout` is that of the last sweep.
    pub fn at(&self, end: End, layout: &Layout) -> Option<&Reading> {
        self.held.get(&end).or_else(|| self.sweep.readings.get(layout.port_at(end)?))
    }

    pub fn changes<'a>(&'a self, now: &'a Sweep) -> impl Iterator<Item = Change> + 'a {
        now.since(&self.sweep).map(|change| match self.held.get(&change.now.end) {
            Some(good) => change.now.since(Some(good)),
            None => change,
        })
    }

    /// The same, where a counter that has filled up since has the rise that filled it, marked as saturated.
    pub fn changes_until_full<'a>(&'a self, now: &'a Sweep) -> impl Iterator<Item = Change> + 'a {
        let mut by_port = None;
        self.changes(now).map(move |mut change| {
            let Reading { end, counters, .. } = change.now;
            for counter in counters.saturated().filter(|&full| full.is_error() || full == Counter::XmitWait) {
                let by_port = by_port.get_or_insert_with(|| self.sweep.by_port());
                let earlier = self.held.get(&end).or(by_port.get(&end).copied());
                let rise =
                    earlier.and_then(|earlier| counters.rise_to_saturation(&earlier.counters, counter));
                if let Some(rise @ 1..) = rise {
                    change.rise.record(counter, rise as u64, rise as u64);
                }
            }
            change
        })
    }

    /// Nothing is held across a lost link, since it makes errors as it goes down and as it trains.
    pub fn followed_by(&self, sweep: Arc<Sweep>, layout: &Layout, before: Option<&Layout>) -> Self {
        let is_down =
            |end| layout.link_at(end).is_some_and(|link| layout.links[link].state == LinkState::Down);
        let failed =
            sweep.readings.iter().filter(|reading| reading.failure.is_some() && !is_down(reading.end));
        let held =
            failed.filter_map(|reading| Some((reading.end, mended(reading, self.at(reading.end, before?)?))));
        Self { held: Arc::new(held.collect()), sweep }
    }
}

/// A reading has one time, on which the rates of traffic rest. So a partial one gains only error counts.
fn mended(failed: &Reading, good: &Reading) -> Reading {
    if failed.counters == Counters::default() {
        return good.clone();
    }
    let mut mended = failed.clone();
    mended.counters.fill_errors_from(&good.counters);
    mended
}
