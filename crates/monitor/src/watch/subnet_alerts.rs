//! What concerns more than a link: the subnet manager, changes of the cabling, and the other findings.

use std::collections::HashSet;

use checks::{
    Variant,
    fabric::{capped, counted},
};
use fabric::{counters::Counter, diff::Difference, managers::Role};

use super::{RuleContext, Visibility, links};
use crate::{
    alerts::Condition,
    api::{Alert, AlertKind, Finding, PortRef, Severity},
};

/// While the subnet manager deals with a change, tables and ports are in passing states. A finding must outlast both.
const SETTLING_SWEEPS: u8 = 3;
const SETTLING_SECONDS: f64 = 5.0;
const SM_MISSING: &str = "sm-missing";
/// Its findings are all `link-degraded` or `link-errors`.
const LINK_DEGRADED: &str = "ib-link-degraded";
const CONGESTION: &str = "ib-congestion";
const PACKETS_DROPPED: &str = "ib-packets-dropped";
const ROUTE_HOLE: &str = "ib-route-hole";
const READ_FROM_COUNTERS: [&str; 3] = [CONGESTION, PACKETS_DROPPED, "ib-counter-saturated"];

pub fn find(
    context: &RuleContext,
    of_links: &[Condition],
    changes: Vec<Difference>,
    master: &mut Option<PortRef>,
) -> Vec<Condition> {
    let mut conditions = findings(context, of_links);
    conditions.extend(manager_lost(context, of_links, master.as_ref()));
    conditions.extend(manager_changed(context, master));
    conditions.extend(topology_changed(context, &changes));
    conditions
}

fn findings(context: &RuleContext, of_links: &[Condition]) -> Vec<Condition> {
    let taken = links::ends_of(of_links);
    let settling = ((SETTLING_SECONDS / context.settings.interval.as_secs_f64()) as u8).max(SETTLING_SWEEPS);
    let findings = context.subnet.findings.iter().filter(|finding| finding.severity != Severity::Info);
    let findings = findings.filter(|finding| ![SM_MISSING, LINK_DEGRADED].contains(&finding.rule.as_str()));
    let conditions = findings.map(|finding| {
        let is_explained = finding.ports.iter().any(|port| taken.contains(&links::end_of(port)));
        let mut condition = of_finding(context, finding).explained_if(is_explained);
        condition.patience = if context.subnet.is_live { settling } else { 1 };
        condition.alert.acceptable = finding.variant == Some(Variant::EarlierLink)
            || (finding.rule == "ib-uplinks-uneven" && !finding.ports.is_empty());
        condition
    });
    conditions.collect()
}

/// Some rules make one finding of all their ports, and the first of those changes from sweep to sweep.
fn of_finding(context: &RuleContext, finding: &Finding) -> Condition {
    let topic = match (finding.rule.as_str(), finding.variant) {
        (CONGESTION | ROUTE_HOLE, _) => Some(""),
        (_, Some(Variant::Rising(counter))) => Some(counter.name()),
        _ => None,
    };
    match (topic, finding.ports.first()) {
        (Some(topic), _) => Condition::of_finding_at(finding, topic, context.subnet.name.clone()),
        (None, Some(port)) => {
            let label = context.subnet.layout.known.label(links::end_of(port));
            Condition::of_finding_at(finding, &format!("{}:{}", port.guid, port.port), label)
        }
        (None, None) => Condition::of_finding(finding),
    }
}

fn manager_lost(
    context: &RuleContext,
    of_links: &[Condition],
    master: Option<&PortRef>,
) -> Option<Condition> {
    let subnet = context.subnet;
    let finding = subnet.findings.iter().find(|finding| finding.rule == SM_MISSING)?;
    // Behind a dead switch it may be at work, unseen.
    let is_cut_off = master.is_some_and(|master| !subnet.layout.is_present(master.guid))
        && of_links.iter().any(|condition| condition.alert.kind == AlertKind::SwitchDown);
    let summary = format!("the subnet {} has no subnet manager", subnet.name);
    let condition = Condition::new(&subnet.source, AlertKind::SmLost, "", subnet.name.clone(), summary)
        .seen(finding.evidence.lines().map(str::to_owned).chain(finding.symptoms.clone()))
        .fix(&finding.fix);
    Some(Condition { patience: if is_cut_off { 20 } else { 1 }, ..condition })
}

