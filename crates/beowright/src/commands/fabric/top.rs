//! `top`.

use std::{
    collections::HashSet,
    io::{self, IsTerminal},
};

use fabric::{
    End, Topology,
    counters::{Change, Counter},
};
use text::table;

use super::{
    Context, Done,
    figures::{self, or_dash},
    live::{self, Watch},
    screen::{Pause, Screen},
};
use crate::{cli::fabric::Top, output::Ending};

pub fn top(context: &Context, request: &Top) -> Done {
    let mut pause = Pause::new()?;
    let mut watch = Watch::start(context, &request.ports, false)?;
    if request.interval.is_some() || context.global.json || !io::stdout().is_terminal() {
        return watch.stream(
            request.interval.unwrap_or(request.refresh),
            request.count,
            &mut pause,
            |watch| {
                let (sickest, busiest) = ranked(watch, request.lines);
                let others = busiest
                    .into_iter()
                    .filter(|busy| sickest.iter().all(|sick| sick.now.end != busy.now.end));
                live::print(context, &watch.topology, sickest.iter().cloned().chain(others));
            },
        );
    }
    let screen = Screen::open(&mut pause);
    screen.draw("Measuring...");
    for _ in 0..request.count.unwrap_or(u64::MAX) {
        if !pause.wait(watch.remaining(request.refresh)) {
            break;
        }
        watch.sweep()?;
        screen.draw(&page(&watch, screen.size().1));
    }
    Ok(Ending::Fine)
}

/// The share of the link's rate that its busier direction uses.
fn load(topology: &Topology, change: &Change) -> Option<f64> {
    let bytes = change.per_second(Counter::XmitBytes)?.max(change.per_second(Counter::RcvBytes)?);
    Some(bytes / topology.port(change.now.end)?.rate?.bytes_per_second() as f64)
}

fn troubles(topology: &Topology, change: &Change) -> Vec<String> {
    let shortfall = topology.cable(change.now.end).and_then(|cable| cable.shortfall());
    live::troubles(change).into_iter().chain(shortfall.map(|rate| format!("could run at {rate}"))).collect()
}

/// The sickest and the busiest links, each by its more telling end.
fn ranked(watch: &Watch, count: usize) -> (Vec<Change>, Vec<Change>) {
    let topology = &watch.topology;
    let best = |score: &dyn Fn(&Change) -> Option<f64>| {
        let mut scores: Vec<_> =
            watch.changes().filter_map(|change| Some((score(&change)?, change.now.end))).collect();
        scores.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut cables = HashSet::new();
        let is_new = |end: &End| cables.insert(topology.peer(*end).map_or(*end, |far| far.min(*end)));
        let chosen: Vec<_> = scores.into_iter().map(|(_, end)| end).filter(is_new).take(count).collect();
        let wanted: HashSet<_> = chosen.iter().collect();
        let mut changes: Vec<_> = watch.changes().filter(|change| wanted.contains(&change.now.end)).collect();
        changes.sort_by_cached_key(|change| chosen.iter().position(|&end| end == change.now.end));
        changes
    };
    let has_link = |change: &Change| topology.port(change.now.end).is_some_and(|port| port.rate.is_some());
    let sickness = |change: &Change| {
        let is_slow = topology.cable(change.now.end).is_some_and(|cable| cable.shortfall().is_some());
        let errors = change.rise.errors().map(|(_, count)| count as f64).sum();
        (has_link(change) && (is_slow || live::is_sick(change))).then_some(errors)
    };
    (best(&sickness), best(&|change| change.per_second(Counter::XmitBytes).filter(|_| has_link(change))))
}

fn page(watch: &Watch, height: usize) -> String {
    let (topology, room) = (&watch.topology, height.saturating_sub(6).max(2));
    let (mut sickest, mut busiest) = ranked(watch, room);
    sickest.truncate(room / 2);
    busiest.truncate(room - sickest.len());
    let total: f64 = watch
        .changes()
        .filter(|change| !topology.is_switch(change.now.end.guid))
        .filter_map(|change| change.per_second(Counter::XmitBytes))
        .sum();
    let heading = format!(
        "{}  ports: {}, unread: {}  hosts send {}b/s  q quits",
        jiff::Timestamp::now().strftime("%T UTC"),
        watch.latest.readings.len(),
        watch.latest.failures().count(),
        figures::scaled(Some(total * 8.0))
    );
    let sick = sickest
        .iter()
        .map(|change| [topology.cable_label(change.now.end), troubles(topology, change).join(", ")]);
    let sick = if sickest.is_empty() {
        "No link is slow or has new errors.\n".to_owned()
    } else {
        table(["SICKEST", "TROUBLE"], sick)
    };
    let busy = busiest.iter().map(|change| {
        [
            or_dash(load(topology, change).map(|share| format!("{:.0}%", share * 100.0))),
            live::bits(change, Counter::XmitBytes),
            live::bits(change, Counter::RcvBytes),
            figures::scaled(change.per_second(Counter::XmitWait)),
            topology.cable_label(change.now.end),
        ]
    });
    format!("{heading}\n\n{sick}\n{}", table(["LOAD", "OUT b/s", "IN b/s", "WAIT/s", "BUSIEST"], busy))
}
