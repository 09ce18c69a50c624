//! The alert log: which alerts fire, and the events and announcements that each change produces.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Condition, Evaluation, silence::ActiveSilence};
use crate::{
    Time,
    api::{Alert, AlertKind, Event, EventKind, JobRef, Severity},
    store::{Entry, Recovered, Write},
};

const MOST_JOBS: usize = 200;
const MOST_CHANGES: usize = 24;
/// It takes this many cable alerts to fold them into their switch's. Fewer cables may have failed by themselves.
const LEAST_FOLDED: usize = 3;
/// Once a switch is back, its nodes need a while to register with Slurm.
pub const RETURN_SECONDS: f64 = 300.0;

/// An alert that has fired or resolved, for delivery.
#[derive(Debug, Clone)]
pub struct Announcement {
    pub alert: Alert,
    /// People were told of this alert before.
    pub is_update: bool,
}

/// What a change of the alert log leaves to do.
#[derive(Debug, Clone, Default)]
pub struct Effects {
    pub writes: Vec<Write>,
    pub announcements: Vec<Announcement>,
}

#[derive(Clone, Default)]
pub struct AlertLog {
    /// By key.
    pub(super) firing: BTreeMap<String, Entry>,
    pub(super) silences: Vec<ActiveSilence>,
    /// By source and key: how many readings in a row have called for firing it, or for resolving it.
    streaks: HashMap<String, HashMap<String, u8>>,
    /// By source and key: the jobs of a condition that has not fired yet. When it fires, the routes may already avoid
    /// its cable.
    pending_jobs: HashMap<String, HashMap<String, Vec<JobRef>>>,
    /// The alerts of switches that have just come back.
    returned: Vec<Alert>,
    /// Alerts and silences take the id of the event that starts them.
    pub last_event: u64,
    pub(super) effects: Effects,
}

impl AlertLog {
    pub fn new(recovered: &Recovered) -> Self {
        let firing: BTreeMap<_, _> =
            recovered.firing.iter().map(|entry| (entry.alert.key.clone(), entry.clone())).collect();
        let named = |key: &Option<String>| Some(&firing.get(key.as_ref()?)?.alert);
        let covers =
            recovered.silences.iter().map(|own| ActiveSilence::new(own.clone(), named(&own.matcher.key)));
        Self { silences: covers.collect(), firing, last_event: recovered.last_event, ..Self::default() }
    }

    /// Restores the alerts that ended shortly before a restart.
    pub fn recall(&mut self, ended: Vec<Alert>) {
        self.returned.extend(ended.into_iter().filter(|alert| alert.kind == AlertKind::SwitchDown));
    }

