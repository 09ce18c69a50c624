use super::{
    NodePort,
    blame::{Culprit, Suspect},
};
use crate::{Finding, Rule};

pub const RULE: Rule = Rule {
    id: "link-asymmetric",
    summary: "A link is fast one way and slow the other",
    effect: "Pings and logins work, and a test in one direction may look perfect, while MPI jobs and file \
        transfers crawl. The cause is an adapter, its driver, an offload setting, traffic shaping or a \
        cable.",
    detection: "Each direction of a pair is measured alone. One that stays under half of the link's speed \
        is slow, and the sender or receiver that is slow with all its partners is blamed.",
    fix: "On that node, look at `ethtool -S` for errors, at `ethtool -k` for offloads and at `tc qdisc` \
        for shaping. Then swap the cable, the switch's port and the driver in turn.",
};

pub(super) fn check(suspects: &[Suspect], ports: &[NodePort]) -> Vec<Finding> {
    let finding = |suspect: &Suspect| {
        let message = match suspect.culprit {
            Culprit::Sender(node) => format!("{node} sends slowly, though it receives at full speed"),
            Culprit::Receiver(node) => format!("{node} receives slowly, though it sends at full speed"),
            Culprit::Pair(from, to) => {
                format!(
                    "{from} to {to} is slow and the way back is not; no other pair shows which end is at fault"
                )
            }
            Culprit::Node(_) | Culprit::Everyone => return None,
        };
        Some(RULE.error(message).on(suspect.nodes()).seen(suspect.evidence()).fix(fix(suspect, ports)))
    };
    suspects.iter().filter(|suspect| suspect.is_one_way()).filter_map(finding).collect()
}

pub(super) fn fix(suspect: &Suspect, ports: &[NodePort]) -> String {
    let nodes = suspect.nodes();
    let port = ports.iter().find(|port| nodes.first() == Some(&port.node.as_str()));
    let interface = port.map_or("INTERFACE", |port| &port.interface);
    format!(
        "on {}, look at `ethtool -S {interface}` and `tc qdisc show dev {interface}`; \
         then swap the cable, the switch's port or the driver",
        nodes.join(" and ")
    )
}
