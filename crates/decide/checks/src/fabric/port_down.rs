use std::collections::BTreeMap;

use fabric::{End, Guid, Physical, PortState};

use super::{Verdicts, View, words};
use crate::{Finding, Rule, Variant};

pub static RULE: Rule = Rule {
    id: "ib-port-down",
    summary: "A port that should have a link has none",
    effect: "A host is off the fabric, or the others share fewer cables.",
    detection: "A port without a link looks like one without a cable. So it counts if it is our own, is disabled, keeps \
                training, has a cable in the snapshot given with `--against`, or has counters that show an earlier link. \
                `check` and the health check also read each node's declared ports, of InfiniBand or RoCE, on the node itself.",
    fix: "Check the power of what is at the other end, then reseat or replace the cable. `beowright fabric port` enables \
          a port.",
};

/// Nothing else can be seen then.
pub(super) fn own_port(view: &View) -> Option<Finding> {
    own_port_without_link(view).or_else(|| dump_without_cables(view))
}

/// That is how a dump shows that the port from which it was taken had no link.
fn dump_without_cables(view: &View) -> Option<Finding> {
    let topology = view.topology;
    let is_live = topology.origin.is_some() && view.has_states();
    if is_live || topology.cables().next().is_some() || !topology.gaps.is_empty() {
        return None;
    }
    let node = topology.nodes().first()?;
    let finding = RULE.error(format!("no fabric was seen: {} has no link", view.name(node.guid)));
    let fix = "the dump was taken from a port without a link. `ibstat` on that machine shows its ports; name an active \
               one with -C and -P, or check the cable and the switch's power";
    Some(finding.on(node.host_name()).seen("the dump has no cable").fix(fix))
}

fn own_port_without_link(view: &View) -> Option<Finding> {
    let end = view.topology.origin.filter(|end| end.port > 0)?;
    let status = view.topology.status(end).filter(|status| !status.has_link())?;
    let fix = match status.physical {
        Physical::Disabled => format!("run `beowright fabric port {} {} enable`", end.guid, end.port),
        _ => format!("check that the other end has power and is enabled. {}", words::RESEAT),
    };
    let finding = RULE.error(format!("this machine's own port has no link: {}", view.cable(end)));
    Some(finding.on(view.hosts(end)).seen(status.summary()).fix(fix))
}

pub(super) fn check(view: &View, verdicts: &mut Verdicts) {
    if view.has_states() {
        disabled(view, verdicts);
        unsettled(view, verdicts);
    } else if view.baseline.is_none() {
        verdicts.skip(&RULE, words::NOT_LIVE);
    }
    lost(view, verdicts);
}

fn physical(view: &View, end: End) -> Option<Physical> {
    Some(view.topology.status(end)?.physical)
}

/// With the ports that may be at the other end.
fn explained(view: &View, end: End) -> Vec<End> {
    let shortfalls = view.shortfalls.iter().filter(|shortfall| shortfall.ends().any(|other| other == end));
    view.ends(end)
        .chain(shortfalls.filter(|_| view.far_end(end).is_none()).flat_map(|shortfall| shortfall.ends()))
        .collect()
}

fn report(view: &View, verdicts: &mut Verdicts, finding: Finding, ends: &[End]) {
    let far_devices = ends.iter().filter_map(|&end| view.far_end(end)).map(|far| far.guid);
    let mut far_devices: Vec<_> = far_devices.collect();
    far_devices.dedup();
    let lost: Vec<_> = far_devices.into_iter().flat_map(|device| view.lost_with(device)).collect();
    let finding = finding.on(ends.iter().flat_map(|&end| view.hosts(end)));
    let cause = verdicts.add(finding, ends.iter().flat_map(|&end| explained(view, end)));
    if !lost.is_empty() {
        verdicts.strand(cause, "cut off", &lost);
        verdicts.lost_hosts.extend(lost.iter().map(|host| host.to_lowercase()));
    }
}

fn disabled(view: &View, verdicts: &mut Verdicts) {
    let ends: Vec<_> =
        view.loose_ports().filter(|&end| physical(view, end) == Some(Physical::Disabled)).collect();
    for ends in ends.chunk_by(|a, b| a.guid == b.guid) {
        let first = ends[0];
        let message = match ends.len() {
            1 => format!("a port is disabled: {}", view.cable(first)),
            count => format!("{count} ports of {} are disabled", view.topology.unique_name(first.guid)),
        };
        let finding = RULE
            .warning(message)
            .seen(words::lines(ends.iter().map(|&end| format!("{}: Disabled", view.cable(end)))));
        let fix = format!(
            "someone turned it off, or the subnet manager did because it kept failing. If it should be up, run `beowright fabric port {} {} enable`",
            first.guid, first.port
        );
        report(view, verdicts, finding.fix(fix), ends);
    }
}

