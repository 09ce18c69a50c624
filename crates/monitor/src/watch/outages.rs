//! Links that are down. All those of a switch that has gone make one alert, with what is hidden behind it.

use std::collections::{BTreeMap, HashSet};

use checks::fabric::{RESEAT, capped, counted};
use fabric::{End, GapKind, Guid, Physical};

use super::{Scene, links};
use crate::{
    alerts::Condition,
    api::{AlertKind, LinkState},
    picture::Layout,
};

pub fn find(scene: &Scene, is_booting: impl Fn(Guid) -> bool) -> Vec<Condition> {
    let layout = &*scene.subnet.layout;
    let silent = layout.seen.gaps.iter().filter(|gap| gap.kind == GapKind::Silent);
    let silent: HashSet<_> = silent.map(|gap| gap.at).collect();
    let mut conditions = Vec::new();
    // By each switch that has gone: the ports that led to it.
    let mut borders = BTreeMap::<Guid, Vec<End>>::new();
    for (at, link) in layout.links.iter().enumerate().filter(|(_, link)| link.state != LinkState::Active) {
        let [a, b] = link.ends;
        let (near, far) = if layout.is_present(a.guid) { (a, b) } else { (b, a) };
        // From a dark port of our own, a dead switch looks like a pulled cable.
        let is_own = layout.seen.origin == Some(near) && link.state == LinkState::Down;
        let leads_to_lost_switch = layout.known.is_switch(far.guid) && !layout.is_present(far.guid);
        if leads_to_lost_switch && !is_own && (link.state == LinkState::Down || silent.contains(&near)) {
            borders.entry(far.guid).or_default().push(near);
        } else if link.state == LinkState::Down {
            conditions
                .push(link_down(scene, at, is_own).explained_if(is_booting(a.guid) || is_booting(b.guid)));
        }
    }
    conditions.extend(
        borders.iter().map(|(&switch, ends)| {
            switch_down(scene, switch, ends, cut_off(layout, switch, &borders), &silent)
        }),
    );
    conditions
}

fn link_down(scene: &Scene, link: usize, is_own: bool) -> Condition {
    let layout = &scene.subnet.layout;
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
        links::condition(scene, link, AlertKind::LinkDown, what)
            .seen(states().map(|(end, status)| format!("{}: {}", layout.known.label(end), status.summary())))
            .seen(is_own.then(|| {
                "this is the monitor's own cable, so the rest of the subnet is out of sight".to_owned()
            }))
            .fix(fix);
    condition.alert.acceptable = !is_own;
    condition
}

fn switch_down(
    scene: &Scene,
    switch: Guid,
    borders: &[End],
    hosts: Vec<&str>,
    silent: &HashSet<End>,
) -> Condition {
    let (layout, known) = (&scene.subnet.layout, &scene.subnet.layout.known);
    let name = known.unique_name(switch).into_owned();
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
    let summary = format!("the switch {name} {what}{cut_off}");
    let mut condition =
        Condition::new(&scene.subnet.source, AlertKind::SwitchDown, &switch.to_string(), name, summary)
            .seen((!hosts.is_empty()).then(|| format!("cut off: {}", nodeset::fold(&hosts))))
            .seen(capped(borders.iter().map(|&end| format!("lost: {}", known.cable_label(end)))))
            .on(hosts)
            .fix(fix);
    let cables = known.node(switch).into_iter().flat_map(|node| node.cabled());
    condition.alert.ports =
        cables.flat_map(|(near, far)| [near, far]).map(|end| layout.port_ref(end)).collect();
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
