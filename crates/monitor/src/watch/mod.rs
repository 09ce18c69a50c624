//! Watches one subnet. The `Reader` asks the fabric, and the `Watcher` makes sense of the answers without any I/O.

mod accepted;
mod censuses;
mod errors;
mod known;
mod last_readings;
mod links;
mod outages;
mod reader;
mod reading_gaps;
mod returns;
mod steady;
mod subnet_alerts;
#[cfg(test)]
mod tests;
mod unusual;
mod visibility;

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    sync::Arc,
};

use accepted::Accepted;
pub use censuses::Censuses;
use checks::fabric::{SlowLink, examine};
use errors::ErrorLog;
use fabric::{
    End, Evidence, Observation, Snapshot, Topology,
    counters::{Change, Counter, Sweep},
    managers::Manager,
    tables::Routing,
};
pub use last_readings::LastReadings;
pub use reader::Reader;
use reading_gaps::ReadingGaps;
use returns::RestartingSwitches;
use serde::{Deserialize, Serialize};
use visibility::Visibility;

use crate::{
    Error, Settings, Time,
    alerts::Evaluation,
    api::{Alert, Finding, LinkState, PortRef, Skipped},
    status::{Layout, Rates, Subnet},
    store::{Store, Write},
};

/// An alert about errors ends after this many sweeps without one, and a change stands for as many.
const CALM_SWEEPS: f64 = 20.0;
const PORTS_PER_FINDING: usize = 16;
/// The pause between two ports of a switch that starts: at least, and at most unless sweeps are far apart.
const BOOT_PAUSE: (f64, f64) = (10.0, 120.0);

pub fn source_name(subnet: &str) -> String {
    format!("fabric:{subnet}")
}

/// Whether the store in this folder knows the subnet from an earlier run.
pub fn has_watched(state: &Path, subnet: &str) -> bool {
    Store::has_state(state, &format!("{}/topology", source_name(subnet)))
}

/// What one sweep found.
pub struct SweepResult {
    pub topology: Topology,
    /// In the order of `counters::all_ports`, or empty.
    pub counters: Arc<Sweep>,
    /// `None` unless the fabric is live.
    pub managers: Option<Vec<Manager>>,
    /// What the forwarding tables say, if they were read in this very topology.
    pub routing: Option<Routing>,
    pub tables_seconds: Option<f64>,
}

pub struct Outcome {
    pub subnet: Subnet,
    /// Empty if this sweep has no new counters.
    pub earlier_counters: LastReadings,
    pub evaluation: Evaluation,
    /// To be stored together with the alerts.
    pub saved_states: Vec<Write>,
}

/// What a watcher saves for its next start, beside the known topology.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct WatcherState {
    master: Option<PortRef>,
    /// Ports that had lost their links before the first sweep.
    doubtful: Vec<End>,
    errors: ErrorLog,
    #[serde(default)]
    accepted: Accepted,
    #[serde(default)]
    returns: RestartingSwitches,
}

pub struct Watcher {
    name: String,
    source: String,
    settings: Arc<Settings>,
    censuses: Censuses,
    state: WatcherState,
    stored: WatcherState,
    /// Stands in for the last layout's `known` after a restart, and after something was accepted.
    remembered: Option<Topology>,
    last: Option<Last>,
    reading_gaps: ReadingGaps,
    /// By port: for how many sweeps it has been idle beside busy uplinks.
    idle_streaks: HashMap<End, u32>,
}

struct Last {
    time: Time,
    layout: Arc<Layout>,
    counters: LastReadings,
}

/// What the rules of one sweep share.
struct RuleContext<'a> {
    subnet: &'a Subnet,
    settings: &'a Settings,
    errors: &'a ErrorLog,
    /// The length of `CALM_SWEEPS`, in seconds.
    calm: f64,
}

impl Watcher {
    pub fn new(
        name: &str,
        settings: Arc<Settings>,
        censuses: Censuses,
        store: &Store,
        now: Time,
    ) -> Result<Self, Error> {
        let source = source_name(name);
        let mut state: WatcherState = store.load_state(&format!("{source}/state"))?.unwrap_or_default();
        state.errors.resume(now);
        let remembered = store.load_state(&format!("{source}/topology"))?;
        if let Some(known) = &remembered {
            censuses.take(name, &settings, known);
        }
        Ok(Self {
            name: name.to_owned(),
            reading_gaps: ReadingGaps::recall(&source, store, remembered.as_ref())?,
            remembered,
            stored: WatcherState::default(),
            state,
            source,
            settings,
            censuses,
            last: None,
            idle_streaks: HashMap::new(),
        })
    }

