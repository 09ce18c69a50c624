//! Ports that are under every threshold, but depart from their own history or from their peers.

use std::collections::{BTreeMap, HashMap};

use checks::fabric::RESEAT;
use fabric::{End, Kind};

use super::{RuleContext, errors::PortLog, links};
use crate::{alerts::Condition, api::AlertKind};

/// One burst is no trend: it takes this many errors within an hour, found by this many sweeps.
const LEAST_ERRORS: u64 = 20;
const LEAST_SWEEPS: u32 = 5;
/// A port that will pass a threshold this soon is left to that alert.
const SOON_SECONDS: f64 = 900.0;
const FACTOR: f64 = 10.0;
const LEAST_PEERS: usize = 3;
/// An uplink is idle if it carries under a hundredth of what the least busy other one does, and that is this busy.
const BUSY: f32 = 0.1;
const IDLE_SWEEPS: u32 = 10;

pub fn add(context: &RuleContext, idle_streaks: &mut HashMap<End, u32>, conditions: &mut Vec<Condition>) {
    let layout = &context.subnet.layout;
    let mut found = BTreeMap::new();
    for (end, port) in context.errors.ports() {
        if let Some(link) = layout.link_at(end).filter(|link| !found.contains_key(link)) {
            found.extend(by_errors(context, link, end, port).map(|condition| (link, condition)));
        }
    }
    let earlier = std::mem::take(idle_streaks);
    for (link, least) in idle_uplinks(context) {
        let end = layout.links[link].ends[0];
        let streak = earlier.get(&end).map_or(1, |streak| streak + 1);
        idle_streaks.insert(end, streak);
        let what =
            format!("is idle, while each other uplink of its switch is at {:.0}% or more", least * 100.0);
        let condition = links::condition(context, link, AlertKind::PortUnusual, &what)
            .fix("no route uses it. `beowright fabric sm --sweep` has the routes made anew");
        if streak >= IDLE_SWEEPS {
            found.entry(link).or_insert(condition);
        }
    }
    let taken = links::ends_of(conditions);
    conditions.extend(
        found
            .into_iter()
            .map(|(link, condition)| condition.explained_if(taken.contains(&layout.links[link].ends[0]))),
    );
}

fn by_errors(context: &RuleContext, link: usize, end: End, port: &PortLog) -> Option<Condition> {
    let (count, now) = (port.errors.total(), context.subnet.swept);
    if count < LEAST_ERRORS
        || port.errors.sweeps() < LEAST_SWEEPS
        || !context.errors.goes_on(&port.errors, now, context.calm)
    {
        return None;
    }
    let departs = |usual: &f64| count as f64 > FACTOR * usual;
    let own =
        context.errors.usual(port, now).filter(departs).map(|usual| format!("it usually has {usual:.1}"));
    let peers = median_of_peers(context, link)
        .filter(departs)
        .map(|usual| format!("the other links of its switch have {usual:.0}"));
    let reasons: Vec<_> = own.into_iter().chain(peers).collect();
    let what = format!("has had {count} errors within an hour, where {}", reasons.first()?);
    let label = context.subnet.layout.known.label(end);
    let details = port
        .errors
        .by_counter()
        .map(|(counter, count)| format!("{label}: {} rose by {count}", counter.name()));
    let condition =
        links::condition(context, link, AlertKind::PortUnusual, &what).seen(details).seen(reasons);
    let is_heading_over = port.errors.heads_over(&context.settings.alerts, SOON_SECONDS);
    Some(condition.fix(format!("the cable may be starting to fail. {RESEAT}")).explained_if(is_heading_over))
}

fn median_of_peers(context: &RuleContext, link: usize) -> Option<f64> {
    let (subnet, layout) = (context.subnet, &context.subnet.layout);
    let siblings = layout
        .known
        .node(layout.links[link].ends[0].guid)?
        .cabled()
        .filter_map(|(end, _)| layout.link_at(end));
    let mut counts: Vec<_> = siblings
        .filter(|&other| other != link)
        .filter_map(|other| subnet.watched_link_errors(other))
        .collect();
    counts.sort_unstable();
    (counts.len() >= LEAST_PEERS).then(|| counts[counts.len() / 2] as f64)
}

/// Each with the load of the least busy of the others.
fn idle_uplinks(context: &RuleContext) -> Vec<(usize, f32)> {
    let (subnet, layout) = (context.subnet, &context.subnet.layout);
    let tier = |end: End| layout.known.place(end.guid).map(|place| layout.tiers[place]);
    let idle = |switch: &fabric::Node| {
        let own = tier(switch.end(0));
        let uplinks =
            switch.cabled().filter(|&(_, far)| tier(far) > own).filter_map(|(near, _)| layout.link_at(near));
        let mut loads: Vec<_> = uplinks.filter_map(|link| Some((subnet.load(link)?, link))).collect();
        loads.sort_by(|a, b| a.0.total_cmp(&b.0));
        let [(lowest, link), (next, _), ..] = loads[..] else { return None };
        (loads.len() > LEAST_PEERS && next >= BUSY && lowest < next / 100.0).then_some((link, next))
    };
    layout.seen.of_kind(Kind::Switch).filter_map(idle).collect()
}
