//! Sweep after sweep, for `counters --interval` and `top`.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use connection::Error;
use fabric::{
    Depth, End, Session, Topology,
    counters::{self, Change, Counter, Reading, Sweep, Sweeper},
};
use serde::Serialize;

use super::{
    Context, Done,
    context::completeness,
    counters::{Listed, warn_of},
    failed,
    figures::{self, UNKNOWN},
    screen::Pause,
};
use crate::{
    cli::fabric::Ports,
    output::{self, Ending},
};

/// LIDs and cables change, so the topology is not kept for longer.
const REDISCOVERY: Duration = Duration::from_secs(60);

pub fn depth(request: &Ports, unless_local: Depth) -> Depth {
    if request.local { Depth::Local } else { unless_local }
}

pub fn ports(context: &Context, topology: &Topology, request: &Ports) -> Result<Vec<End>, Error> {
    if let (Some(device), Some(_)) = (&request.device, request.port) {
        return Ok(vec![topology.find_port(device, request.port).map_err(failed)?]);
    }
    let mut ports = counters::all_ports(topology);
    if let Some(chosen) = context.chosen(topology, request.device.as_deref())? {
        ports.retain(|end| chosen.contains(&end.guid));
    }
    Ok(ports)
}

pub struct Watch<'a> {
    context: &'a Context<'a>,
    request: &'a Ports,
    resets_saturated: bool,
    session: Session,
    sweeper: Sweeper,
    pub topology: Topology,
    discovered: Instant,
    ports: Vec<End>,
    swept: Instant,
    earlier: Sweep,
    pub latest: Sweep,
}

impl<'a> Watch<'a> {
    pub fn start(
        context: &'a Context<'a>,
        request: &'a Ports,
        resets_saturated: bool,
    ) -> Result<Self, Error> {
        let mut session = context.session()?;
        let topology = context.discover(&mut session, depth(request, Depth::Ports))?;
        let mut watch = Self {
            context,
            request,
            resets_saturated,
            session,
            sweeper: Sweeper::default(),
            ports: ports(context, &topology, request)?,
            topology,
            discovered: Instant::now(),
            swept: Instant::now(),
            earlier: Sweep::default(),
            latest: Sweep::default(),
        };
        watch.sweep()?;
        Ok(watch)
    }

    /// What is left of `interval` since the last sweep began.
    pub fn remaining(&self, interval: Duration) -> Duration {
        interval.saturating_sub(self.swept.elapsed())
    }

    pub fn sweep(&mut self) -> Result<(), Error> {
        if self.discovered.elapsed() > REDISCOVERY {
            let topology = self.context.discover(&mut self.session, depth(self.request, Depth::Ports))?;
            // A device that was named and has gone stays, as one that does not answer.
            if let Ok(ports) = ports(self.context, &topology, self.request) {
                (self.topology, self.ports) = (topology, ports);
            }
            self.discovered = Instant::now();
        }
        self.swept = Instant::now();
        self.earlier = std::mem::take(&mut self.latest);
        let Self { context, session, sweeper, topology, ports, .. } = self;
        self.latest = context.step("counters", session, |session| sweeper.sweep(session, topology, ports))?;
        if self.resets_saturated {
            let is_chosen = |reading: &Reading, counter| reading.counters.is_saturated(counter);
            warn_of(
                topology,
                "reset",
                sweeper.reset(session, topology, &self.latest, is_chosen).map_err(failed)?.into_iter(),
            );
        }
        Ok(())
    }

    pub fn changes(&self) -> impl Iterator<Item = Change> {
        self.latest.since(&self.earlier)
    }

    /// Until the count is reached, the user interrupts, or the reader goes away.
    pub fn stream(
        &mut self,
        interval: Duration,
        count: Option<u64>,
        pause: &mut Pause,
        mut show: impl FnMut(&Self),
    ) -> Done {
        let mut is_whole = completeness(&self.topology) == Ending::Fine;
        for _ in 0..count.unwrap_or(u64::MAX) {
            if !pause.wait(self.remaining(interval)) {
                break;
            }
            self.sweep()?;
            show(self);
            is_whole = is_whole && warn_of(&self.topology, "read", self.latest.failures());
        }
        Ok(Ending::fine_if(is_whole))
    }
}

/// Errors are rising, or nobody can tell.
pub fn is_sick(change: &Change) -> bool {
    let Reading { counters, failure, .. } = &change.now;
    change.rise.errors().next().is_some() || failure.is_some() || counters.saturated().any(Counter::is_error)
}

/// New errors, and why there may be more.
pub fn troubles(change: &Change) -> Vec<String> {
    let new = change.rise.errors().map(|(counter, count)| format!("{}=+{count}", counter.name()));
    let saturated = change.now.counters.saturated().map(|counter| format!("{}=saturated", counter.name()));
    new.chain(saturated).chain(change.now.failure.map(|failure| format!("unread: {failure}"))).collect()
}

/// A line for each port; or, as JSON, a line for all.
pub fn print(context: &Context, topology: &Topology, changes: impl Iterator<Item = Change>) {
    #[derive(Serialize)]
    struct Rated<'a> {
        #[serde(flatten)]
        port: Listed<'a>,
        seconds: f64,
        per_second: BTreeMap<&'static str, Option<f64>>,
    }
    let now = jiff::Timestamp::now();
    if context.global.json {
        output::print_raw(
            format!("{{\"time\":{},\"ports\":[", now.as_millisecond() as f64 / 1000.0).as_bytes(),
        );
        for (at, change) in changes.enumerate() {
            let per_second =
                Counter::all().map(|counter| (counter.name(), change.per_second(counter))).collect();
            let rated =
                Rated { port: Listed::new(topology, &change.now), seconds: change.seconds, per_second };
            let separator = if at == 0 { "" } else { "," };
            output::print_raw(
                format!("{separator}{}", serde_json::to_string(&rated).unwrap_or_default()).as_bytes(),
            );
        }
        return output::print_raw(b"]}\n");
    }
    let (time, mut lines) = (now.strftime("%FT%TZ").to_string(), String::new());
    for change in changes {
        lines += &format!("{time} {}:", topology.cable_label(change.now.end));
        for counter in [
            Counter::XmitBytes,
            Counter::RcvBytes,
            Counter::XmitPackets,
            Counter::RcvPackets,
            Counter::XmitWait,
        ] {
            let rate = change
                .per_second(counter)
                .map_or_else(|| UNKNOWN.to_owned(), |rate| (rate.round() as u64).to_string());
            lines += &format!(" {}/s={rate}", counter.name());
        }
        troubles(&change).iter().for_each(|trouble| lines += &format!(" {trouble}"));
        lines.push('\n');
    }
    output::print_raw(lines.as_bytes());
}

pub fn bits(change: &Change, counter: Counter) -> String {
    figures::scaled(change.per_second(counter).map(|bytes| bytes * 8.0))
}
