//! All that the rules need to know of a fabric, small enough to send and to store.

use std::{
    thread,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use crate::{
    Access, Depth, End, Error, Failure, PortState, Session, Snapshot, Topology,
    counters::{self, Change, Counter, Sweeper},
    discover,
    managers::{self, Manager, Role},
    tables::Routing,
};

/// A part is `None` where it could not be looked at, as in a saved topology.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub topology: Topology,
    pub managers: Option<Vec<Manager>>,
    pub counters: Option<Observation>,
    pub routing: Option<Routing>,
    /// How the fabric should be. It lets a finding name what has gone, and show errors that rise slowly.
    pub baseline: Option<Snapshot>,
}

/// The counters over a while.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    /// Only ports with an error count, a saturated counter, time spent waiting, or traces of a link that has gone.
    pub ports: Vec<Change>,
    pub unread: Vec<(End, Failure)>,
}

/// Looks at the fabric, changing nothing. It takes `watch`, to see which counters rise, plus the sweeps' own time.
pub fn gather(access: &Access, watch: Duration) -> Result<Evidence, Error> {
    Evidence::gather(&mut Session::open(access)?, watch)
}

impl Evidence {
    pub fn gather(session: &mut Session, watch: Duration) -> Result<Self, Error> {
        let mut topology = discover(session, Depth::Ports)?;
        let mut managers = managers::list(session, &topology)?;
        // What is only on its way up is no fault, so it gets a second look.
        let is_rising = topology.cables().any(|cable| cable.state() != Some(PortState::Active))
            || managers.iter().any(|manager| manager.is(Role::Discovering));
        if is_rising && !managers.is_empty() {
            thread::sleep(watch);
            topology = discover(session, Depth::Ports)?;
            managers = managers::list(session, &topology)?;
        }

        let (mut sweeper, ports) = (Sweeper::default(), counters::all_ports(&topology));
        let first = sweeper.sweep(session, &topology, &ports)?;
        let started = Instant::now();
        let routing = Routing::read(session, &topology)?;
        if first.failures().count() < ports.len() {
            thread::sleep(watch.saturating_sub(started.elapsed()));
        }
        let mut second = sweeper.sweep(session, &topology, &ports)?;
        for (now, before) in second.readings.iter_mut().zip(&first.readings) {
            now.failure = now.failure.or(before.failure);
        }
        let counters = Observation::of(&topology, second.since(&first));
        Ok(Self {
            topology,
            managers: Some(managers),
            counters: Some(counters),
            routing: Some(routing),
            baseline: None,
        })
    }
}

impl From<Snapshot> for Evidence {
    fn from(Snapshot { topology, counters }: Snapshot) -> Self {
        let counters = counters.map(|sweep| {
            Observation::of(&topology, sweep.readings.iter().map(|reading| reading.since(None)))
        });
        Self { topology, managers: None, counters, routing: None, baseline: None }
    }
}

impl Observation {
    pub fn of(topology: &Topology, changes: impl Iterator<Item = Change>) -> Self {
        let mut observation = Self::default();
        for change in changes {
            let counters = &change.now.counters;
            observation.unread.extend(change.now.failure.map(|failure| (change.now.end, failure)));
            if counters.errors().next().is_some()
                || counters.saturated().next().is_some()
                || (counters.shows_a_link() && topology.peer(change.now.end).is_none())
                || change.rise.get(Counter::XmitWait).is_some_and(|ticks| ticks > 0)
            {
                observation.ports.push(change);
            }
        }
        observation
    }
}