fn unsettled(view: &View, verdicts: &mut Verdicts) {
    let training = view
        .loose_ports()
        .filter(|&end| matches!(physical(view, end), Some(Physical::Training | Physical::Recovering)));
    let falling = view
        .topology
        .cables()
        .filter(|cable| cable.state() == Some(PortState::Down))
        .map(|cable| cable.ends[0]);
    for end in training.chain(falling) {
        if verdicts.cause_at([end]).is_none() {
            let states = view.ends(end).filter_map(|end| {
                Some(format!("{}: {}", view.label(end), view.topology.status(end)?.summary()))
            });
            let finding = RULE
                .error(format!("a link does not stay up: {}", view.cable(end)))
                .seen(words::lines(states));
            report(
                view,
                verdicts,
                finding.fix(format!("the signal is too poor to train on. {}", words::RESEAT)),
                &[end],
            );
        }
    }
}

/// Cables of the baseline. One whose far end is plugged in elsewhere was moved, which is no fault.
fn lost(view: &View, verdicts: &mut Verdicts) {
    let Some(baseline) = view.baseline else { return };
    let is_dark = |end| {
        view.topology.peer(end).is_none() && view.topology.status(end).is_none_or(|status| !status.has_link())
    };
    let mut of_switches: BTreeMap<Guid, Vec<End>> = BTreeMap::new();
    for cable in baseline.cables().filter(|cable| cable.ends.into_iter().all(is_dark)) {
        let Some(near) = cable.ends.into_iter().find(|&end| view.topology.port(end).is_some()) else {
            continue;
        };
        let far = cable.ends[usize::from(near == cable.ends[0])];
        if verdicts.cause_at(cable.ends).is_some() {
            continue;
        }
        if baseline.is_switch(far.guid) && view.topology.node(far.guid).is_none() {
            of_switches.entry(far.guid).or_default().push(near);
            continue;
        }
        let fix = match baseline.is_switch(far.guid) {
            true => format!("the cable was pulled or has failed. {}", words::RESEAT),
            false => {
                format!("the host is off, its driver is not loaded, or the cable is out. {}", words::RESEAT)
            }
        };
        let finding =
            RULE.error(format!("a link is down: {}", view.cable(near))).seen("the snapshot has this cable");
        report(view, verdicts, finding.fix(fix), &[near]);
    }
    for (switch, ends) in of_switches {
        let finding = RULE
            .error(format!(
                "the switch {} is gone, with {}",
                baseline.unique_name(switch),
                words::counted(ends.len(), "cable")
            ))
            .seen(words::lines(ends.iter().map(|&end| format!("{}: down", view.cable(end)))))
            .fix("it has probably lost power or is rebooting. Check its lights and both power supplies");
        report(view, verdicts, finding, &ends);
    }
}

/// Ports whose counters show a link that has gone, and that nothing explains. A baseline knows better.
fn once_up(view: &View, verdicts: &Verdicts) -> Vec<End> {
    let is_open =
        |&end: &End| physical(view, end) == Some(Physical::Polling) && verdicts.cause_at([end]).is_none();
    let is_doubtful = |end| view.baseline.is_none() || view.doubtful.contains(&end);
    view.loose_ports().filter(|&end| is_doubtful(end) && view.was_up(end)).filter(is_open).collect()
}

fn once_up_finding(view: &View, ends: &[End], message: String, cause: &str) -> Finding {
    let lines = ends
        .iter()
        .map(|&end| format!("{}: Polling, and its counters show an earlier link", view.label(end)));
    let End { guid, port } = ends[0];
    let fix = format!(
        "{cause}. If that is on purpose, forget it as with `beowright fabric counters --reset {guid} {port}`"
    );
    RULE.warning(message).variant(Variant::EarlierLink).seen(words::lines(lines)).fix(fix)
}

/// Those to other switches make one finding, as they do when a switch loses power.
pub(super) fn check_switch_links(view: &View, verdicts: &mut Verdicts) {
    let mut ends = once_up(view, verdicts);
    ends.retain(|&end| view.leads_to_a_host(end) != Some(true));
    let (message, cause) = match ends[..] {
        [] => return,
        [end] => (
            format!("{} had a link and has lost it", view.cable(end)),
            "the other end is off, or the cable is out",
        ),
        [a, b] => (
            format!("{} and {} had a link and have lost it", view.label(a), view.label(b)),
            "the cable between them is out or has failed, or a switch that both led to is off",
        ),
        [first, ..] => (
            format!("{} ports have lost their links, such as {}", ends.len(), view.label(first)),
            "the switch that they lead to has probably lost power. Follow one of the cables",
        ),
    };
    verdicts.add(once_up_finding(view, &ends, message, cause), ends.iter().copied());
}

pub(super) fn check_host_links(view: &View, verdicts: &mut Verdicts) {
    const CAUSE: &str = "the host is off, its driver is not loaded, or the cable is out";
    let ends = once_up(view, verdicts);
    for ends in ends.chunk_by(|a, b| a.guid == b.guid) {
        let message = match ends {
            &[end] => format!("{} had a link to a host and has lost it", view.label(end)),
            _ => format!(
                "{} ports of {} had links to hosts and have lost them",
                ends.len(),
                view.topology.unique_name(ends[0].guid)
            ),
        };
        verdicts.add(once_up_finding(view, ends, message, CAUSE), ends.iter().copied());
    }
}
