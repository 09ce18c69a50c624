//! The rules of `check`, which judge a live cluster.

mod case;
mod evidence;
pub mod health;
mod job;
mod majority;
mod odd;
mod rules;
mod words;

use std::collections::HashSet;

pub use evidence::{
    Absence, AbsenceKind, Clock, Evidence, JobEvidence, MpiOutcome, MpiTrial, Neighbour, Record,
};

use self::{
    case::Case,
    rules::{RULES, Reach},
};
use crate::{Report, Rule, Skipped};

pub(crate) fn rules() -> Vec<&'static Rule> {
    RULES.iter().map(|entry| entry.rule).chain(job::RULES).collect()
}

pub fn judge(evidence: &Evidence) -> Report {
    let mut case = Case::new(evidence);
    for entry in RULES {
        if entry.reach == Reach::Deep && evidence.trials.is_none() {
            continue;
        }
        (entry.judge)(&mut case);
    }
    for record in evidence.nodes.iter().filter(|record| record.found.is_err()) {
        for entry in RULES.iter().filter(|entry| entry.rule.id != rules::UNREACHABLE) {
            case.skip(entry.rule, record.expected.name.as_str(), "it cannot be examined");
        }
    }
    let job = evidence.job.as_ref().map(|job| job::judge(&case, job));
    let mut report = case.close();
    report.extend(without_silenced(evidence));
    if evidence.trials.is_none() {
        let deep = RULES.iter().filter(|entry| entry.reach == Reach::Deep).map(|entry| entry.rule.id);
        let skip = |rule: &str| Skipped {
            rule: rule.to_owned(),
            reason: "only --deep starts jobs and measures links".to_owned(),
        };
        report.skipped.extend(deep.chain(["link-asymmetric"]).map(skip));
    }
    report.findings.sort_by_key(|finding| finding.severity);
    match job {
        Some(verdict) => verdict.with_causes(report),
        None => report,
    }
}

/// The health check's part: the rules that one node's evidence is enough for.
pub fn judge_locally(record: Record) -> Report {
    let evidence = Evidence { nodes: vec![record], ..Evidence::default() };
    let mut case = Case::new(&evidence);
    RULES.iter().filter(|entry| entry.reach == Reach::Local).for_each(|entry| (entry.judge)(&mut case));
    case.close()
}

/// The findings of the other families, less those that are silenced on all of their nodes.
fn without_silenced(evidence: &Evidence) -> Report {
    let mut report = evidence.others.clone();
    let is_silenced = |finding: &mut crate::Finding| {
        let named: HashSet<_> = finding.nodes.iter().map(String::as_str).collect();
        let all = || evidence.nodes.iter().map(|record| &record.expected);
        let is_ours = all().any(|node| named.contains(node.name.as_str()));
        all()
            .filter(|node| !is_ours || named.contains(node.name.as_str()))
            .all(|node| node.silenced.contains(&finding.rule))
    };
    let silenced: Vec<_> = report.findings.extract_if(.., is_silenced).collect();
    let skip = |finding: crate::Finding| Skipped {
        rule: finding.rule,
        reason: "its finding is silenced".to_owned(),
    };
    report.skipped.extend(silenced.into_iter().map(skip));
    report
}