    /// Accepts as normal that the ports of these alerts have no link.
    pub fn accept(&mut self, alerts: &[Alert], seen: &Topology) {
        let ends: Vec<_> = alerts.iter().flat_map(|alert| &alert.ports).map(links::end_of).collect();
        let known = self.remembered.as_ref().or(self.last.as_ref().map(|last| &last.layout.known));
        let Some(before) = known.filter(|_| !ends.is_empty()) else { return };
        let after = known::without(before, &ends, seen);
        self.state.doubtful.retain(|end| !ends.contains(end));
        self.state.accepted.add(&ends, before, &after);
        self.remembered = Some(after);
    }

    /// In lower case: those whose lost link was accepted as normal, once for each such link.
    pub fn unplugged_hosts(&self) -> Vec<String> {
        self.state.accepted.hosts()
    }

    /// Whether the last run knew a device of this name.
    pub fn remembers_device(&self, name: &str) -> bool {
        self.remembered.iter().flat_map(Topology::nodes).any(|node| node.name().eq_ignore_ascii_case(name))
    }

    /// That of the last sweep.
    pub fn layout(&self) -> Option<&Layout> {
        self.last.as_ref().map(|last| &*last.layout)
    }

    pub fn process(&mut self, result: SweepResult, now: Time) -> Outcome {
        let SweepResult { topology, counters, managers, routing, tables_seconds } = result;
        let period = self.last.as_ref().map_or(0.0, |last| now - last.time).min(60.0);
        let calm = CALM_SWEEPS * period.max(self.settings.interval.as_secs_f64());
        let is_first = self.last.is_none() && self.remembered.is_none();
        let mut saved_states = Vec::new();
        let (layout, changes) = self.lay_out(topology, &mut saved_states);
        if is_first {
            let had_a_link = counters.readings.iter().filter(|reading| reading.counters.shows_a_link());
            self.state.doubtful = had_a_link.map(|reading| reading.end).collect();
        }
        self.state.doubtful.retain(|&end| layout.known.peer(end).is_none());
        self.state.accepted.forget_mended(&layout.known);

        let is_live = managers.is_some();
        let earlier =
            self.last.as_ref().filter(|last| is_live || !Arc::ptr_eq(&last.counters.sweep, &counters));
        let earlier_counters = earlier.map(|last| last.counters.clone()).unwrap_or_default();
        let earlier_layout = earlier.map(|last| last.layout.clone());
        let readings = match &self.last {
            Some(last) if earlier.is_none() => last.counters.clone(),
            _ => earlier_counters.followed_by(counters.clone(), &layout, earlier_layout.as_deref()),
        };
        let (before, WatcherState { errors, returns, .. }) = (earlier_layout.as_deref(), &mut self.state);
        let collapsed = errors.record(&layout, &counters, before, &earlier_counters, returns, now);
        let boot_pause = calm.clamp(BOOT_PAUSE.0, BOOT_PAUSE.1).max(calm / 4.0);
        returns.update(&layout, before, &collapsed, now, boot_pause);
        let is_compared = |end| {
            let earlier = before.and_then(|before| earlier_counters.at(end, before));
            earlier.is_some_and(|earlier| earlier.counters.get(Counter::SymbolError).is_some())
        };
        for (end, counts) in self.reading_gaps.follow(&layout, &counters, is_compared, now) {
            self.state.errors.add(end, counts, now);
        }
        saved_states.extend(self.reading_gaps.state_to_save(now));
        let visibility = Visibility { layout: layout.clone(), counters: counters.clone(), is_live };
        self.state.errors.review(&visibility, &self.settings.alerts, now, calm);

        let mut subnet = Subnet {
            name: self.name.clone(),
            source: self.source.clone(),
            swept: now,
            is_live,
            rates: earlier_counters.changes(&counters).map(|change| rates(&change)).collect(),
            recent_errors: self.state.errors.recent().collect(),
            undercounted: self.reading_gaps.undercounted(),
            last_seen: self.reading_gaps.last_seen(),
            troubles: HashMap::new(),
            findings: Vec::new(),
            skipped: Vec::new(),
            layout,
            counters,
            managers,
            tables_seconds,
        };
        let (slow_links, blind_rules) = self.examine(&mut subnet, &earlier_counters, routing, calm);
        let context =
            RuleContext { subnet: &subnet, settings: &self.settings, errors: &self.state.errors, calm };
        let mut conditions = outages::find(&context, before, &self.state.returns, &collapsed);
        links::add(&context, &slow_links, &mut conditions);
        if self.settings.alerts.unusual_ports {
            unusual::add(&context, &mut self.idle_streaks, &mut conditions);
        }
        let of_subnet = subnet_alerts::find(&context, &conditions, changes, &mut self.state.master);
        subnet.troubles = links::troubles(&subnet, &conditions);
        conditions.extend(of_subnet);
        conditions.iter_mut().for_each(|condition| condition.alert.subnet = Some(self.name.clone()));

        if self.state != self.stored {
            saved_states.push(Write::state(format!("{}/state", self.source), &self.state));
            self.stored = self.state.clone();
        }
        self.last = Some(Last { time: now, layout: subnet.layout.clone(), counters: readings });
        let evaluation =
            Evaluation { switch_lead_seconds: boot_pause, ..Evaluation::new(&self.source, conditions) }
                .with_unobserved(subnet_alerts::unobserved(blind_rules, visibility));
        Outcome { subnet, earlier_counters, evaluation, saved_states }
    }

