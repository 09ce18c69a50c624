use std::collections::HashSet;

use slurm::Setting;

use super::{Notes, Subject, mark::brief};
use crate::Rule;

pub const RULE: Rule = Rule {
    id: "undefined-node",
    summary: "A line names a node that has no `NodeName` line",
    effect: "In a partition, it keeps slurmctld from starting. Elsewhere the name is passed over.",
    detection: "The nodes of each partition, node set and `DownNodes` line are compared with those \
        defined. Their case counts.",
    fix: "Correct the name, or define the node.",
};

pub fn check(subject: &Subject, notes: &mut Notes) {
    let conf = subject.conf();
    let defined: HashSet<_> = conf.nodes().iter().map(|node| node.name.as_str()).collect();
    let mut compare = |setting: &Setting, names: &[String], is_fatal: bool| {
        let is_unknown =
            |name: &&String| !defined.contains(name.as_str()) && !name.eq_ignore_ascii_case("ALL");
        let unknown: Vec<_> = names.iter().filter(is_unknown).collect();
        if !unknown.is_empty() {
            let message = format!("no NodeName line defines {}", brief(&nodeset::fold(unknown)));
            let finding = if is_fatal { RULE.error(message) } else { RULE.warning(message) };
            notes.on(setting, finding.fix("correct the name, or add a NodeName line"));
        }
    };
    for partition in conf.partitions() {
        if let Some(setting) = partition.settings.find("Nodes") {
            compare(setting, &partition.nodes, true);
        }
    }
    for line in conf.other_lines() {
        if let Some(setting) = line.find("Nodes").or(Some(line.head()).filter(|head| head.is("DownNodes"))) {
            compare(setting, &nodeset::expand(&setting.value).unwrap_or_default(), false);
        }
    }
}
