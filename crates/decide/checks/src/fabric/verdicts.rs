use std::collections::{HashMap, HashSet};

use fabric::End;

use super::{Examination, SlowLink, View, words};
use crate::{Finding, Report, Rule, Severity};

/// The findings so far, and what each of them explains.
#[derive(Default)]
pub struct Verdicts {
    report: Report,
    claims: HashMap<End, Cause>,
    /// By finding.
    explained: Vec<Vec<End>>,
    blind_rules: HashSet<&'static str>,
    pub slow_links: Vec<SlowLink>,
    /// Hosts whose absence has been reported, in lower case.
    pub lost_hosts: HashSet<String>,
}

/// A finding, by its position.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Cause(usize);

impl Verdicts {
    pub fn add(&mut self, finding: Finding, explained: impl IntoIterator<Item = End>) -> Cause {
        let cause = Cause(self.report.findings.len());
        self.report.findings.push(finding);
        let explained: Vec<_> = explained.into_iter().collect();
        for &end in &explained {
            self.claims.entry(end).or_insert(cause);
        }
        self.explained.push(explained);
        cause
    }

    /// For a rule that could not look.
    pub fn skip(&mut self, rule: &Rule, reason: impl Into<String>) {
        self.blind_rules.insert(rule.id);
        self.leave_out(rule, reason);
    }

    /// For a rule that does not apply, or that has missed only some ports.
    pub fn leave_out(&mut self, rule: &Rule, reason: impl Into<String>) {
        self.report.skipped.push(rule.skipped(reason));
    }

    pub fn cause_at(&self, ends: impl IntoIterator<Item = End>) -> Option<Cause> {
        ends.into_iter().find_map(|end| self.claims.get(&end).copied())
    }

    pub fn has_any_of(&self, rules: &[&Rule]) -> bool {
        self.report.findings.iter().any(|finding| is_of(rules, finding))
    }

    /// The first finding of any of these rules. A silenced one would take faults all over the fabric with it.
    pub fn cause_among(&self, view: &View, rules: &[&Rule]) -> Option<Cause> {
        let mut findings = self.report.findings.iter();
        findings.position(|finding| is_of(rules, finding) && !view.silences(finding)).map(Cause)
    }

    pub fn symptom(&mut self, cause: Cause, text: impl Into<String>) {
        self.report.findings[cause.0].symptoms.push(text.into());
    }

    /// A symptom that is a list of hosts.
    pub fn strand(&mut self, cause: Cause, what: &str, hosts: &[&str]) {
        self.symptom(cause, format!("{what}: {}", nodeset::fold(hosts)));
        self.report.findings[cause.0].sufferers.extend(hosts.iter().map(|&host| host.to_owned()));
    }

    pub fn conclude(mut self) -> Examination {
        for finding in &mut self.report.findings {
            finding.symptoms = words::capped(std::mem::take(&mut finding.symptoms));
            finding.nodes.sort_by(|a, b| fabric::natural_order(a, b));
            finding.nodes.dedup();
        }
        let mut findings: Vec<_> = self.report.findings.into_iter().zip(self.explained).collect();
        findings.sort_by_key(|(finding, _)| finding.severity == Severity::Info);
        let (findings, ports) = findings.into_iter().unzip();
        Examination {
            report: Report { findings, ..self.report },
            ports,
            slow_links: self.slow_links,
            blind_rules: self.blind_rules,
        }
    }
}

fn is_of(rules: &[&Rule], finding: &Finding) -> bool {
    rules.iter().any(|rule| rule.id == finding.rule)
}