    /// Also returns how the cabling differs from what was known, losses aside.
    fn lay_out(
        &mut self,
        seen: Topology,
        saved_states: &mut Vec<Write>,
    ) -> (Arc<Layout>, Vec<fabric::diff::Difference>) {
        let (remembered, last) = (self.remembered.take(), self.last.as_ref().map(|last| &last.layout));
        if let Some(layout) = last.filter(|layout| remembered.is_none() && layout.seen == seen) {
            return (layout.clone(), Vec::new());
        }
        let before = remembered.as_ref().or(last.map(|layout| &layout.known));
        let known = before.map_or_else(|| seen.clone(), |before| known::merged(before, &seen));
        let changes = before.map(|before| known::changes(before, &known)).unwrap_or_default();
        if remembered.is_some() || before.is_none_or(|before| !known::is_cabled_alike(before, &known)) {
            saved_states.push(Write::state(format!("{}/topology", self.source), &known::bare(&known)));
        }
        self.censuses.take(&self.name, &self.settings, &known);
        (Arc::new(Layout::new(seen, known)), changes)
    }

    /// Runs the rules of `fabric check`. For them, a port's errors are rising while they are over the threshold.
    fn examine(
        &self,
        subnet: &mut Subnet,
        earlier: &LastReadings,
        routing: Option<Routing>,
        calm: f64,
    ) -> (Vec<SlowLink>, HashSet<&'static str>) {
        let (layout, limits) = (&subnet.layout, &self.settings.alerts);
        let is_up = |end| layout.link_at(end).is_some_and(|link| layout.links[link].state != LinkState::Down);
        let changes = earlier.changes(&subnet.counters).map(|change| {
            let is_up = || is_up(change.now.end);
            self.state.errors.for_fabric_rules(&change, limits, subnet.swept, calm, is_up)
        });
        let evidence = Evidence {
            counters: (!subnet.counters.readings.is_empty()).then(|| Observation::of(&layout.seen, changes)),
            topology: layout.seen.clone(),
            managers: subnet.managers.clone(),
            routing,
            baseline: Some(Snapshot { topology: layout.known.clone(), counters: None }),
        };
        let scope = self.censuses.scope(&self.name, &self.settings);
        let found = examine(&evidence, scope.as_ref(), &self.state.doubtful, &self.unplugged_hosts());
        let is_watched = |end| layout.link_at(end).is_some() || self.state.doubtful.contains(&end);
        for (finding, ends) in found.report.findings.iter().zip(&found.ports) {
            if finding.nodes.is_empty() && self.state.accepted.explains(ends, is_watched) {
                continue;
            }
            let ports = ends.iter().take(PORTS_PER_FINDING).map(|&end| layout.port_ref(end)).collect();
            subnet.findings.push(Finding::new(&self.source, finding, ports));
        }
        for checks::Skipped { rule, mut reason, .. } in found.report.skipped {
            if subnet.is_live && evidence.routing.is_none() && rule.starts_with("ib-route-") {
                "the forwarding tables are about to be read".clone_into(&mut reason);
            }
            subnet.skipped.push(Skipped { source: self.source.clone(), rule, reason });
        }
        (found.slow_links, found.blind_rules)
    }
}

/// Whether the sweep found a cable at this port, and with a link.
fn is_up(layout: &Layout, end: End) -> bool {
    layout.seen.peer(end).is_some()
        && layout.link_at(end).is_some_and(|link| layout.links[link].state != LinkState::Down)
}

fn rates(change: &Change) -> Rates {
    let rate = |counter| change.per_second(counter).map(|rate| rate as f32);
    Rates {
        xmit_bytes: rate(Counter::XmitBytes),
        rcv_bytes: rate(Counter::RcvBytes),
        xmit_packets: rate(Counter::XmitPackets),
        rcv_packets: rate(Counter::RcvPackets),
        has_errors_read: change.rise.get(Counter::SymbolError).is_some(),
    }
}
