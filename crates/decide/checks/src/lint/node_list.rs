use slurm::Flaw;

use super::{Notes, Subject, subject::node_lines};
use crate::Rule;

pub const RULE: Rule = Rule {
    id: "node-list",
    summary: "A list of nodes is malformed, or a name is defined twice",
    effect: "slurmctld does not start.",
    detection: "Each range is expanded. A node and a partition may be defined once, and `NodeAddr` and \
        `NodeHostname` need one item for each node of their line.",
    fix: "Correct the range, or remove the second definition.",
};

pub fn check(subject: &Subject, notes: &mut Notes) {
    for (flaw, place, error) in subject.flaws() {
        let fix = match flaw {
            Flaw::Duplicate => "keep one of the two",
            Flaw::Names => "correct the list",
            Flaw::Syntax | Flaw::Include => continue,
        };
        notes.on_line(place, RULE.error(error.message.as_str()).fix(fix));
    }
    for node in node_lines(subject.conf()) {
        let Ok(nodes) = nodeset::count(&node.settings.head().value) else { continue };
        for setting in ["NodeAddr", "NodeHostname"].iter().filter_map(|key| node.settings.find(key)) {
            if let Some(items) = nodeset::count(&setting.value).ok().filter(|&items| items > nodes) {
                let message = format!("{} has {items} items for {nodes} nodes", setting.key);
                notes.on(setting, RULE.error(message).fix("give one for each node"));
            }
        }
    }
}
