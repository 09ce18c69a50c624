//! Why one job waits or has failed.

mod failed;
mod pending;
mod preemption;
mod prolog;

use std::collections::HashSet;

use super::{JobEvidence, case::Case};
use crate::{Finding, Report, Rule, Severity};

pub const RULES: [&Rule; 2] = [&pending::RULE, &failed::RULE];

struct Job<'a> {
    evidence: &'a JobEvidence,
    /// As Slurm's commands take it.
    id: String,
    now: i64,
}

impl<'a> Job<'a> {
    /// Slurm has several words for nothing.
    fn get(&self, key: &str) -> Option<&'a str> {
        let value = self.evidence.fields.get(key)?.as_str();
        (!["", "(null)", "None", "Unknown", "N/A"].contains(&value)).then_some(value)
    }

    fn text(&self, key: &str) -> &'a str {
        self.get(key).unwrap_or("unknown")
    }

    /// Accounting adds who cancelled it.
    fn state(&self) -> &'a str {
        self.text("JobState").split(' ').next().unwrap_or_default()
    }

    fn record(&self) -> String {
        let keys = ["JobState", "Reason", "ExitCode", "NodeList", "WorkDir"];
        keys.iter().filter_map(|key| Some(format!("{key}={}", self.get(key)?))).collect::<Vec<_>>().join(" ")
    }

    /// The first of a figure or a range, such as `2-4`.
    fn number(&self, key: &str) -> Option<i64> {
        self.get(key)?.split('-').next()?.parse().ok()
    }

    fn nodes(&self, key: &str) -> Vec<String> {
        self.get(key).and_then(|range| nodeset::expand(range).ok()).unwrap_or_default()
    }
}

pub struct Verdict {
    finding: Option<Finding>,
    /// A fault on one of these may be the job's cause.
    suspects: HashSet<String>,
}

pub fn judge(case: &Case, evidence: &JobEvidence) -> Verdict {
    let now = case.view().map_or(case.evidence.taken, |(_, view)| view.now);
    let mut job = Job { evidence, id: String::new(), now };
    job.id = job.text("JobId").to_owned();
    let (finding, suspects) = match job.get("JobState") {
        // Slurm could not be asked, so the cluster's findings are all that there is to say.
        None => (None, case.evidence.nodes.iter().map(|record| record.expected.name.to_string()).collect()),
        Some(state) => {
            let (finding, suspects) = if state.contains("PENDING") || state.contains("HOLD") {
                let (waiting, suspects) = pending::judge(case, &job);
                (preemption::of_pending(&job, waiting), suspects)
            } else {
                preemption::judge(&job).map_or_else(|| failed::judge(case, &job), |found| (found, Vec::new()))
            };
            (Some(finding), suspects)
        }
    };
    Verdict { finding, suspects: suspects.into_iter().collect() }
}

impl Verdict {
    /// Of the cluster's findings it keeps those that bear on the job, and puts them first.
    pub fn with_causes(self, mut report: Report) -> Report {
        let bears_on_job = |finding: &Finding| {
            finding.severity != Severity::Info && finding.touched().any(|node| self.suspects.contains(node))
        };
        report.findings.retain(bears_on_job);
        if self.finding.is_some() {
            report.skipped.clear();
        }
        report.findings.extend(self.finding);
        report
    }
}
