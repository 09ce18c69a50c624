//! Turns the faults that sources report into alerts that fire once and resolve. It does no I/O and reads no clock.

pub mod cluster;
pub mod gpus;
mod log;
mod silence;
mod silencing;
#[cfg(test)]
mod tests;
mod unplugged;

pub use log::{AlertLog, Announcement, RETURN_SECONDS};
pub use silence::{Names, check_silence, upgrade_silence};
pub use unplugged::Unplugged;

use crate::api::{Alert, AlertKind, Finding, Severity};

/// Something that is wrong now.
#[derive(Debug, Clone)]
pub struct Condition {
    /// Its id and its times are not set.
    pub alert: Alert,
    /// How many readings in a row must find it before it fires, and miss it before it resolves.
    pub patience: u8,
    /// It is a symptom of another alert. It starts no alert, but keeps one firing that has started already.
    pub is_explained: bool,
    /// It is below its threshold again, but may return. Its alert keeps firing, with its text unchanged.
    pub is_lingering: bool,
    /// For a one-time event such as a change of cabling: how many seconds its alert fires.
    pub lasts: Option<f64>,
}

impl Condition {
    /// `identity` tells it from the source's other conditions of its kind.
    pub fn new(source: &str, kind: AlertKind, identity: &str, subject: String, summary: String) -> Self {
        use AlertKind::*;
        let is_error = matches!(
            kind,
            SwitchDown | LinkDown | LinkFlapping | LinkErrors | SmLost | NodeDown | GpuLost | GpuError
        );
        let alert = Alert {
            id: 0,
            key: format!("{source}/{}/{identity}", kind.name()).trim_end_matches('/').to_owned(),
            kind,
            severity: if is_error { Severity::Error } else { Severity::Warning },
            source: source.to_owned(),
            subnet: None,
            rule: None,
            subject,
            summary,
            details: Vec::new(),
            fix: String::new(),
            nodes: Vec::new(),
            ports: Vec::new(),
            jobs: Vec::new(),
            started: 0.0,
            resolved: None,
            silenced_by: None,
            acceptable: false,
        };
        Self { alert, patience: 1, is_explained: false, is_lingering: false, lasts: None }
    }

    /// For a finding that is identified by its nodes.
    pub fn of_finding(finding: &Finding) -> Self {
        let nodes = nodeset::fold(&finding.nodes);
        let subject = if nodes.is_empty() { &finding.rule } else { &nodes };
        Self::of_finding_at(finding, &nodes, subject.clone())
    }

    /// `place` tells it from the other findings of its rule.
    pub fn of_finding_at(finding: &Finding, place: &str, subject: String) -> Self {
        let identity = format!("{}/{place}", finding.rule);
        let mut condition =
            Self::new(&finding.source, AlertKind::Finding, &identity, subject, finding.message.clone())
                .seen(finding.evidence.lines().map(str::to_owned).chain(finding.symptoms.clone()))
                .fix(&finding.fix)
                .on(finding.nodes.clone());
        condition.alert.rule = Some(finding.rule.clone());
        condition.alert.severity = finding.severity;
        condition.alert.ports.clone_from(&finding.ports);
        condition
    }

    pub fn seen(mut self, details: impl IntoIterator<Item = String>) -> Self {
        self.alert.details.extend(details);
        self
    }

    pub fn fix(mut self, fix: impl Into<String>) -> Self {
        self.alert.fix = fix.into();
        self
    }

    pub fn on(mut self, nodes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.alert.nodes.extend(nodes.into_iter().map(Into::into));
        self
    }

    pub fn lingering(self) -> Self {
        Self { is_explained: true, is_lingering: true, ..self }
    }

    pub fn explained_if(self, is_explained: bool) -> Self {
        Self { is_explained: self.is_explained || is_explained, ..self }
    }
}

/// What a source reports after one reading: the faults that it sees, and what it could not observe.
pub struct Evaluation {
    pub source: String,
    pub conditions: Vec<Condition>,
    /// Whether the source could not look at what an alert is about. That alert neither changes nor resolves.
    pub is_unobserved: Box<dyn Fn(&Alert) -> bool + Send>,
    /// Cables that went down up to this many seconds before their switch are counted as part of the switch's failure.
    pub switch_lead_seconds: f64,
}

impl Evaluation {
    pub fn new(source: &str, conditions: Vec<Condition>) -> Self {
        Self {
            source: source.to_owned(),
            conditions,
            is_unobserved: Box::new(|_| false),
            switch_lead_seconds: 0.0,
        }
    }

    pub fn with_unobserved(self, is_unobserved: impl Fn(&Alert) -> bool + Send + 'static) -> Self {
        Self { is_unobserved: Box::new(is_unobserved), ..self }
    }
}