fn manager_changed(context: &RuleContext, last: &mut Option<PortRef>) -> Option<Condition> {
    let subnet = context.subnet;
    let masters: Vec<_> =
        subnet.managers.iter().flatten().filter(|manager| manager.is(Role::Master)).collect();
    let [master] = masters[..] else { return None };
    let new = subnet.layout.port_ref(master.end);
    let old = last.replace(new.clone()).filter(|old| links::end_of(old) != master.end)?;
    let known = &subnet.layout.known;
    let old_name = known.node(old.guid).map_or(old.name.into(), |_| known.unique_name(old.guid));
    let summary = format!("the subnet manager has moved from {old_name} to {}", known.unique_name(new.guid));
    let condition = Condition::new(
        &subnet.source,
        AlertKind::SmChanged,
        &new.guid.to_string(),
        subnet.name.clone(),
        summary,
    )
    .seen(subnet.managers.iter().flatten().map(|manager| manager.describe(&subnet.layout.seen)))
    .fix(format!("unless that was meant, read opensm.log on {old_name}"));
    Some(Condition { lasts: Some(context.calm), ..condition })
}

fn topology_changed(context: &RuleContext, changes: &[Difference]) -> Option<Condition> {
    let subnet = context.subnet;
    let line = |change: &Difference| format!("{} {}: {}", change.what, change.change.name(), change.message);
    let more = Some(changes.len().checked_sub(1)?).filter(|&more| more > 0);
    let more = more.map(|more| format!(", and {}", counted(more, "other change"))).unwrap_or_default();
    let summary = format!("the topology has changed: {}{more}", line(&changes[0]));
    let mut condition =
        Condition::new(&subnet.source, AlertKind::TopologyChanged, "", subnet.name.clone(), summary)
            .seen(capped(changes.iter().map(line)))
            .fix("if that was meant, nothing. Slurm's tree may need `beowright fabric topology-conf` again");
    condition.alert.ports =
        changes[0].after.iter().take(1).flatten().map(|&end| subnet.layout.port_ref(end)).collect();
    Some(Condition { lasts: Some(context.calm), ..condition })
}

/// Returns a test for the alerts whose subject this sweep could not observe.
pub fn unobserved(
    blind_rules: HashSet<&'static str>,
    visibility: Visibility,
) -> impl Fn(&Alert) -> bool + Send + use<> {
    move |alert| {
        let layout = &visibility.layout;
        let ends = || alert.ports.iter().map(links::end_of);
        let first = ends().next();
        // Another counter may have been full for years.
        let has_risen = |counter: Counter| alert.details.iter().any(|detail| detail.contains(counter.name()));
        match alert.kind {
            AlertKind::SwitchDown => {
                first.is_some_and(|end| layout.known.node(end.guid).is_some() && !layout.is_present(end.guid))
            }
            AlertKind::LinkDown | AlertKind::LinkDegraded => {
                first.is_some_and(|end| visibility.hides_rate(end))
            }
            AlertKind::LinkFlapping => first.is_some_and(|end| visibility.hides_flaps(end)),
            AlertKind::LinkErrors | AlertKind::PortUnusual => first.is_some_and(|end| {
                visibility.hides_errors(end, |counter| counter == Counter::SymbolError || has_risen(counter))
            }),
            AlertKind::SmLost => blind_rules.contains(SM_MISSING),
            AlertKind::Finding => {
                let is_on_a_link = first.is_some_and(|end| layout.link_at(end).is_some());
                let rule = alert.rule.as_deref().unwrap_or_default();
                blind_rules.contains(rule)
                    || (READ_FROM_COUNTERS.contains(&rule) && ends().any(|end| visibility.is_unread(end)))
                    || (is_on_a_link && ends().all(|end| !layout.is_present(end.guid)))
            }
            _ => false,
        }
    }
}
