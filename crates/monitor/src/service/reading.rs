//! What a request may read. Every route gets its data here, so a guest sees no more than Slurm would show any user.

use std::sync::Arc;

use super::Service;
use crate::{
    Picture, Privacy, Time,
    api::{Alert, AlertKind, Event, EventKind, EventQuery, Silence, Trend},
    feed::{Gpus, Health, Slurm},
    lock, now,
    picture::{GPUS, HEALTH, JOB_REPORT, SLURM},
    store::Write,
};

/// Its name among the store's memories.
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
            self.store().commit(vec![Write::memory(PRIVACY.to_owned(), &privacy)]);
        }
    }

    fn whole_picture(&self) -> Arc<Picture> {
        self.0.picture.borrow().clone()
    }

    /// The newest. It never waits for a sweep.
    pub fn picture(&self) -> Arc<Picture> {
        let whole = self.whole_picture();
        match self.role() {
            Role::Admin => whole,
            Role::Guest => Arc::new(self.for_guests(&whole)),
        }
    }

    fn for_guests(&self, whole: &Picture) -> Picture {
        let (privacy, mut picture) = (self.privacy(), whole.clone());
        if privacy.jobs || privacy.nodes {
            (picture.slurm, picture.paths) = Default::default();
            picture.health = picture.health.map(|health| Arc::new(without_texts(&health)));
            let bare = |silence: &Silence| Silence { comment: String::new(), ..silence.clone() };
            picture.silences = Arc::new(picture.silences.iter().map(bare).collect());
        }
        if privacy.nodes {
            (picture.health, picture.gpus, picture.silences) = Default::default();
        }
        picture.job_report = picture.job_report.filter(|report| report.is_public && !privacy.history);
        for source in picture.sources.iter_mut().filter(|source| may_quote_secrets(&source.name, privacy)) {
            source.error = source.error.take().map(|_| WITHHELD.into());
        }
        picture.alerts = Arc::new(self.readable(whole.alerts.to_vec()));
        picture
    }

    /// Slurm's nodes, also where its queue is private. Only the nodes may be read from it.
    pub(crate) fn slurm_for_its_nodes(&self) -> Option<Arc<Slurm>> {
        let picture = self.whole_picture();
        picture.slurm.clone().filter(|_| picture.is_fresh(SLURM, now()) && !self.privacy().nodes)
    }

    /// The picture with Slurm's nodes, also where its queue is private. That is empty then, and must not be counted.
    pub(crate) fn picture_of_nodes(&self) -> Arc<Picture> {
        let (whole, privacy) = (self.whole_picture(), self.privacy());
        if !privacy.jobs || privacy.nodes {
            return self.picture();
        }
        let without_jobs =
            |slurm: &Arc<Slurm>| Arc::new(Slurm { nodes: slurm.nodes.clone(), jobs: Vec::new(), privacy });
        Arc::new(Picture { slurm: whole.slurm.as_ref().map(without_jobs), ..self.for_guests(&whole) })
    }

    /// For every reader, since what a GPU measures is nothing that Slurm hides.
    pub(crate) fn gpus_for_their_figures(&self) -> Option<Arc<Gpus>> {
        let picture = self.whole_picture();
        picture.gpus.clone().filter(|_| picture.is_fresh(GPUS, now()))
    }

    /// Then alerts may fire that this reader does not get.
    pub(crate) fn withholds_nodes(&self) -> bool {
        self.privacy().nodes
    }

    /// Whether there is a report that this reader may not see.
    pub(crate) fn withholds_report(&self) -> bool {
        self.whole_picture().job_report.is_some() && self.picture().job_report.is_none()
    }

    fn readable(&self, mut alerts: Vec<Alert>) -> Vec<Alert> {
        if self.role() == Role::Admin {
            return alerts;
        }
        // An alert may be from an earlier run, and Slurm's settings may have changed since.
        let has_answered = self.whole_picture().slurm.is_some();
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
        let mut alerts = self.aside(move |service| service.store().resolved_alerts(limit)).await??;
        let privacy = self.privacy();
        alerts.retain(|alert| !(privacy.events && is_a_node_event(alert.kind)));
        Ok(self.readable(alerts))
    }

    /// Newest first.
    pub async fn events(&self, query: EventQuery) -> Result<Vec<Event>, String> {
        let mut events = self.aside(move |service| service.store().events(&query)).await??;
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
        let mut trends = self.aside(move |service| service.store().trends(since, now(), interval)).await??;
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
