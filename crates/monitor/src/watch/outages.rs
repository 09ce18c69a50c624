//! Links that are down. All those of a switch that has gone make one alert, with what is hidden behind it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use checks::fabric::{RESEAT, capped, counted};
use fabric::{End, GapKind, Guid, Physical};

use super::{RestartingSwitches, RuleContext, is_up, links};
use crate::{
    alerts::Condition,
    api::{AlertKind, LinkState},
    status::Layout,
};

/// `collapsed` are the switches that answer, but have lost all their links since `before`.
pub fn find(
    context: &RuleContext,
    before: Option<&Layout>,
    returns: &RestartingSwitches,
    collapsed: &BTreeSet<Guid>,
) -> Vec<Condition> {
    let layout = &*context.subnet.layout;
    let silent = layout.seen.gaps.iter().filter(|gap| gap.kind == GapKind::Silent);
    let silent: HashSet<_> = silent.map(|gap| gap.at).collect();
    let mut conditions = Vec::new();
    // By each switch that has gone: the ports that led to it.
    let mut borders = BTreeMap::<Guid, Vec<End>>::new();
    for (at, link) in layout.links.iter().enumerate().filter(|(_, link)| link.state != LinkState::Active) {
        let [a, b] = link.ends;
        let (near, far) = if layout.is_present(a.guid) { (a, b) } else { (b, a) };
        // When the monitor's own port has no link, a dead switch looks like a pulled cable.
        let is_own = layout.seen.origin == Some(near) && link.state == LinkState::Down;
        let leads_to_lost_switch = layout.known.is_switch(far.guid) && !layout.is_present(far.guid);
        if leads_to_lost_switch && !is_own && (link.state == LinkState::Down || silent.contains(&near)) {
            borders.entry(far.guid).or_default().push(near);
        } else if link.state == LinkState::Down {
            let is_booting = returns.has_begun(a.guid) || returns.has_begun(b.guid);
            let condition = link_down(context, at, is_own).explained_if(is_booting);
            // A cable that the walk has passed went down during it.
            let is_unclear = layout.seen.peer(a).is_some() || is_one_of_several(layout, before, link.ends);
            conditions.push(Condition { patience: if is_unclear { 2 } else { 1 }, ..condition });
        }
    }
    conditions.extend(borders.iter().map(|(&switch, ends)| {
        let lies_behind_a_return = ends.iter().all(|end| returns.has_begun(end.guid));
        switch_down(context, switch, ends, cut_off(layout, switch, &borders), &silent)
            .explained_if(lies_behind_a_return)
    }));
    conditions.extend(collapsed.iter().map(|&switch| {
        of_switch(context, switch, "has lost all its links at once")
            .fix("it has probably restarted. Read its log, and check both power supplies")
    }));
    let returning = returns.begun().filter(|switch| !collapsed.contains(switch));
    conditions.extend(returning.filter_map(|switch| coming_back(context, switch)));
    conditions
}

/// Whether a switch has just lost this link and another. It may be dying, which the next sweep shows.
fn is_one_of_several(layout: &Layout, before: Option<&Layout>, ends: [End; 2]) -> bool {
    let is_new = |end| before.is_some_and(|before| is_up(before, end)) && !is_up(layout, end);
    let switches = ends.iter().filter_map(|end| layout.known.node(end.guid)).filter(|node| node.is_switch());
    is_new(ends[0])
        && switches.map(|switch| switch.cabled().filter(|&(end, _)| is_new(end)).count()).any(|lost| lost > 1)
}

/// Its alert goes on until half of its cables are back.
fn coming_back(context: &RuleContext, switch: Guid) -> Option<Condition> {
    let layout = &context.subnet.layout;
    let mut condition = of_switch(context, switch, "is coming back").lingering();
    let ports = &mut condition.alert.ports;
    let all = ports.len();
    ports.retain(|port| !is_up(layout, links::end_of(port)));
    (ports.len() * 2 > all).then_some(condition)
}

