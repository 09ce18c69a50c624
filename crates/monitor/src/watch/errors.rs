//! The recent errors of each port that has had any, and what is usual for it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fabric::{
    End, Guid, Kind, Node,
    counters::{Change, Counter, Sweep},
};
use serde::{Deserialize, Serialize};

use super::{LastReadings, RestartingSwitches, Visibility, is_up};
use crate::{HOUR, Time, api::LinkState, settings::Alerts, status::Layout};

/// The physical errors. The order is stored.
pub const ERRORS: [Counter; 5] = [
    Counter::SymbolError,
    Counter::LinkErrorRecovery,
    Counter::RcvErrors,
    Counter::LocalLinkIntegrityErrors,
    Counter::ExcessiveBufferOverrunErrors,
];
const BUCKET_SECONDS: f64 = 300.0;
/// Older errors count less and less towards what is usual: by a factor of e in this time.
const FADING_SECONDS: f64 = 24.0 * HOUR;

pub type Counts = [u64; ERRORS.len()];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ErrorLog {
    /// When watching began.
    since: Option<Time>,
    #[serde(with = "as_pairs")]
    ports: BTreeMap<End, PortLog>,
    /// When watching resumed. An error-free period cannot start earlier, since nothing was read just before.
    #[serde(skip)]
    resumed: Time,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PortLog {
    pub errors: Series,
    /// Only the first of its counts is used.
    pub downs: Series,
    /// The faded sum of the errors before the last hour, and the time to which it was faded.
    older: (f64, Time),
}

/// The last hour.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Series {
    buckets: VecDeque<Bucket>,
    last: Time,
    /// It has passed its limit, and has not calmed down since.
    #[serde(default)]
    pub is_raised: bool,
    /// When the port was last unreachable. An error-free period cannot start earlier.
    #[serde(skip)]
    hidden: Time,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Bucket {
    start: Time,
    counts: Counts,
    sweeps: u32,
    /// The longest time without errors before one of its sweeps found some.
    pause: f64,
}

impl Series {
    fn add(&mut self, counts: Counts, now: Time) {
        let pause = if self.buckets.is_empty() { 0.0 } else { now - self.last };
        let is_open = self.buckets.back().is_some_and(|last| now - last.start < BUCKET_SECONDS);
        let open = is_open.then(|| self.buckets.pop_back()).flatten();
        let mut bucket = open.unwrap_or(Bucket { start: now, ..Bucket::default() });
        bucket.counts.iter_mut().zip(counts).for_each(|(sum, count)| *sum = sum.saturating_add(count));
        (bucket.sweeps, bucket.pause, self.last) = (bucket.sweeps + 1, bucket.pause.max(pause), now);
        self.buckets.push_back(bucket);
    }

    /// Returns the total of what it dropped.
    fn age(&mut self, now: Time) -> u64 {
        let old = self.buckets.iter().take_while(|bucket| now - bucket.start > HOUR).count();
        self.buckets.drain(..old).flat_map(|bucket| bucket.counts).fold(0, u64::saturating_add)
    }

    fn counts(&self) -> Counts {
        std::array::from_fn(|at| {
            self.buckets.iter().map(|bucket| bucket.counts[at]).fold(0, u64::saturating_add)
        })
    }

    pub fn by_counter(&self) -> impl Iterator<Item = (Counter, u64)> + use<> {
        ERRORS.into_iter().zip(self.counts()).filter(|&(_, count)| count > 0)
    }

    pub fn has_risen(&self, counter: Counter) -> bool {
        self.by_counter().any(|(risen, _)| risen == counter)
    }

    pub fn total(&self) -> u64 {
        self.counts().into_iter().fold(0, u64::saturating_add)
    }

    /// How many sweeps found some.
    pub fn sweeps(&self) -> u32 {
        self.buckets.iter().map(|bucket| bucket.sweeps).sum()
    }

    /// Whether, at its pace so far, it will be over the limits after this many more seconds.
    pub fn heads_over(&self, limits: &Alerts, seconds: f64) -> bool {
        let span = self.buckets.front().map_or(0.0, |first| self.last - first.start);
        let ahead = |count: u64| (count as f64 * ((span + seconds).min(HOUR) / span).max(1.0)) as u64;
        let symbol_errors = self.counts()[0];
        ahead(symbol_errors) > limits.symbol_errors_per_hour
            || ahead(self.total() - symbol_errors) > limits.link_errors_per_hour
    }

    pub fn is_over(&self, limits: &Alerts) -> bool {
        self.heads_over(limits, 0.0)
    }

    /// Errors that come in bursts go on until twice their longest pause has passed.
    fn is_calm(&self, since: Time, now: Time, calm: f64) -> bool {
        let pause = self.buckets.iter().map(|bucket| bucket.pause).fold(0.0, f64::max);
        now - self.last.max(since) >= calm.max(2.0 * pause)
    }

    fn review(&mut self, is_over: bool, is_hidden: bool, resumed: Time, now: Time, calm: f64) {
        let goes_on = !self.is_calm(self.hidden.max(resumed), now, calm);
        if goes_on && is_hidden {
            self.hidden = now;
        }
        self.is_raised = if self.is_raised { goes_on } else { is_over && !self.is_calm(0.0, now, calm) };
    }

    fn is_blank(&self) -> bool {
        self.buckets.is_empty() && !self.is_raised
    }
}

impl ErrorLog {
    pub fn resume(&mut self, now: Time) {
        self.resumed = now;
        self.since.get_or_insert(now);
    }

    /// Returns the switches that answer, but have lost all their links since `before`, as by a quick restart.
    pub fn record(
        &mut self,
        layout: &Layout,
        sweep: &Sweep,
        before: Option<&Layout>,
        earlier: &LastReadings,
        returns: &RestartingSwitches,
        now: Time,
    ) -> BTreeSet<Guid> {
        self.age(now);
        let Some(before) = before else { return BTreeSet::new() };
        let is_down = |layout: &Layout, end| {
            layout.link_at(end).is_some_and(|link| layout.links[link].state == LinkState::Down)
        };
        let mut errors = Vec::new();
        let mut downs = BTreeMap::new();
        if !std::ptr::eq(before, layout) {
            let ends = layout.links.iter().map(|link| link.ends[0]);
            let was_up = |end| before.seen.peer(end).is_some() && !is_down(before, end);
            downs.extend(ends.filter(|&end| is_down(layout, end) && was_up(end)).map(|end| (end, 1)));
        }
        for change in earlier.changes(sweep) {
            let end = change.now.end;
            let rise = |counter| {
                let to_saturation =
                    || change.now.counters.rise_to_saturation(&earlier.at(end, before)?.counters, counter);
                let rise = change.rise.get(counter).or_else(to_saturation).unwrap_or(0);
                // After a long gap, only an hour's share of the rise is recent.
                (rise as f64 * (HOUR / change.seconds.max(HOUR))) as u64
            };
            let (counts, downed) = (ERRORS.map(rise), rise(Counter::LinkDowned));
            if downed > 0 {
                downs.insert(end, downed);
            }
            // A link makes errors as it goes down and as it trains.
            if counts != Counts::default() && !is_down(layout, end) && !is_down(before, end) {
                errors.push((end, counts));
            }
        }
        let mut collapsed = collapsed(layout, before, &downs);
        collapsed.retain(|&switch| !returns.is_unsettled(switch));
        // A switch's death is not the fault of its cables.
        let is_at_fault = |end: End| {
            let mut devices = [Some(end), layout.known.peer(end)].into_iter().flatten().map(|end| end.guid);
            !devices.any(|guid| {
                let has_gone =
                    layout.known.is_switch(guid) && !(layout.is_present(guid) && before.is_present(guid));
                has_gone || collapsed.contains(&guid) || returns.is_unsettled(guid)
            })
        };
        // The sound links of a switch that is coming back go on counting.
        let has_gone_down =
            |end| [Some(end), layout.known.peer(end)].iter().flatten().any(|end| downs.contains_key(end));
        for (end, counts) in errors.into_iter().filter(|&(end, _)| is_at_fault(end) || !has_gone_down(end)) {
            self.ports.entry(end).or_default().errors.add(counts, now);
        }
        for (end, count) in downs.into_iter().filter(|&(end, _)| is_at_fault(end)) {
            self.ports.entry(end).or_default().downs.add([count, 0, 0, 0, 0], now);
        }
        collapsed
    }

    /// For errors that were made while the port was not watched.
    pub fn add(&mut self, end: End, counts: Counts, now: Time) {
        self.ports.entry(end).or_default().errors.add(counts, now);
    }

    /// Notes which ports have passed a limit, and which have calmed down.
    pub fn review(&mut self, visibility: &Visibility, limits: &Alerts, now: Time, calm: f64) {
        for (&end, PortLog { errors, downs, .. }) in &mut self.ports {
            // A saturated counter hides whether its errors continue. Counters that have not risen are ignored: they
            // may have been full for years.
            let matters =
                |counter| errors.is_raised && (counter == Counter::SymbolError || errors.has_risen(counter));
            let is_hidden = visibility.hides_errors(end, matters);
            errors.review(errors.is_over(limits), is_hidden, self.resumed, now, calm);
            let is_flapping = !downs.buckets.is_empty() && downs.total() >= limits.flaps_per_hour;
            downs.review(is_flapping, visibility.hides_flaps(end), self.resumed, now, calm);
        }
    }

    fn age(&mut self, now: Time) {
        self.ports.retain(|_, port| {
            port.downs.age(now);
            let dropped = port.errors.age(now);
            if dropped > 0 {
                port.older = (port.faded(now) + dropped as f64, now);
            }
            !port.errors.is_blank() || !port.downs.is_blank() || port.faded(now) >= 1.0
        });
    }

    pub fn ports(&self) -> impl Iterator<Item = (End, &PortLog)> {
        self.ports.iter().map(|(&end, port)| (end, port))
    }

    pub fn port(&self, end: End) -> Option<&PortLog> {
        self.ports.get(&end)
    }

    /// The errors of the last hour, where there were any.
    pub fn recent(&self) -> impl Iterator<Item = (End, u64)> {
        self.ports().map(|(end, port)| (end, port.errors.total())).filter(|&(_, count)| count > 0)
    }

    /// Whether more is to be expected.
    pub fn goes_on(&self, series: &Series, now: Time, calm: f64) -> bool {
        !series.buckets.is_empty() && !series.is_calm(series.hidden.max(self.resumed), now, calm)
    }

    /// The errors of an hour before the last one. `None` until such an hour was watched.
    pub fn usual(&self, port: &PortLog, now: Time) -> Option<f64> {
        let watched = Some(now - self.since? - HOUR).filter(|&seconds| seconds >= HOUR)?;
        Some(port.faded(now) * HOUR / (FADING_SECONDS * (1.0 - (-watched / FADING_SECONDS).exp())))
    }

    /// The change as the rules of `fabric check` should see it: errors rise only if they are over the threshold.
    pub fn for_fabric_rules(
        &self,
        change: &Change,
        limits: &Alerts,
        now: Time,
        calm: f64,
        is_up: impl Fn() -> bool,
    ) -> Change {
        let mut filtered = change.clone();
        for counter in Counter::all().filter(|counter| counter.is_physical()) {
            if filtered.rise.get(counter) > Some(0) {
                filtered.rise.record(counter, 0, u64::MAX);
            }
        }
        let errors = self.port(change.now.end).map(|port| &port.errors);
        if let Some(errors) =
            errors.filter(|errors| errors.is_over(limits) && self.goes_on(errors, now, calm) && is_up())
        {
            filtered.rise = Default::default();
            errors.by_counter().for_each(|(counter, count)| filtered.rise.record(counter, count, u64::MAX));
            filtered.seconds = errors.buckets.front().map_or(0.0, |first| now - first.start) + change.seconds;
        }
        filtered
    }
}

/// The switches in reach whose links have all gone down. A tenth may have counters that are full or unread.
fn collapsed(layout: &Layout, before: &Layout, downs: &BTreeMap<End, u64>) -> BTreeSet<Guid> {
    const LEAST_LINKS: usize = 3;
    let has_collapsed = |switch: &&Node| {
        let had = || switch.cabled().filter(|&(near, _)| is_up(before, near));
        let lost = had().filter(|(near, far)| downs.contains_key(near) || downs.contains_key(far)).count();
        layout.is_present(switch.guid) && lost >= LEAST_LINKS && lost * 10 >= had().count() * 9
    };
    let switches = layout.known.of_kind(Kind::Switch).take_while(|_| downs.len() >= LEAST_LINKS);
    switches.filter(has_collapsed).map(|switch| switch.guid).collect()
}

impl PortLog {
    fn faded(&self, now: Time) -> f64 {
        self.older.0 * (-(now - self.older.1).max(0.0) / FADING_SECONDS).exp()
    }
}

/// JSON has only strings as keys.
mod as_pairs {
    use serde::{Deserializer, Serializer};

    use super::*;

    pub fn serialize<S: Serializer>(
        ports: &BTreeMap<End, PortLog>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(ports)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<BTreeMap<End, PortLog>, D::Error> {
        Vec::<(End, PortLog)>::deserialize(deserializer).map(BTreeMap::from_iter)
    }
}
