//! `counters`.

use std::collections::BTreeMap;

use connection::Error;
use fabric::{
    Depth, End, Failure, Guid, Snapshot, Topology,
    counters::{Change, Counter, Reading, Sweep, Sweeper},
};
use protocol::Problem;
use serde::{Serialize, Serializer};
use text::table;

use super::{
    Context, Done,
    context::completeness,
    failed,
    figures::{self, or_dash},
    live::{self, Watch},
    screen::Pause,
};
use crate::{
    cli::fabric::Counters,
    output::{self, Ending},
    terminal,
};

const FAILURES_NAMED: usize = 10;

pub fn counters(context: &Context, request: &Counters) -> Done {
    if let Some(interval) = request.interval {
        let mut pause = Pause::new()?;
        let mut watch = Watch::start(context, &request.ports, request.reset_saturated)?;
        return watch.stream(interval, request.count, &mut pause, |watch| {
            let is_wanted = |change: &Change| match request.errors {
                true => live::is_sick(change),
                false => {
                    request.ports.port.is_some()
                        || request.ports.local
                        || watch.topology.peer(change.now.end).is_some()
                }
            };
            live::print(context, &watch.topology, watch.changes().filter(is_wanted));
        });
    }
    if let Some(path) = context.source.from.as_ref().filter(|_| !request.reset && !request.reset_saturated) {
        let Snapshot { topology, counters } = context.read(path)?;
        let mut sweep = counters.ok_or_else(|| {
            Error::Usage(Problem::new(
                format!("{} holds no counters", path.display()),
                "save them with `beowright fabric counters --save FILE`",
            ))
        })?;
        let wanted: std::collections::HashSet<_> =
            live::ports(context, &topology, &request.ports)?.into_iter().collect();
        sweep.readings.retain(|reading| wanted.contains(&reading.end));
        return conclude(context, request, &topology, &sweep);
    }

    let mut session = context.session()?;
    let depth = if request.save.is_some() { Depth::Ports } else { Depth::Cables };
    let topology = context.discover(&mut session, live::depth(&request.ports, depth))?;
    let (mut sweeper, ports) = (Sweeper::default(), live::ports(context, &topology, &request.ports)?);
    if request.reset && !context.global.yes {
        drop(session);
        output::tell(&format!(
            "This resets all counters of {} ports, for every tool that reads them.",
            ports.len()
        ));
        terminal::ask("Go on?")?;
        session = context.session()?;
    }
    let sweep =
        context.step("counters", &mut session, |session| sweeper.sweep(session, &topology, &ports))?;
    let ending = conclude(context, request, &topology, &sweep)?;
    if !request.reset && !request.reset_saturated {
        return Ok(ending);
    }
    let is_chosen = |reading: &Reading, counter| request.reset || reading.counters.is_saturated(counter);
    let failures = context
        .step("reset", &mut session, |session| sweeper.reset(session, &topology, &sweep, is_chosen))?;
    let tried = sweep
        .readings
        .iter()
        .filter(|reading| Counter::all().any(|counter| is_chosen(reading, counter)))
        .count();
    output::tell(&format!("Ports whose counters were reset: {}", tried - failures.len()));
    Ok(Ending::fine_if(warn_of(&topology, "reset", failures.into_iter()) && ending == Ending::Fine))
}

