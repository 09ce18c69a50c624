//! What `check`, `lint`, `fabric check` and `bench` report.

use fabric::counters::Counter;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    /// Worth knowing, and no reason to exit with 1.
    Info,
}

/// One cause.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub rule: String,
    pub severity: Severity,
    /// Those at fault, not those that suffer.
    pub nodes: Vec<String>,
    pub message: String,
    /// What was seen, one observation a line.
    pub evidence: String,
    pub fix: String,
    /// What else went wrong because of this.
    pub symptoms: Vec<String>,
    /// The nodes that have those symptoms.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sufferers: Vec<String>,
    #[serde(flatten)]
    pub place: Option<Place>,
    /// For code that treats some findings of a rule apart.
    #[serde(skip)]
    pub variant: Option<Variant>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Variant {
    /// The PCI bus does not answer, as on a node under heavy load for a while.
    SilentBus,
    /// Only its counters show that the port once had a link.
    EarlierLink,
    /// That counter rises.
    Rising(Counter),
}

/// Where in a configuration file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    pub line: usize,
}

impl Finding {
    pub fn new(rule: &str, severity: Severity, message: impl Into<String>) -> Self {
        Self {
            rule: rule.to_owned(),
            severity,
            nodes: Vec::new(),
            message: message.into(),
            evidence: String::new(),
            fix: String::new(),
            symptoms: Vec::new(),
            sufferers: Vec::new(),
            place: None,
            variant: None,
        }
    }

    pub fn on(mut self, nodes: impl IntoIterator<Item = impl ToString>) -> Self {
        self.nodes.extend(nodes.into_iter().map(|node| node.to_string()));
        self
    }

    /// Adds a line of evidence.
    pub fn seen(mut self, line: impl AsRef<str>) -> Self {
        let line = line.as_ref().trim_end();
        if !self.evidence.is_empty() && !line.is_empty() {
            self.evidence.push('\n');
        }
        self.evidence.push_str(line);
        self
    }

    /// Those at fault, and those that suffer.
    pub fn touched(&self) -> impl Iterator<Item = &String> {
        self.nodes.iter().chain(&self.sufferers)
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: fix.into(), ..self }
    }

    pub fn variant(self, variant: Variant) -> Self {
        Self { variant: Some(variant), ..self }
    }

    pub fn at(self, file: impl Into<String>, line: usize) -> Self {
        Self { place: Some(Place { file: file.into(), line }), ..self }
    }
}

/// A rule that could not look. That is never a pass.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skipped {
    pub rule: String,
    pub reason: String,
    /// `None` where the rule was skipped as a whole, or its finding is silenced.
    #[serde(skip)]
    pub gap: Option<Gap>,
}

/// The nodes that a rule could not look at.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gap {
    pub nodes: Vec<String>,
    pub why: String,
}

impl Skipped {
    pub fn new(rule: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { rule: rule.into(), reason: reason.into(), gap: None }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// Causes first.
    pub findings: Vec<Finding>,
    pub skipped: Vec<Skipped>,
}

impl Report {
    pub fn is_fine(&self) -> bool {
        self.findings.iter().all(|finding| finding.severity == Severity::Info)
    }

    pub fn extend(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.skipped.extend(other.skipped);
    }
}
