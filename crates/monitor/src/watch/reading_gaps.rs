//! Accounts for the times when a port was not read, because `serve` was off or the port was unreachable.
//!
//! The error counters are saved, so errors from such a gap are counted once the port is read again. If they cannot be
//! dated or counted, the count for the last hour becomes a lower bound.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use fabric::{
    End, Guid, Topology,
    counters::{Counter, Counters, Sweep},
};
use serde::{Deserialize, Serialize};

use super::errors::{Counts, ERRORS};
use crate::{
    Error, HOUR, Time,
    api::Presence,
    status::Layout,
    store::{Store, Write},
};

/// While nothing else changes, the time of the last sweep is stored this often.
const STORING_SECONDS: f64 = 60.0;

pub struct ReadingGaps {
    name: String,
    record: Record,
    /// The cables that `record` tells of, until the first sweep.
    remembered: Option<Topology>,
    last: Option<Arc<Layout>>,
    /// `None` while `record` has news for the store.
    stored: Option<Time>,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    swept: Option<Time>,
    /// When each device that is missing was last found.
    lost: BTreeMap<Guid, Time>,
    /// Of the ports with a cable, but for the many that read all zero.
    meters: Vec<(End, PortRecord)>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct PortRecord {
    last: Last,
    /// When errors were last found that may or may not be recent.
    undated: Option<Time>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Last {
    /// In the last sweep.
    Read(ErrorCounts),
    ReadAt(ErrorCounts, Time),
    /// Without a link it makes no errors that count.
    Dark,
    Unread,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct ErrorCounts {
    errors: Counts,
    downs: u64,
}

const CLEAN: PortRecord =
    PortRecord { last: Last::Read(ErrorCounts { errors: [0; ERRORS.len()], downs: 0 }), undated: None };
const UNREAD: PortRecord = PortRecord { last: Last::Unread, undated: None };

impl ErrorCounts {
    fn of(counters: &Counters) -> Option<Self> {
        let count = |counter| counters.get(counter).unwrap_or(0) as u64;
        counters.get(Counter::SymbolError)?;
        Some(Self { errors: ERRORS.map(count), downs: count(Counter::LinkDowned) })
    }

    /// `None` after a reset, and if the link was lost: it makes errors as it goes down and as it trains.
    fn since(&self, earlier: &Self) -> Option<Counts> {
        let has_risen = self.errors.iter().zip(&earlier.errors).all(|(new, old)| new >= old);
        (has_risen && self.downs == earlier.downs)
            .then(|| std::array::from_fn(|at| self.errors[at] - earlier.errors[at]))
    }
}

impl PortRecord {
    /// Returns the errors since its last reading, unless they are counted already, or cannot be.
    fn read(&mut self, counters: &Counters, is_compared: impl Fn() -> bool, now: Time) -> Option<Counts> {
        let (counts, mut missed) = (ErrorCounts::of(counters)?, None);
        let is_counted = match std::mem::replace(&mut self.last, Last::Read(counts)) {
            _ if counts.errors == Counts::default() => true,
            Last::ReadAt(earlier, _) if earlier.errors == counts.errors => true,
            Last::ReadAt(_, time) if now - time > HOUR => false,
            Last::ReadAt(..) if is_compared() => true,
            Last::ReadAt(earlier, _) => {
                missed = counts.since(&earlier);
                missed.is_some()
            }
            other => other == Last::Dark,
        };
        if !is_counted || ERRORS.iter().any(|&counter| counters.is_saturated(counter)) {
            self.undated = Some(now);
        }
        missed
    }
}

impl ReadingGaps {
    pub fn recall(source: &str, store: &Store, known: Option<&Topology>) -> Result<Self, Error> {
        let name = format!("{source}/lapses");
        let record: Option<Record> = store.load_state(&name)?;
        let remembered = known.filter(|_| record.is_some()).cloned();
        Ok(Self { name, record: record.unwrap_or_default(), remembered, last: None, stored: None })
    }

    /// Returns the errors of the gaps that this sweep ends. A port that `is_compared` has had none.
    pub fn follow(
        &mut self,
        layout: &Arc<Layout>,
        sweep: &Sweep,
        is_compared: impl Fn(End) -> bool,
        now: Time,
    ) -> Vec<(End, Counts)> {
        let (remembered, last) = (self.remembered.take(), self.last.replace(layout.clone()));
        let before = last.as_ref().map(|last| &last.known).or(remembered.as_ref());
        let old: foldhash::HashMap<_, _> = self.record.meters.iter().copied().collect();
        let swept = self.record.swept.unwrap_or(now);
        let (mut meters, mut missed) = (Vec::new(), Vec::new());
        for (at, link) in layout.links.iter().enumerate() {
            let is_gone = |end: &End| layout.presence(end.guid) == Presence::Gone;
            let is_dark = link.is_down() || (layout.hides(at) && link.ends.iter().any(is_gone));
            for end in link.ends {
                let had_a_cable = before.is_some_and(|before| before.peer(end).is_some());
                let old = if had_a_cable { old.get(&end).copied().unwrap_or(CLEAN) } else { UNREAD };
                let earlier = match old.last {
                    Last::Read(counts) => Last::ReadAt(counts, swept),
                    // It may have come back unseen.
                    Last::Dark if last.is_none() || layout.hides(at) => Last::Unread,
                    other => other,
                };
                let mut port =
                    PortRecord { last: earlier, undated: old.undated.filter(|time| now - time < HOUR) };
                let counters = layout.port_at(end).and_then(|at| Some(&sweep.readings.get(at)?.counters));
                if is_dark {
                    port.last = Last::Dark;
                } else if let Some(rise) = counters.and_then(|own| port.read(own, || is_compared(end), now)) {
                    missed.push((end, rise));
                }
                meters.extend((port != CLEAN).then_some((end, port)));
            }
        }
        let missing =
            layout.known.nodes().iter().map(|node| node.guid).filter(|&guid| !layout.is_present(guid));
        let found_at = |guid| Some((guid, self.record.lost.get(&guid).copied().or(self.record.swept)?));
        let record = Record { swept: Some(now), lost: missing.filter_map(found_at).collect(), meters };
        self.stored.take_if(|_| record.meters != self.record.meters || record.lost != self.record.lost);
        self.record = record;
        missed
    }

    /// What is due for the store. It goes together with the errors that were counted.
    pub fn state_to_save(&mut self, now: Time) -> Option<Write> {
        self.stored.is_none_or(|time| now - time >= STORING_SECONDS).then(|| {
            self.stored = Some(now);
            Write::state(self.name.clone(), &self.record)
        })
    }

    pub fn last_seen(&self) -> HashMap<Guid, Time> {
        self.record.lost.iter().map(|(&guid, &time)| (guid, time)).collect()
    }

    /// The ports that may have had more errors within the last hour than were counted.
    pub fn undercounted(&self) -> HashSet<End> {
        self.record.meters.iter().filter(|(_, port)| port.undated.is_some()).map(|&(end, _)| end).collect()
    }
}

#[cfg(test)]
mod tests {
    use fabric::{counters::Reading, generate};

    use super::*;

    /// Two runs of `serve`, this far apart. Each gives the symbol errors and the lost links of every port.
    fn after_a_restart(before: [u64; 2], seconds: f64, after: [u64; 2]) -> (Option<u64>, bool) {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), 1 << 30).unwrap();
        let topology = generate::fat_tree(&["a".to_owned(), "b".to_owned()], "4x HDR".parse().unwrap());
        let layout = Arc::new(Layout::new(topology.clone(), topology));
        let run = |[errors, downs]: [u64; 2], times: &[Time]| {
            let mut counters = Counters::default();
            counters.record(Counter::SymbolError, errors, 65_535);
            counters.record(Counter::LinkDowned, downs, 255);
            let readings =
                layout.ports.iter().map(|&end| Reading { end, time: 0.0, counters, failure: None });
            let sweep = Sweep { readings: readings.collect() };
            let mut reading_gaps = ReadingGaps::recall("ib", &store, Some(&layout.known)).unwrap();
            let missed: Vec<_> =
                times.iter().flat_map(|&now| reading_gaps.follow(&layout, &sweep, |_| false, now)).collect();
            store.commit(reading_gaps.state_to_save(times[0]).into_iter().collect());
            (missed.first().map(|(_, counts)| counts[0]), reading_gaps.undercounted().is_empty())
        };
        assert_eq!(
            run(before, &[0.0]),
            (None, before[0] == 0),
            "errors from before the first sweep have no date"
        );
        assert_eq!(run(before, &[HOUR, 1.5 * HOUR]), (None, true));
        run(after, &[1.5 * HOUR + seconds])
    }

    #[test]
    fn errors_during_a_gap_are_counted_or_make_the_count_a_lower_bound() {
        assert_eq!(after_a_restart([0, 0], 60.0, [1234, 0]), (Some(1234), true));
        assert_eq!(after_a_restart([7, 1], 60.0, [9, 1]), (Some(2), true));
        assert_eq!(after_a_restart([7, 1], 9.0 * HOUR, [7, 1]), (None, true));
        assert_eq!(after_a_restart([7, 1], 2.0 * HOUR, [9, 1]), (None, false), "they may be old");
        assert_eq!(after_a_restart([7, 1], 60.0, [9, 2]), (None, false), "the link has trained");
        assert_eq!(after_a_restart([7, 1], 60.0, [3, 1]), (None, false), "the counter was reset");
        assert_eq!(after_a_restart([0, 0], 60.0, [65_535, 0]), (Some(65_535), false));
    }
}
