use std::collections::{BTreeMap, BTreeSet};

use super::{Declared, Memory, RdmaPort};
use crate::{
    Finding, Rule, Severity,
    bench::{rate, some_of},
};

pub const RULE: Rule = Rule {
    id: "rdma-port-limited",
    summary: "A port's slot or link allows less than the network should give",
    effect: "The figures of such a port look healthy against what it allows, and jobs are slow all the same.",
    detection: "The PCIe slot carries less than the link, or the link came up slower than the cluster file's \
        `link` or than most ports of its rail. Half or less is a warning, and more is a note.",
    fix: "Move the card to a slot with enough lanes, or reseat it. For a link, reseat or swap the cable.",
};

const SLOT: (&str, &str) =
    ("has a PCIe slot that carries less than its link", "reseat the card, or use a wider slot");
const LINK: (&str, &str) = ("has a link that came up slower than it should", "reseat or swap the cable");

pub(super) fn check(ports: &[RdmaPort], declared: Declared) -> Vec<Finding> {
    let mut rails: BTreeMap<usize, Vec<f64>> = BTreeMap::new();
    ports.iter().for_each(|port| rails.entry(port.rail).or_default().extend(port.link_speed));
    rails.values_mut().for_each(|speeds| speeds.sort_by(f64::total_cmp));
    let mut groups: BTreeMap<_, (BTreeSet<&String>, Vec<String>)> = BTreeMap::new();
    for port in ports {
        let (Some(speed), Some(ceiling)) = (port.link_speed, port.ceiling(Memory::Host)) else { continue };
        let due = declared(port).unwrap_or(rails[&port.rail][rails[&port.rail].len() / 2]);
        let mut note = |kind, share: f64, line: String| {
            let severity = if share <= 0.5 { Severity::Warning } else { Severity::Info };
            let (nodes, lines) = groups.entry((severity, kind)).or_default();
            nodes.insert(&port.node);
            lines.push(format!("{} on {}: {line}", port.name(), port.node));
        };
        if speed < due {
            note(LINK, speed / due, format!("{} carries {}, against {}", port.link, rate(speed), rate(due)));
        }
        if let Some(pcie) = port.pcie.as_ref().filter(|_| port.pcie_speed.is_some_and(|slot| slot < speed)) {
            note(
                SLOT,
                ceiling / speed,
                format!("{pcie} allows {}, of the link's {}", rate(ceiling), rate(speed)),
            );
        }
    }
    let mut findings = Vec::new();
    for ((severity, (what, fix)), (nodes, lines)) in groups {
        let finding = Finding::new(RULE.id, severity, format!("{} {what}", nodeset::fold(&nodes)));
        findings.push(finding.on(nodes).seen(some_of(lines)).fix(fix));
    }
    findings
}
