//! What a request may read. Every route gets its data here, so a guest sees no more than Slurm would show any user.

use std::sync::Arc;

use super::Service;
use crate::{
    ClusterStatus, Privacy, Time,
    api::{Alert, AlertKind, Event, EventKind, EventQuery, Silence, Trend},
    feed::{Gpus, Health, Slurm},
    lock, now,
    status::{GPUS, HEALTH, JOB_REPORT, SLURM},
    store::Write,
};

/// Its name among the store's saved states.
pub(super) const PRIVACY: &str = "slurm/privacy";
const WITHHELD: &str = "sign in to read more";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Has shown the token or the password.
    Admin,
    Guest,
}

/// How much of a record is shown.
#[derive(PartialEq)]
enum Shown {
    Whole,
    /// Its text comes from a node or from Slurm's output, and may name any job or user.
    WithoutText,
    Not,
}

impl Service {
    /// The same service, as this role reads it.
    pub(crate) fn for_role(&self, role: Role) -> Self {
        Self(self.0.clone(), role)
    }

    pub(crate) fn role(&self) -> Role {
        self.1
    }

    /// What Slurm is known to keep from this reader. `None` until Slurm has said so.
    pub(crate) fn known_privacy(&self) -> Option<Privacy> {
        match self.role() {
            Role::Admin => Some(Privacy::default()),
            Role::Guest => *lock(&self.0.privacy),
        }
    }

    fn privacy(&self) -> Privacy {
        self.known_privacy().unwrap_or(Privacy::ALL)
    }

    /// Must come before the data that it applies to is shown. It is stored, as the alerts and events are.
    pub(super) fn set_privacy(&self, privacy: Privacy) {
        if lock(&self.0.privacy).replace(privacy) != Some(privacy) {
            self.store().commit(vec![Write::state(PRIVACY.to_owned(), &privacy)]);
        }
    }

    fn whole_status(&self) -> Arc<ClusterStatus> {
        self.0.status.borrow().clone()
    }

    /// The newest. It never waits for a sweep.
    pub fn status(&self) -> Arc<ClusterStatus> {
        let whole = self.whole_status();
        match self.role() {
            Role::Admin => whole,
            Role::Guest => Arc::new(self.for_guests(&whole)),
        }
    }

    fn for_guests(&self, whole: &ClusterStatus) -> ClusterStatus {
        let (privacy, mut status) = (self.privacy(), whole.clone());
        if privacy.jobs || privacy.nodes {
            (status.slurm, status.paths) = Default::default();
            status.health = status.health.map(|health| Arc::new(without_texts(&health)));
            let bare = |silence: &Silence| Silence { comment: String::new(), ..silence.clone() };
            status.silences = Arc::new(status.silences.iter().map(bare).collect());
        }
        if privacy.nodes {
            (status.health, status.gpus, status.silences) = Default::default();
        }
        status.job_report = status.job_report.filter(|report| report.is_public && !privacy.history);
        for source in status.sources.iter_mut().filter(|source| may_quote_secrets(&source.name, privacy)) {
            source.error = source.error.take().map(|_| WITHHELD.into());
        }
        status.alerts = Arc::new(self.readable(whole.alerts.to_vec()));
        status
    }

    /// Slurm's nodes, also where its queue is private. Only the nodes may be read from it.
    pub(crate) fn slurm_for_its_nodes(&self) -> Option<Arc<Slurm>> {
        let status = self.whole_status();
        status.slurm.clone().filter(|_| status.is_fresh(SLURM, now()) && !self.privacy().nodes)
    }

    /// The status with Slurm's nodes, also where its queue is private. That is empty then, and must not be counted.
    pub(crate) fn status_with_nodes(&self) -> Arc<ClusterStatus> {
        let (whole, privacy) = (self.whole_status(), self.privacy());
        if !privacy.jobs || privacy.nodes {
            return self.status();
        }
        let without_jobs =
            |slurm: &Arc<Slurm>| Arc::new(Slurm { nodes: slurm.nodes.clone(), jobs: Vec::new(), privacy });
        Arc::new(ClusterStatus { slurm: whole.slurm.as_ref().map(without_jobs), ..self.for_guests(&whole) })
    }

    /// For every reader, since what a GPU measures is nothing that Slurm hides.
    pub(crate) fn gpus_for_their_figures(&self) -> Option<Arc<Gpus>> {
        let status = self.whole_status();
        status.gpus.clone().filter(|_| status.is_fresh(GPUS, now()))
    }

