//! From the causes to the report.

use super::{Case, Cause, Lines, MOST_LINES, NODES};
use crate::{Finding, Gap, Report, Skipped};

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
        let own = self.skips.into_iter().flat_map(|(rule, lines)| skipped(&rule, lines));
        let silenced = silenced.into_iter().map(|finding| Skipped::new(finding.rule, SILENCED));
        Report {
            findings,
            skipped: own.chain(self.evidence.others.skipped.clone()).chain(silenced).collect(),
        }
    }
}

fn skipped(rule: &str, lines: Lines) -> Vec<Skipped> {
    let gap =
        |why: &String| (why != SILENCED).then(|| Gap { nodes: lines.nodes[why].clone(), why: why.clone() });
    let mut gaps = lines.order.iter().take(MOST_LINES).map(gap).collect::<Vec<_>>().into_iter();
    let reasons = lines.finish(&[]).into_iter();
    reasons.map(|reason| Skipped { gap: gaps.next().flatten(), ..Skipped::new(rule, reason) }).collect()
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
