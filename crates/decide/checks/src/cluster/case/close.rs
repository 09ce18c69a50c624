//! From the causes to the report.

use super::{Case, Cause, NODES};
use crate::{Finding, Report, Skipped};

const SILENCED: &str = "its finding is silenced";

impl Case<'_> {
    pub fn close(mut self) -> Report {
        let (mut findings, mut silenced) = (Vec::new(), Vec::new());
        for cause in std::mem::take(&mut self.causes) {
            match (cause.is_silenced, cause.is_sweeps) {
                (false, _) => findings.push(cause.finish()),
                (true, true) => silenced.push(cause.finding),
                (true, false) => cause
                    .finding
                    .nodes
                    .iter()
                    .for_each(|node| self.skip_id(&cause.finding.rule, node, SILENCED)),
            }
        }
        silenced.extend(self.others.extract_if(.., |finding| self.evidence.silences(finding)));
        findings.append(&mut self.others);
        findings.sort_by_key(|finding| finding.severity);
        let own = self.skips.into_iter().flat_map(|(rule, lines)| {
            lines.finish(&[]).into_iter().map(move |reason| Skipped { rule: rule.clone(), reason })
        });
        let silenced =
            silenced.into_iter().map(|finding| Skipped { rule: finding.rule, reason: SILENCED.to_owned() });
        Report {
            findings,
            skipped: own.chain(self.evidence.others.skipped.clone()).chain(silenced).collect(),
        }
    }
}

impl Cause {
    fn finish(self) -> Finding {
        let Self { mut finding, is_sweeps, evidence, symptoms, .. } = self;
        if !is_sweeps {
            let nodes = nodeset::fold(&finding.nodes);
            finding.message = format!("{nodes}: {}", finding.message);
            finding.fix = finding.fix.replace(NODES, &nodes);
            finding.evidence = evidence.finish(&finding.nodes).join("\n");
        }
        finding.sufferers.extend(symptoms.nodes.values().flatten().cloned());
        finding.sufferers.sort_unstable();
        finding.sufferers.dedup();
        finding.symptoms.extend(symptoms.finish(&[]));
        finding
    }
}
