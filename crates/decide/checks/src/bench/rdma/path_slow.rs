use super::{
    RdmaFlow, RdmaPort,
    node_slow::GPU_FIX,
    verdicts::{Blamed, Verdict},
};
use crate::{Finding, Rule};

pub const RULE: Rule = Rule {
    id: "rdma-path-slow",
    summary: "RDMA is slow between two nodes, and neither is to blame",
    effect: "Only jobs that span these nodes suffer, so the trouble seems to come and go. The cause lies \
        between switches: a degraded or failing cable, an overloaded uplink, or for RoCE a lack of flow control.",
    detection: "A pair stays under half of what link and slot allow, or over twice the expected latency, when \
        it is measured alone, and neither end is slow with all its partners.",
    fix: "`beowright fabric route A B` shows each cable on the way. For RoCE, look at the switches' drops and \
        pause frames.",
};

pub(super) fn check(verdict: &Verdict, ports: &[RdmaPort], flows: &[RdmaFlow]) -> Option<Finding> {
    let on_rail = || ports.iter().filter(|port| port.rail == verdict.rail);
    let is_roce = on_rail().any(|port| port.link.starts_with("RoCE"));
    let (message, nodes, fix) = match &verdict.blamed {
        Blamed::Node(_) => return None,
        Blamed::Pair(a, b) => {
            let has_another = |node: &String| {
                let mut its = flows.iter().filter(|flow| flow.rail == verdict.rail && flow.from == *node);
                its.any(|flow| flow.to != *a && flow.to != *b)
            };
            let doubt = if has_another(a) && has_another(b) {
                "both do well with other nodes"
            } else {
                "it takes a third node to tell the path from its ends"
            };
            let [from, to] = [a, b].map(|node| verdict.port_of(node, ports));
            let message = format!("the path between {from} and {to} {}; {doubt}", verdict.shortfall());
            (message, vec![a, b], format!("`beowright fabric route {a} {b}` shows each cable on the way"))
        }
        Blamed::Everyone => {
            let rail = on_rail().next().map(|port| format!(" on the rail of {}", port.name()));
            let rail =
                rail.filter(|_| ports.iter().any(|port| port.rail != verdict.rail)).unwrap_or_default();
            let fix =
                "run `beowright fabric check`; if it finds nothing, look for a setting that all nodes share";
            (format!("every pair{rail} {}", verdict.shortfall()), Vec::new(), fix.to_owned())
        }
    };
    let fix = match (verdict.is_only_from_gpus(), is_roce) {
        (true, _) => GPU_FIX.to_owned(),
        (false, true) => "look at the MTU, and at drops and pause frames on the switches".to_owned(),
        (false, false) => fix,
    };
    let finding = if verdict.thin.is_empty() { RULE.warning(message) } else { RULE.error(message) };
    Some(finding.on(nodes).seen(verdict.evidence()).fix(fix))
}
