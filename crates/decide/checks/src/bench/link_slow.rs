use super::{
    NodePort,
    blame::{Culprit, Suspect},
    link_asymmetric, rate, some_of,
};
use crate::{Finding, Rule};

pub const RULE: Rule = Rule {
    id: "link-slow",
    summary: "A link gives under half of its speed both ways, or came up slower than the others",
    effect: "Every job that crosses it runs at its pace. The cause is a cable, a failed negotiation, a \
        wrong MTU, an overloaded uplink or other traffic.",
    detection: "Both directions stay under half of the link's speed when the pair is measured alone, or an \
        interface reports under half of the speed that most nodes have.",
    fix: "Look at `ethtool` for the speed and for errors, and compare the MTU on the nodes and the switch. \
        Then swap the cable and the switch's port.",
};

pub(super) fn check(suspects: &[Suspect], ports: &[NodePort]) -> Vec<Finding> {
    let finding = |suspect: &Suspect| {
        let (message, fix) = match suspect.culprit {
            Culprit::Node(node) => {
                (format!("{node} is slow both ways"), link_asymmetric::fix(suspect, ports))
            }
            Culprit::Pair(a, b) => (
                format!("the way between {a} and {b} is slow both ways"),
                link_asymmetric::fix(suspect, ports),
            ),
            _ => (
                "every pair gets under half of its link's speed".to_owned(),
                "look at the switch and the MTU; on a very fast link, try more --streams".to_owned(),
            ),
        };
        RULE.error(message).on(suspect.nodes()).seen(suspect.evidence()).fix(fix)
    };
    suspects
        .iter()
        .filter(|suspect| !suspect.is_one_way())
        .map(finding)
        .chain(negotiated_down(ports))
        .collect()
}

fn negotiated_down(ports: &[NodePort]) -> Option<Finding> {
    let mut speeds: Vec<_> = ports.iter().filter_map(|port| port.link_speed).collect();
    speeds.sort_by(f64::total_cmp);
    let usual = *speeds.get(speeds.len().checked_sub(1)? / 2)?;
    let slower: Vec<_> =
        ports.iter().filter(|port| port.link_speed.is_some_and(|speed| speed < usual / 2.0)).collect();
    let line = |port: &&NodePort| {
        format!("{} on {}: {}", port.interface, port.node, rate(port.link_speed.unwrap_or(0.0)))
    };
    let nodes = || slower.iter().map(|port| &port.node);
    (!slower.is_empty()).then(|| {
        RULE.warning(format!(
            "the link of {} is slower than the {} of most nodes",
            nodeset::fold(nodes()),
            rate(usual)
        ))
        .on(nodes())
        .seen(some_of(slower.iter().map(line)))
        .fix("unless the adapter is a slower one, swap the cable or the switch's port")
    })
}