fn conclude(context: &Context, request: &Counters, topology: &Topology, sweep: &Sweep) -> Done {
    request
        .save
        .as_ref()
        .map(|path| Snapshot::save(path, topology, Some(sweep)))
        .transpose()
        .map_err(failed)?;
    let has_errors = |reading: &Reading| reading.counters.errors().next().is_some();
    let readings = sweep
        .readings
        .iter()
        .filter(|reading| !request.errors || has_errors(reading) || reading.failure.is_some());
    if context.global.json {
        let ports: Vec<_> = readings.map(|reading| Listed::new(topology, reading)).collect();
        output::print_json(&BTreeMap::from([("ports", ports)]));
    } else if let ([only], false) = (&sweep.readings[..], request.errors) {
        let rows = Counter::all()
            .map(|counter| [counter.name().to_owned(), figures::count(&only.counters, counter)]);
        output::print_raw(
            format!("{}\n{}", topology.cable_label(only.end), table(["COUNTER", "VALUE"], rows)).as_bytes(),
        );
    } else {
        let rows = readings
            .filter(|reading| topology.peer(reading.end).is_some() || has_errors(reading))
            .map(|reading| row(topology, reading));
        let header = [
            "DEVICE",
            "PORT",
            "CABLED TO",
            "XMIT BYTES",
            "RCV BYTES",
            "XMIT PACKETS",
            "RCV PACKETS",
            "XMIT WAIT",
            "ERRORS",
        ];
        output::print_raw(table(header, rows).as_bytes());
    }
    let saturated =
        sweep.readings.iter().filter(|reading| reading.counters.saturated().next().is_some()).count();
    if saturated > 0 && !request.reset && !request.reset_saturated {
        output::warn(&format!(
            "ports with a counter that has stopped at its highest value: {saturated}; --reset-saturated resets those"
        ));
    }
    let is_whole = completeness(topology) == Ending::Fine;
    Ok(Ending::fine_if(warn_of(topology, "read", sweep.failures()) && is_whole))
}

fn row(topology: &Topology, reading: &Reading) -> [String; 9] {
    let Reading { end, counters, .. } = reading;
    let traffic =
        [Counter::XmitBytes, Counter::RcvBytes, Counter::XmitPackets, Counter::RcvPackets, Counter::XmitWait];
    let [sent, received, sent_packets, received_packets, wait] =
        traffic.map(|counter| figures::count(counters, counter));
    let errors = if counters.get(Counter::SymbolError).is_some() {
        figures::errors(counters)
    } else {
        figures::UNKNOWN.to_owned()
    };
    let far = or_dash(topology.peer(*end).map(|far| topology.label(far)));
    [
        topology.unique_name(end.guid).into_owned(),
        end.port.to_string(),
        far,
        sent,
        received,
        sent_packets,
        received_packets,
        wait,
        errors,
    ]
}

/// One line for each device. Returns whether there was nothing to say.
pub fn warn_of(topology: &Topology, verb: &str, failures: impl Iterator<Item = (End, Failure)>) -> bool {
    let mut devices: Vec<_> = failures.map(|(end, failure)| (end.guid, failure)).collect();
    devices.dedup_by_key(|(guid, _)| *guid);
    for (guid, failure) in devices.iter().take(FAILURES_NAMED) {
        output::warn(&format!("cannot {verb} the counters of {}: {failure}", topology.unique_name(*guid)));
    }
    if devices.len() > FAILURES_NAMED {
        output::warn(&format!(
            "and so on, for {} devices; `beowright fabric check` finds the cause",
            devices.len()
        ));
    }
    devices.is_empty()
}

/// A port in JSON. It borrows, since there may be 60,000.
#[derive(Serialize)]
pub struct Listed<'a> {
    guid: Guid,
    port: u8,
    name: std::borrow::Cow<'a, str>,
    lid: Option<u16>,
    #[serde(serialize_with = "by_name")]
    counters: &'a fabric::counters::Counters,
    saturated: Vec<&'static str>,
    error: Option<String>,
}

impl<'a> Listed<'a> {
    pub fn new(topology: &'a Topology, Reading { end, counters, failure, .. }: &'a Reading) -> Self {
        Self {
            guid: end.guid,
            port: end.port,
            name: topology.name(end.guid),
            lid: topology.lid(*end),
            counters,
            saturated: counters.saturated().map(Counter::name).collect(),
            error: failure.map(|failure| failure.to_string()),
        }
    }
}

fn by_name<S: Serializer>(counters: &fabric::counters::Counters, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(Counter::all().map(|counter| (counter.name(), counters.get(counter))))
}
