use std::collections::{BTreeMap, HashMap};

use fabric::{End, Failure, GapKind, Guid};

use super::{
    Verdicts, View, congestion, duplicate_guid, duplicate_lid, link_degraded, port_down, port_inactive,
    route_hole, route_loop, sm_missing, words,
};
use crate::Rule;

pub static RULE: Rule = Rule {
    id: "ib-device-silent",
    summary: "A device has a link but does not answer",
    effect: "The subnet manager drops it, with all that is reached only through it. Nothing is known of its health.",
    detection: "A management request through a port with a link gets no answer in any try. Silent ports that lead to a \
                switch make one finding; with `--against`, one for each switch.",
    fix: "A hung switch needs a reboot, and so may a hung host. If the subnet has an M_Key, give it with `--m-key-file`.",
};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Suspect {
    Known(Guid),
    Switch,
    Host(End),
    /// Whatever is behind the silent ports of this device.
    Behind(Guid),
}

pub fn check(view: &View, verdicts: &mut Verdicts) {
    let gaps = &view.topology.gaps;
    if !view.has_states() && gaps.is_empty() {
        return verdicts
            .skip(&RULE, "a dump shows that only if it was saved with its warnings, as with `2>&1`");
    }
    if let Some(&gap) = gaps.iter().find(|gap| gap.kind == GapKind::Unplaced) {
        let fix = "save the whole output of `ibnetdiscover > FILE 2>&1`, or run `beowright fabric check` on the fabric";
        verdicts.add(RULE.error(view.topology.describe_gap(gap)).fix(fix), []);
    }
    let silent = gaps.iter().filter(|gap| matches!(gap.kind, GapKind::Silent | GapKind::TooFar));
    let silent: Vec<_> = silent.map(|gap| gap.at).filter(|&end| verdicts.cause_at([end]).is_none()).collect();
    let mut alike: HashMap<u8, usize> = HashMap::new();
    silent.iter().for_each(|end| *alike.entry(end.port).or_default() += 1);

    let mut suspects: BTreeMap<Suspect, Vec<End>> = BTreeMap::new();
    for end in silent {
        let suspect = match (view.far_end(end), view.leads_to_a_host(end)) {
            (Some(far), _) => Suspect::Known(far.guid),
            (None, Some(true)) => Suspect::Host(end),
            (None, None) if alike[&end.port] == 1 => Suspect::Behind(end.guid),
            (None, _) => Suspect::Switch,
        };
        if verdicts.cause_at([end]).is_none() {
            suspects.entry(suspect).or_default().push(end);
        }
    }
    for gap in gaps.iter().filter(|gap| gap.kind == GapKind::Unread) {
        suspects.entry(Suspect::Known(gap.at.guid)).or_default();
    }
    // A device that answers only at times also leaves silent ports at its own side.
    let half_seen = suspects.iter().find_map(|(suspect, _)| match suspect {
        Suspect::Known(guid) if view.topology.is_switch(*guid) => Some(*guid),
        _ => None,
    });
    if let Some(guid) = half_seen {
        let others = suspects.remove(&Suspect::Switch).unwrap_or_default();
        suspects.entry(Suspect::Known(guid)).or_default().extend(others);
    }
    suspects.into_iter().for_each(|(suspect, ends)| report(view, verdicts, &suspect, &ends));
}

fn report(view: &View, verdicts: &mut Verdicts, suspect: &Suspect, ends: &[End]) {
    const SWITCH: &str = "its management processor has probably hung. Try its console, or cycle its power";
    const HOST: &str =
        "the host or its adapter's firmware has probably hung, or it is still booting. Look at its console";
    let node = if let Suspect::Known(guid) = suspect { view.node(*guid) } else { None };
    let is_seen = node.is_some_and(|node| view.topology.node(node.guid).is_some());
    let (message, is_switch) = match (node, ends) {
        (Some(node), _) if is_seen => (
            format!("{} answers only some requests, or not on all its cables", view.name(node.guid)),
            node.is_switch(),
        ),
        (Some(node), _) => (format!("{} does not answer", view.name(node.guid)), node.is_switch()),
        (None, &[end]) => {
            (format!("the device at {} does not answer", view.label(end)), *suspect == Suspect::Switch)
        }
        (None, _) => {
            let what = if *suspect == Suspect::Switch { "a switch" } else { "what is" };
            (
                format!(
                    "{what} at the end of {} cables does not answer; one is at {}",
                    ends.len(),
                    view.label(ends[0])
                ),
                true,
            )
        }
    };
    let finding = RULE
        .error(message)
        .on(node.and_then(|node| node.host_name()))
        .seen(words::lines(
            ends.iter()
                .map(|&end| format!("{}: has a link, and no answer comes through it", view.cable(end))),
        ))
        .fix(format!(
            "{}. If the subnet has an M_Key, give it with --m-key-file",
            if is_switch { SWITCH } else { HOST }
        ));
    let own_ports = node.into_iter().flat_map(|node| node.outer_ports()).map(|(end, _)| end);
    let cause = verdicts.add(finding, ends.iter().copied().chain(own_ports).flat_map(|end| view.ends(end)));
    let lost = node.map(|node| view.lost_with(node.guid)).unwrap_or_default();
    if !lost.is_empty() {
        verdicts.symptom(cause, format!("out of sight: {}", nodeset::fold(&lost)));
        verdicts.lost_hosts.extend(lost.iter().map(|host| host.to_lowercase()));
    }
}

/// Counters travel by LID, so most faults above keep some from being read.
pub fn check_counters(view: &View, verdicts: &mut Verdicts) {
    let Some(unread) =
        view.evidence.counters.as_ref().map(|seen| &seen.unread).filter(|unread| !unread.is_empty())
    else {
        return;
    };
    let ports = words::counted(unread.len(), "port");
    for rule in [&link_degraded::RULE, &congestion::RULE] {
        verdicts.leave_out(
            rule,
            format!(
                "the counters of {ports} could not be read, such as {}: {}",
                view.label(unread[0].0),
                unread[0].1
            ),
        );
    }
    let causes = [
        &duplicate_guid::RULE,
        &duplicate_lid::RULE,
        &port_down::RULE,
        &RULE,
        &sm_missing::RULE,
        &port_inactive::RULE,
        &route_loop::RULE,
        &route_hole::RULE,
    ];
    if let Some(cause) = verdicts.cause_among(view, &causes) {
        return verdicts.symptom(cause, format!("the counters of {ports} cannot be read"));
    }
    let mut devices: Vec<(End, Failure)> =
        unread.iter().copied().filter(|&(end, _)| verdicts.cause_at([end]).is_none()).collect();
    devices.dedup_by_key(|(end, _)| end.guid);
    let Some(&(first, _)) = devices.first() else { return };
    let finding = RULE
        .warning(format!("the counters of {} cannot be read, such as {}", words::counted(devices.len(), "device"), view.topology.unique_name(first.guid)))
        .on(devices.iter().filter_map(|(end, _)| view.node(end.guid)?.host_name()))
        .seen(words::lines(devices.iter().map(|(end, failure)| format!("{}: {failure}", view.topology.unique_name(end.guid)))))
        .fix("its performance agent has hung, no route leads to it, or this port is only a limited member of the default partition");
    verdicts.add(finding, []);
}
