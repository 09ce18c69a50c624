//! Where the nodes' own view meets the findings of the fabric's sweep, so that a fault which both see is told once.

use super::{Case, Cause, Effect, Lines, Trouble};
use crate::Finding;

impl Case<'_> {
    /// Makes a finding of the sweep the cause of what the node has seen of itself, if `is_it` knows one.
    pub fn defer_to_sweep(
        &mut self,
        node: &str,
        own: &Finding,
        effects: &[Effect],
        is_it: impl Fn(&Finding) -> bool,
    ) -> bool {
        let taken = self.causes.iter().position(|cause| cause.is_sweeps && is_it(&cause.finding));
        let index = taken.or_else(|| {
            let finding = self.others.remove(self.others.iter().position(&is_it)?);
            let is_silenced = self.evidence.silences(&finding);
            let (evidence, symptoms) = (Lines::default(), Lines::default());
            self.causes.push(Cause { finding, is_silenced, is_sweeps: true, evidence, symptoms });
            Some(self.causes.len() - 1)
        });
        let Some(index) = index else { return false };
        let cause = &mut self.causes[index];
        cause.finding.severity = cause.finding.severity.min(own.severity);
        cause.symptoms.add(node, &own.message);
        self.effects.entry(node.to_owned()).or_default().push((index, effects.to_vec()));
        true
    }

    pub fn sweep_has_found(&self, rule: &str) -> bool {
        self.evidence.others.findings.iter().any(|finding| finding.rule == rule)
    }

    /// Files the sweep's findings of this rule under their nodes' own causes, where each of those nodes has one.
    pub fn fold_sweeps(&mut self, rule: &str, trouble: Trouble) {
        for finding in std::mem::take(&mut self.others) {
            let is_explained = finding.rule == rule
                && !finding.nodes.is_empty()
                && finding.nodes.iter().all(|node| self.is_explained(node, trouble));
            if is_explained {
                for node in &finding.nodes {
                    self.fold(node, trouble, &finding.message);
                }
            } else {
                self.others.push(finding);
            }
        }
    }
}
