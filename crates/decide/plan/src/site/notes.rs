//! What stops a run, and what the admin should know.

use std::collections::BTreeMap;

use nodeset::NodeName;
use protocol::{Facts, Problem, Warnings};

use super::Known;

/// Why nothing may be changed.
pub type Refusal = Problem;

#[derive(Default)]
pub struct Notes {
    pub refusals: Vec<Refusal>,
    pub warnings: Warnings,
}

impl Notes {
    pub fn refuse_each(&mut self, known: &Known, cause: impl Fn(&Facts) -> Option<String>, next: &str) {
        self.refusals.extend(refusals_of(known, cause, next));
    }

    pub fn refuse<'a>(&mut self, causes: impl IntoIterator<Item = (&'a NodeName, String)>, next: &str) {
        self.refusals.extend(told_once(causes).map(|cause| Refusal::new(cause, next)));
    }

    pub fn warn_each(&mut self, known: &Known, text: impl Fn(&Facts) -> Option<String>) {
        self.warn(known.iter().filter_map(|&(node, facts)| Some((node, text(facts)?))));
    }

    pub fn warn<'a>(&mut self, texts: impl IntoIterator<Item = (&'a NodeName, String)>) {
        self.warnings.extend(told_once(texts));
    }
}

pub fn refusals_of(known: &Known, cause: impl Fn(&Facts) -> Option<String>, next: &str) -> Vec<Refusal> {
    let causes = known.iter().filter_map(|&(node, facts)| Some((node, cause(facts)?)));
    told_once(causes).map(|cause| Refusal::new(cause, next)).collect()
}

/// Each text after the nodes that it holds for.
pub fn told_once<'a>(
    texts: impl IntoIterator<Item = (&'a NodeName, String)>,
) -> impl Iterator<Item = String> {
    grouped(texts).into_iter().map(|(nodes, text)| format!("{nodes}: {text}"))
}

/// Groups nodes by a text, so that one cause is told once.
pub fn grouped<'a>(findings: impl IntoIterator<Item = (&'a NodeName, String)>) -> Vec<(String, String)> {
    let mut groups: BTreeMap<String, Vec<&NodeName>> = BTreeMap::new();
    findings.into_iter().for_each(|(node, text)| groups.entry(text).or_default().push(node));
    groups.into_iter().map(|(text, nodes)| (nodeset::fold(nodes), text)).collect()
}