    /// Then alerts may fire that this reader does not get.
    pub(crate) fn withholds_nodes(&self) -> bool {
        self.privacy().nodes
    }

    /// Whether there is a report that this reader may not see.
    pub(crate) fn withholds_report(&self) -> bool {
        self.whole_status().job_report.is_some() && self.status().job_report.is_none()
    }

    fn readable(&self, mut alerts: Vec<Alert>) -> Vec<Alert> {
        if self.role() == Role::Admin {
            return alerts;
        }
        // An alert may be from an earlier run, and Slurm's settings may have changed since.
        let has_answered = self.whole_status().slurm.is_some();
        let privacy = self.privacy();
        alerts.retain_mut(|alert| {
            if privacy.jobs || !has_answered {
                alert.jobs.clear();
            }
            let shown = shown(alert.kind, alert.subnet.is_some(), &alert.subject, privacy);
            if shown == Shown::WithoutText {
                (alert.summary, alert.details, alert.fix) = (bare(&alert.subject), Vec::new(), String::new());
            }
            shown != Shown::Not
        });
        alerts
    }

    /// The one that ended last comes first.
    pub(crate) async fn resolved_alerts(&self, limit: usize) -> Result<Vec<Alert>, String> {
        let mut alerts = self.run_blocking(move |service| service.store().resolved_alerts(limit)).await??;
        let privacy = self.privacy();
        alerts.retain(|alert| !(privacy.events && is_a_node_event(alert.kind)));
        Ok(self.readable(alerts))
    }

    /// Newest first.
    pub async fn events(&self, query: EventQuery) -> Result<Vec<Event>, String> {
        let mut events = self.run_blocking(move |service| service.store().events(&query)).await??;
        let privacy = self.privacy();
        events.retain_mut(|event| {
            let shown = match (event.kind, event.alert_kind) {
                (_, Some(kind)) if privacy.events && is_a_node_event(kind) => Shown::Not,
                (EventKind::Silenced | EventKind::Unsilenced, _) => of_free_text(privacy),
                (EventKind::Drained | EventKind::Failed, Some(_)) if privacy.nodes || privacy.events => {
                    Shown::Not
                }
                (_, Some(kind)) => shown(kind, event.subnet.is_some(), &event.subject, privacy),
                (_, None) => Shown::Whole,
            };
            if shown == Shown::WithoutText {
                event.message = bare(&event.subject);
            }
            shown != Shown::Not
        });
        Ok(events)
    }

    pub(crate) async fn trends(
        &self,
        since: Time,
        interval: impl Fn(&str) -> f64 + Send + 'static,
    ) -> Result<Vec<Trend>, String> {
        let mut trends =
            self.run_blocking(move |service| service.store().trends(since, now(), interval)).await??;
        let privacy = self.privacy();
        trends
            .retain(|trend| trend.name.starts_with("bytes_per_second:") || !(privacy.jobs || privacy.nodes));
        Ok(trends)
    }
}

fn shown(kind: AlertKind, is_of_a_fabric: bool, subject: &str, privacy: Privacy) -> Shown {
    match kind {
        _ if is_of_a_fabric => Shown::Whole,
        AlertKind::SourceFailing if may_quote_secrets(subject, privacy) => Shown::WithoutText,
        AlertKind::SourceFailing => Shown::Whole,
        AlertKind::Finding => of_free_text(privacy),
        _ if privacy.nodes => Shown::Not,
        _ => Shown::Whole,
    }
}

/// Such as `sacctmgr show events` lists.
fn is_a_node_event(kind: AlertKind) -> bool {
    matches!(kind, AlertKind::NodeDown | AlertKind::NodeDrained)
}

fn of_free_text(privacy: Privacy) -> Shown {
    match privacy {
        Privacy { nodes: true, .. } => Shown::Not,
        Privacy { jobs: true, .. } => Shown::WithoutText,
        _ => Shown::Whole,
    }
}

/// A source's error quotes the line that it could not read.
fn may_quote_secrets(source: &str, privacy: Privacy) -> bool {
    match source {
        SLURM | HEALTH | GPUS => privacy.jobs || privacy.nodes,
        JOB_REPORT => privacy.history,
        _ => false,
    }
}

fn bare(subject: &str) -> String {
    format!("{subject}: {WITHHELD}")
}

fn without_texts(health: &Health) -> Health {
    let findings = health.report.findings.iter();
    let findings = findings.map(|own| checks::Finding::new(&own.rule, own.severity, WITHHELD).on(&own.nodes));
    Health { report: checks::Report { findings: findings.collect(), skipped: Vec::new() }, ..health.clone() }
}
