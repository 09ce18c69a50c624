use fabric::{PortState, managers::Role};

use super::{Verdicts, View, words};
use crate::Rule;

pub static RULE: Rule = Rule {
    id: "sm-missing",
    summary: "No subnet manager is master",
    effect: "Ports that come up stay in Init and carry nothing. Those that are active work until a cable or a switch \
             fails, since nobody reroutes.",
    detection: "Each port that announces a subnet manager is asked for its SMInfo, by directed route, and none is master. \
                `check` and the health check also see it on the nodes: a port stays in Init, or the last master's port \
                no longer announces one.",
    fix: "Start OpenSM on one node, or turn on the subnet manager of a switch.",
};

pub(super) fn check(view: &View, verdicts: &mut Verdicts) {
    let Some(managers) = &view.evidence.managers else { return verdicts.skip(&RULE, words::NOT_LIVE) };
    if view.has_master() {
        return;
    }
    let topology = view.topology;
    let last_lid = topology.origin.and_then(|origin| topology.status(origin)?.manager_lid);
    let last = topology
        .addressable_ports()
        .find(|(_, port)| port.lid.is_some() && port.lid == last_lid)
        .map(|(end, _)| end);
    if last_lid.is_some() && last.is_none() && !topology.gaps.is_empty() {
        return verdicts.skip(&RULE, "the master may be in the part of the fabric that does not answer");
    }
    let fix = match managers.first() {
        Some(manager) if manager.is(Role::Standby) || manager.is(Role::Discovering) => {
            format!(
                "wait a minute for {} to take over; if it does not, read its opensm.log",
                topology.unique_name(manager.end.guid)
            )
        }
        Some(manager) => {
            format!(
                "the one on {} has hung or was turned off; restart it",
                topology.unique_name(manager.end.guid)
            )
        }
        None => "start one on a node of the fabric, as with `systemctl enable --now opensm`".to_owned(),
    };
    let finding = RULE
        .error("no subnet manager is master")
        .seen(if managers.is_empty() { "no port announces a subnet manager" } else { "" })
        .seen(words::lines(managers.iter().map(|manager| manager.describe(topology))))
        .seen(last.map(|end| format!("the last master was at {}", view.label(end))).unwrap_or_default())
        .fix(fix);
    let waiting: Vec<_> = topology
        .cables()
        .filter(|cable| matches!(cable.state(), Some(PortState::Init | PortState::Armed)))
        .collect();
    let cause = verdicts.add(finding, []);
    if !waiting.is_empty() {
        verdicts.symptom(cause, format!("stuck in Init: {}", words::counted(waiting.len(), "link")));
    }
}
