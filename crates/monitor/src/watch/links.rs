//! Links that flap, make errors or run slowly.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use checks::fabric::{RESEAT, SlowLink, counted};
use fabric::{End, counters::Counter};

use super::{RuleContext, errors::Series};
use crate::{
    alerts::Condition,
    api::{AlertKind, PortRef, Severity},
    status::{Subnet, Trouble},
};

/// `what` continues a sentence that starts with the cable.
pub fn condition(context: &RuleContext, link: usize, kind: AlertKind, what: &str) -> Condition {
    let layout = &context.subnet.layout;
    let ends = layout.links[link].ends;
    // Which end comes first depends on the tiers, which may change.
    let End { guid, port } = ends[0].min(ends[1]);
    let cable = layout.known.cable_label(ends[0]);
    let summary = format!("{cable} {what}");
    let hosts = ends.into_iter().filter_map(|end| layout.known.node(end.guid)?.host_name());
    let mut condition =
        Condition::new(&context.subnet.source, kind, &format!("{guid}:{port}"), cable, summary).on(hosts);
    condition.alert.ports = ends.map(|end| layout.port_ref(end)).into();
    condition
}

pub fn end_of(port: &PortRef) -> End {
    End { guid: port.guid, port: port.port }
}

/// The ports that these conditions are about.
pub fn ends_of(conditions: &[Condition]) -> HashSet<End> {
    conditions.iter().flat_map(|condition| &condition.alert.ports).map(end_of).collect()
}

pub fn add(context: &RuleContext, slow_links: &[SlowLink], conditions: &mut Vec<Condition>) {
    let layout = &context.subnet.layout;
    let suspects: BTreeSet<_> = context.errors.ports().filter_map(|(end, _)| layout.link_at(end)).collect();
    let flapping: Vec<_> = suspects.iter().filter_map(|&link| flapping(context, link)).collect();
    let flapping_ends = ends_of(&flapping);
    let flaps = |condition: &Condition| flapping_ends.contains(&end_of(&condition.alert.ports[0]));
    for down in conditions.iter_mut().filter(|condition| condition.alert.kind == AlertKind::LinkDown) {
        down.is_explained |= flaps(down);
    }
    let with_errors = suspects.iter().filter_map(|&link| errors(context, link));
    let slow = slow_links.iter().filter_map(|slow| {
        let condition =
            condition(context, layout.link_at(slow.end)?, AlertKind::LinkDegraded, &slow.slowness);
        Some(condition.seen([slow.reason.clone()]).fix(&slow.fix))
    });
    conditions.extend(with_errors.chain(slow).map(|condition| {
        let is_explained = flaps(&condition);
        condition.explained_if(is_explained)
    }));
    conditions.extend(flapping);
}

fn flapping(context: &RuleContext, link: usize) -> Option<Condition> {
    let downs = context.subnet.layout.links[link]
        .ends
        .into_iter()
        .filter_map(|end| Some(&context.errors.port(end)?.downs));
    let count = downs.filter(|downs| downs.is_raised).map(Series::total).max()?;
    if count < context.settings.alerts.flaps_per_hour {
        return Some(
            condition(context, link, AlertKind::LinkFlapping, "has flapped, and not yet calmed down")
                .lingering(),
        );
    }
    let what = format!("is flapping: it went down {} within an hour", counted(count as usize, "time"));
    let fix = format!("unless a host keeps rebooting, the signal is too poor. {RESEAT}");
    Some(condition(context, link, AlertKind::LinkFlapping, &what).fix(fix))
}

fn errors(context: &RuleContext, link: usize) -> Option<Condition> {
    let (layout, limits) = (&context.subnet.layout, &context.settings.alerts);
    let ports = || {
        layout.links[link].ends.into_iter().filter_map(|end| Some((end, &context.errors.port(end)?.errors)))
    };
    let raised = ports().map(|(_, errors)| errors).filter(|errors| errors.is_raised);
    let worst = raised.max_by_key(|errors| (errors.is_over(limits), errors.total()))?;
    if !worst.is_over(limits) {
        let what = "has had too many errors, and not yet calmed down";
        return Some(condition(context, link, AlertKind::LinkErrors, what).lingering());
    }
    let symbol_errors = worst
        .by_counter()
        .find(|&(counter, _)| counter == Counter::SymbolError)
        .map_or(0, |(_, count)| count);
    let (count, noun, limit) = match symbol_errors > limits.symbol_errors_per_hour {
        true => (symbol_errors, "symbol error", limits.symbol_errors_per_hour),
        false => (worst.total() - symbol_errors, "link error", limits.link_errors_per_hour),
    };
    let what = format!("has had {} within an hour, over the limit of {limit}", counted(count as usize, noun));
    let details = ports().flat_map(|(end, errors)| {
        errors.by_counter().map(move |(counter, count)| {
            format!("{}: {} rose by {count}", layout.known.label(end), counter.name())
        })
    });
    let is_full = |(end, errors): (End, &Series)| {
        let mut full =
            context.subnet.reading(end).into_iter().flat_map(|reading| reading.counters.saturated());
        full.any(|counter| errors.has_risen(counter))
    };
    let reset = if ports().any(is_full) {
        ". Its counter is full, so this alert ends only after `beowright fabric counters --reset-saturated`"
    } else {
        ""
    };
    let fix = format!("a connector is loose or dirty, or the cable is bent or failing. {RESEAT}{reset}");
    Some(condition(context, link, AlertKind::LinkErrors, &what).seen(details).fix(fix))
}

/// The worst that conditions and findings say of each link.
pub fn troubles(subnet: &Subnet, conditions: &[Condition]) -> HashMap<usize, Trouble> {
    let alerts =
        conditions.iter().map(|Condition { alert, .. }| (alert.severity, &alert.summary, &alert.ports));
    let findings = subnet.findings.iter().map(|finding| (finding.severity, &finding.message, &finding.ports));
    let mut troubles = HashMap::<usize, Trouble>::new();
    for (severity, summary, ports) in
        alerts.chain(findings).filter(|(severity, ..)| *severity != Severity::Info)
    {
        let trouble = Trouble { severity, summary: Arc::from(summary.as_str()) };
        for link in ports.iter().filter_map(|port| subnet.layout.link_at(end_of(port))) {
            if troubles.get(&link).is_none_or(|known| severity < known.severity) {
                troubles.insert(link, trouble.clone());
            }
        }
    }
    troubles
}