/// `what` continues a sentence that starts with the switch.
fn of_switch(context: &RuleContext, switch: Guid, what: &str) -> Condition {
    let layout = &context.subnet.layout;
    let name = layout.known.unique_name(switch).into_owned();
    let summary = format!("the switch {name} {what}");
    let mut condition =
        Condition::new(&context.subnet.source, AlertKind::SwitchDown, &switch.to_string(), name, summary);
    let cables = layout.known.node(switch).into_iter().flat_map(|node| node.cabled());
    condition.alert.ports =
        cables.flat_map(|(near, far)| [near, far]).map(|end| layout.port_ref(end)).collect();
    condition
}

fn link_down(context: &RuleContext, link: usize, is_own: bool) -> Condition {
    let layout = &context.subnet.layout;
    let ends = layout.links[link].ends;
    let states = || ends.into_iter().filter_map(|end| Some((end, layout.seen.status(end)?)));
    let fix = match states().find(|(_, status)| status.physical == Physical::Disabled) {
        Some((end, _)) => {
            format!("the port is disabled. Run `beowright fabric port {} {} enable`", end.guid, end.port)
        }
        None if is_own => format!("the switch is off, or the cable is out. {RESEAT}"),
        None if layout.known.is_switch(ends[1].guid) => {
            format!("the cable was pulled or has failed. {RESEAT}")
        }
        None => format!("the host is off, its driver is not loaded, or the cable is out. {RESEAT}"),
    };
    let what = if is_own { "is down, and the monitor sees nothing else" } else { "is down" };
    let mut condition =
        links::condition(context, link, AlertKind::LinkDown, what)
            .seen(states().map(|(end, status)| format!("{}: {}", layout.known.label(end), status.summary())))
            .seen(is_own.then(|| {
                "this is the monitor's own cable, so the rest of the subnet is out of sight".to_owned()
            }))
            .fix(fix);
    condition.alert.acceptable = !is_own;
    condition
}

fn switch_down(
    context: &RuleContext,
    switch: Guid,
    borders: &[End],
    hosts: Vec<&str>,
    silent: &HashSet<End>,
) -> Condition {
    let known = &context.subnet.layout.known;
    let (what, fix) = match (borders.iter().any(|end| silent.contains(end)), borders.len()) {
        (true, _) => (
            "does not answer",
            "its management processor has probably hung. Try its console, or cycle its power",
        ),
        (false, 1) => (
            "is down, or the only cable to it is",
            "check its lights and its power, and then reseat that cable",
        ),
        (false, _) => (
            "is down",
            "it has probably lost power or is rebooting. Check its lights and both power supplies",
        ),
    };
    let cut_off =
        if hosts.is_empty() { String::new() } else { format!("; {} cut off", counted(hosts.len(), "host")) };
    let mut condition = of_switch(context, switch, &format!("{what}{cut_off}"))
        .seen((!hosts.is_empty()).then(|| format!("cut off: {}", nodeset::fold(&hosts))))
        .seen(capped(borders.iter().map(|&end| format!("lost: {}", known.cable_label(end)))))
        .on(hosts)
        .fix(fix);
    condition.alert.acceptable = true;
    condition
}

/// The machines that have lost an adapter together with this switch, and not with another one that is `reported`.
fn cut_off<'a>(layout: &'a Layout, switch: Guid, reported: &BTreeMap<Guid, Vec<End>>) -> Vec<&'a str> {
    let mut met: HashSet<_> = reported.keys().copied().filter(|&other| other != switch).collect();
    let (mut pending, mut hosts) = (vec![switch], Vec::new());
    while let Some(guid) = pending.pop() {
        if let Some(node) = layout.known.node(guid).filter(|_| !layout.is_present(guid) && met.insert(guid)) {
            hosts.extend(node.host_name());
            pending.extend(node.cabled().filter(|_| node.is_switch()).map(|(_, far)| far.guid));
        }
    }
    hosts.sort_by(|a, b| fabric::natural_order(a, b));
    hosts.dedup();
    hosts
}