    pub fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.firing.values()
    }

    /// Those that fire, and those that have ended but still explain why nodes are down.
    pub fn causes(&self) -> Vec<Alert> {
        self.entries().map(|entry| &entry.alert).chain(&self.returned).cloned().collect()
    }

    /// Those that people were told of, even if they were silenced since.
    pub fn announced(&self) -> Vec<Alert> {
        self.entries().filter(|entry| entry.announced).map(|entry| entry.alert.clone()).collect()
    }

    /// The entry of this very alert, while it fires.
    pub fn entry_of(&self, alert: &Alert) -> Option<&Entry> {
        self.firing.get(&alert.key).filter(|entry| entry.alert.id == alert.id)
    }

    /// The alerts of a source that were accepted as normal. They fire until its next reading.
    pub fn accepted(&self, source: &str) -> Vec<Alert> {
        let accepted = self.entries().filter(|entry| entry.is_accepted && entry.alert.source == source);
        accepted.map(|entry| entry.alert.clone()).collect()
    }

    /// Jumps past ids that the store may have lost. The time in milliseconds is higher than any id that was counted up.
    pub fn skip_ids(&mut self, now: Time) {
        self.last_event = self.last_event.max((now * 1000.0) as u64);
    }

    pub fn apply(&mut self, evaluation: Evaluation, now: Time) {
        let Evaluation { source, conditions, is_unobserved, switch_lead_seconds } = evaluation;
        let (mut jobs_before, mut pending) =
            (self.pending_jobs.remove(&source).unwrap_or_default(), HashMap::new());
        let (earlier, mut streaks) = (self.streaks.remove(&source).unwrap_or_default(), HashMap::new());
        let mut has_lasted = |key: &str, patience: u8| {
            let streak = earlier.get(key).map_or(1, |streak| streak.saturating_add(1));
            streaks.extend((streak < patience).then(|| (key.to_owned(), streak)));
            streak >= patience
        };
        let conditions = self.identified(conditions);
        let standing: HashSet<_> = conditions.iter().map(|condition| condition.alert.key.clone()).collect();
        for mut condition in conditions {
            if let Some(jobs) = jobs_before.remove(&condition.alert.key) {
                let since = std::mem::replace(&mut condition.alert.jobs, jobs);
                add_jobs(&mut condition.alert, since);
            }
            let Alert { key, severity, .. } = &condition.alert;
            let earlier = self.firing.get(key).map(|entry| entry.alert.severity);
            if earlier == Some(*severity) {
                self.update(condition, now);
            } else if !condition.is_explained && has_lasted(key, condition.patience) {
                // Receivers route by the severity, and to Alertmanager it is part of an alert's identity.
                if earlier.is_some() {
                    self.resolve_where(now, "its severity has changed", |entry| entry.alert.key == *key);
                }
                self.fire(condition, now);
            } else if !condition.is_explained {
                pending.insert(condition.alert.key, condition.alert.jobs);
            }
        }
        self.resolve_where(now, "resolved", |Entry { alert, patience, expires, .. }| {
            let is_missed = alert.source == source && expires.is_none() && !standing.contains(&alert.key);
            is_missed && !is_unobserved(alert) && has_lasted(&alert.key, *patience)
        });
        self.fold_cables(&source, switch_lead_seconds, now);
        self.pending_jobs.insert(source.clone(), pending);
        self.streaks.insert(source, streaks);
    }

    /// Resolves the alerts of cables that went down with their switch. They could not resolve otherwise while it is down.
    fn fold_cables(&mut self, source: &str, switch_lead_seconds: f64, now: Time) {
        let of_kind = |kind| {
            let alerts = self.entries().map(|entry| &entry.alert);
            alerts.filter(move |alert| alert.kind == kind && alert.source == source)
        };
        let mut folded = HashSet::new();
        for switch in of_kind(AlertKind::SwitchDown) {
            let is_its_own = |cable: &&Alert| {
                (switch.started - switch_lead_seconds..=switch.started).contains(&cable.started)
                    && cable
                        .ports
                        .iter()
                        .any(|port| switch.ports.first().is_some_and(|own| own.guid == port.guid))
            };
            let keys: Vec<_> =
                of_kind(AlertKind::LinkDown).filter(is_its_own).map(|cable| cable.key.clone()).collect();
            if keys.len() >= LEAST_FOLDED {
                folded.extend(keys);
            }
        }
        for entry in self.firing.values_mut().filter(|entry| folded.contains(&entry.alert.key)) {
            entry.alert.summary.push_str(" (part of its switch's alert now)");
        }
        self.resolve_where(now, "its switch is down", |entry| folded.contains(&entry.alert.key));
    }

    /// Makes the keys distinct. A finding whose nodes or ports have only shifted keeps the key that it fired with.
    fn identified(&self, mut conditions: Vec<Condition>) -> Vec<Condition> {
        let mut counts = HashMap::<String, usize>::new();
        for Condition { alert, .. } in &mut conditions {
            let count = counts.entry(alert.key.clone()).and_modify(|count| *count += 1).or_insert(1);
            if *count > 1 {
                alert.key = format!("{}/{count}", alert.key);
            }
        }
        let keys: HashSet<_> = conditions.iter().map(|condition| condition.alert.key.clone()).collect();
        let alerts = self.entries().map(|entry| &entry.alert);
        let mut spare: Vec<_> =
            alerts.filter(|old| old.kind == AlertKind::Finding && !keys.contains(&old.key)).collect();
        for Condition { alert, .. } in
            conditions.iter_mut().filter(|new| !self.firing.contains_key(&new.alert.key))
        {
            if let Some(at) = spare.iter().position(|old| is_same_finding(old, alert)) {
                alert.key.clone_from(&spare.swap_remove(at).key);
            }
        }
        conditions
    }

    fn fire(&mut self, Condition { mut alert, patience, lasts, .. }: Condition, now: Time) {
        (alert.id, alert.started) = (self.last_event + 1, now);
        alert.jobs.truncate(MOST_JOBS);
        self.note_about(&alert, EventKind::Fired, alert.summary.clone(), now);
        let expires = lasts.map(|seconds| now + seconds);
        self.keep(Entry {
            alert,
            announced: false,
            has_spread: false,
            drained: false,
            is_accepted: false,
            patience,
            expires,
        });
    }

    fn update(
        &mut self,
        Condition { alert: new, lasts, is_explained, is_lingering, .. }: Condition,
        now: Time,
    ) {
        let mut entry = self.firing[&new.key].clone();
        let alert = &mut entry.alert;
        if lasts.is_some() || (alert.kind == AlertKind::Finding && alert.nodes != new.nodes) {
            self.note_about(alert, EventKind::Changed, new.summary.clone(), now);
        }
        add_jobs(alert, new.jobs);
        if is_lingering {
            return self.keep(entry);
        }
        if alert.kind == AlertKind::Finding && !is_explained {
            let known: HashSet<_> = alert.nodes.iter().collect();
            entry.has_spread |= new.nodes.iter().any(|node| !known.contains(node));
        }
        let earlier = std::mem::replace(&mut alert.details, new.details);
        if let Some(seconds) = lasts {
            alert.details.extend(earlier);
            alert.details.truncate(MOST_CHANGES);
            entry.expires = Some(now + seconds);
        }
        (alert.summary, alert.fix, alert.nodes, alert.ports) = (new.summary, new.fix, new.nodes, new.ports);
        alert.acceptable = new.acceptable;
        self.keep(entry);
    }

    /// Applies the silences, announces what is due, and stores what has changed.
    pub(super) fn keep(&mut self, mut entry: Entry) {
        let active = self.silences.iter().find(|active| active.covers(&entry.alert));
        entry.alert.silenced_by = active.map(|active| active.silence.id);
        if active.is_none() && (!entry.announced || entry.has_spread) {
            self.effects
                .announcements
                .push(Announcement { alert: entry.alert.clone(), is_update: entry.announced });
            (entry.announced, entry.has_spread) = (true, false);
        }
        if self.firing.get(&entry.alert.key) != Some(&entry) {
            self.effects.writes.push(Write::Alert(entry.clone()));
            self.firing.insert(entry.alert.key.clone(), entry);
        }
    }

    /// `why` starts the event's message.
    pub fn resolve_where(&mut self, now: Time, why: &str, mut is_over: impl FnMut(&Entry) -> bool) {
        let keys: Vec<_> =
            self.entries().filter(|entry| is_over(entry)).map(|entry| entry.alert.key.clone()).collect();
        for key in keys {
            let Some(mut entry) = self.firing.remove(&key) else { continue };
            entry.alert.resolved = Some(now.max(entry.alert.started));
            if entry.is_accepted {
                entry.alert.summary.push_str(" (accepted as normal)");
            }
            self.note_about(
                &entry.alert,
                EventKind::Resolved,
                format!("{why}: {}", entry.alert.summary),
                now,
            );
            self.returned.extend((entry.alert.kind == AlertKind::SwitchDown).then(|| entry.alert.clone()));
            self.effects.announcements.extend(
                entry.announced.then(|| Announcement { alert: entry.alert.clone(), is_update: true }),
            );
            self.effects.writes.push(Write::Alert(entry));
        }
    }

    /// Ends the changes and the silences whose time is up.
    pub fn expire(&mut self, now: Time) {
        self.returned.retain(|alert| alert.resolved.is_some_and(|time| now - time < RETURN_SECONDS));
        self.resolve_where(now, "no further change", |entry| entry.expires.is_some_and(|time| time <= now));
        let ended = self.silences.iter().map(|active| &active.silence).filter(|silence| silence.until <= now);
        let ended: Vec<_> = ended.map(|silence| silence.id).collect();
        for id in ended {
            self.unsilence(id, now);
        }
    }

    pub fn mark_accepted(&mut self, alert: &Alert, now: Time) {
        if let Some(entry) = self.entry_of(alert).filter(|entry| !entry.is_accepted).cloned() {
            self.note_about(
                alert,
                EventKind::Accepted,
                format!("accepted as normal: {}", alert.summary),
                now,
            );
            self.keep(Entry { is_accepted: true, ..entry });
        }
    }

    pub fn mark_drained(&mut self, key: &str) {
        if let Some(entry) = self.firing.get(key) {
            self.keep(Entry { drained: true, ..entry.clone() });
        }
    }

    pub fn note(&mut self, kind: EventKind, subject: String, message: String, now: Time) {
        let event = self.event(kind, subject, message, now);
        self.effects.writes.push(Write::Event(event));
    }

    pub fn note_about(&mut self, alert: &Alert, kind: EventKind, message: String, now: Time) {
        let event = self.event(kind, alert.subject.clone(), message, now);
        let is_bad_news = matches!(kind, EventKind::Fired | EventKind::Changed);
        self.effects.writes.push(Write::Event(Event {
            severity: if is_bad_news { alert.severity } else { event.severity },
            subnet: alert.subnet.clone(),
            port: alert.ports.first().cloned(),
            alert: Some(alert.id),
            alert_kind: Some(alert.kind),
            ..event
        }));
    }

    fn event(&mut self, kind: EventKind, subject: String, message: String, time: Time) -> Event {
        self.last_event += 1;
        let is_warning = matches!(kind, EventKind::Failed | EventKind::Drained);
        let severity = if is_warning { Severity::Warning } else { Severity::Info };
        let id = self.last_event;
        Event {
            id,
            time,
            kind,
            severity,
            subnet: None,
            subject,
            message,
            port: None,
            alert: None,
            alert_kind: None,
        }
    }
}

fn add_jobs(alert: &mut Alert, jobs: Vec<JobRef>) {
    let named: HashSet<_> = alert.jobs.iter().map(|job| job.id.clone()).collect();
    alert.jobs.extend(jobs.into_iter().filter(|job| !named.contains(&job.id)));
    alert.jobs.truncate(MOST_JOBS);
}

fn is_same_finding(old: &Alert, new: &Alert) -> bool {
    let shares_a_node = || {
        let nodes: HashSet<_> = old.nodes.iter().collect();
        new.nodes.iter().any(|node| nodes.contains(node))
    };
    (&old.source, &old.rule, old.severity) == (&new.source, &new.rule, new.severity)
        && (old.ports.iter().any(|port| new.ports.contains(port)) || shares_a_node())
}
