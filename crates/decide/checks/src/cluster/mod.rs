//! The rules of `check`, which judge a live cluster.

mod case;
mod evidence;
mod gpus;
pub mod health;
mod job;
mod majority;
mod odd;
mod own;
mod ports;
mod rules;
mod words;

pub use evidence::{
    Absence, AbsenceKind, AccountingEvidence, Clock, Evidence, JobEvidence, MpiOutcome, MpiTrial, MpiWay,
    Neighbour, Record,
};
pub use rules::{UNIT_FAILED, slurm_too_far};

pub use own::{OwnEvidence, declared_traits};

use self::{
    case::Case,
    rules::{RULES, Reach},
};
use crate::{Report, Rule, Skipped};

/// Less those that it shares with `fabric check` and `bench`, which are listed there.
pub(crate) fn rules() -> Vec<&'static Rule> {
    let families = [crate::fabric::family(), crate::bench::family()];
    let is_own =
        |rule: &&Rule| families.iter().flat_map(|family| &family.rules).all(|other| other.id != rule.id);
    RULES.iter().map(|entry| entry.rule).filter(is_own).chain(job::RULES).collect()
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
    if evidence.trials.is_none() {
        let deep = RULES.iter().filter(|entry| entry.reach == Reach::Deep).map(|entry| entry.rule.id);
        let skip = |rule: &str| Skipped::new(rule, "only --deep starts jobs and measures links");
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
