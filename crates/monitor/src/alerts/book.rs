//! The alerts that fire, and the silences.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{Condition, Judgement, silence::Cover};
use crate::{
    Time,
    api::{Alert, AlertKind, Event, EventKind, NewSilence, Severity, Silence},
    store::{Recovered, Write},
};

const MOST_JOBS: usize = 200;
const MOST_CHANGES: usize = 24;
/// Once a switch is back, its nodes need a while to register with Slurm.
const RETURN_SECONDS: f64 = 300.0;

/// An alert as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub alert: Alert,
    /// Whether people were told of it, and so must be told of its end.
    pub announced: bool,
    /// It has spread to nodes that people were not told of.
    #[serde(default)]
    pub has_spread: bool,
    pub drained: bool,
    /// It ends because somebody took the loss for normal, not because anything came back.
    #[serde(default)]
    pub is_accepted: bool,
    pub patience: u8,
    pub expires: Option<Time>,
}

/// What a change of the book leaves to do.
#[derive(Debug, Default)]
pub struct Effects {
    pub writes: Vec<Write>,
    /// Alerts that have fired or resolved, for delivery.
    pub notices: Vec<Alert>,
}

#[derive(Default)]
pub struct Book {
    /// By key.
    firing: BTreeMap<String, Entry>,
    silences: Vec<Cover>,
    /// By source and key: how many looks in a row have spoken for firing it, or for resolving it.
    streaks: HashMap<String, HashMap<String, u8>>,
    /// The alerts of switches that have just come back.
    returned: Vec<Alert>,
    /// Alerts and silences take the id of the event that starts them.
    pub last_event: u64,
    effects: Effects,
}

impl Book {
    pub fn new(recovered: &Recovered) -> Self {
        Self {
            firing: recovered.firing.iter().map(|entry| (entry.alert.key.clone(), entry.clone())).collect(),
            silences: recovered.silences.iter().cloned().map(Cover::new).collect(),
            last_event: recovered.last_event,
            ..Self::default()
        }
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

    pub fn silences(&self) -> impl Iterator<Item = &Silence> {
        self.silences.iter().map(|cover| &cover.silence)
    }

    pub fn judge(&mut self, Judgement { source, conditions, is_out_of_sight }: Judgement, now: Time) {
        let (earlier, mut streaks) = (self.streaks.remove(&source).unwrap_or_default(), HashMap::new());
        let mut has_lasted = |key: &str, patience: u8| {
            let streak = earlier.get(key).map_or(1, |streak| streak.saturating_add(1));
            streaks.extend((streak < patience).then(|| (key.to_owned(), streak)));
            streak >= patience
        };
        let conditions = self.identified(conditions);
        let standing: HashSet<_> = conditions.iter().map(|condition| condition.alert.key.clone()).collect();
        for condition in conditions {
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
            }
        }
        self.resolve_where(now, "resolved", |Entry { alert, patience, expires, .. }| {
            let is_missed = alert.source == source && expires.is_none() && !standing.contains(&alert.key);
            is_missed && !is_out_of_sight(alert) && has_lasted(&alert.key, *patience)
        });
        self.streaks.insert(source, streaks);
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
        let named: HashSet<_> = alert.jobs.iter().map(|job| job.id.clone()).collect();
        alert.jobs.extend(new.jobs.into_iter().filter(|job| !named.contains(&job.id)));
        alert.jobs.truncate(MOST_JOBS);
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
        self.keep(entry);
    }

    /// Applies the silences, announces what is due, and stores what has changed.
    fn keep(&mut self, mut entry: Entry) {
        let cover = self.silences.iter().find(|cover| cover.covers(&entry.alert));
        entry.alert.silenced_by = cover.map(|cover| cover.silence.id);
        if cover.is_none() && (!entry.announced || entry.has_spread) {
            (entry.announced, entry.has_spread) = (true, false);
            self.effects.notices.push(entry.alert.clone());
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
            self.effects.notices.extend(entry.announced.then(|| entry.alert.clone()));
            self.effects.writes.push(Write::Alert(entry));
        }
    }

    /// Ends the changes and the silences whose time is up.
    pub fn expire(&mut self, now: Time) {
        self.returned.retain(|alert| alert.resolved.is_some_and(|time| now - time < RETURN_SECONDS));
        self.resolve_where(now, "no further change", |entry| entry.expires.is_some_and(|time| time <= now));
        let ended: Vec<_> =
            self.silences().filter(|silence| silence.until <= now).map(|silence| silence.id).collect();
        for id in ended {
            self.unsilence(id, now);
        }
    }

    pub fn silence(&mut self, NewSilence { matcher, seconds, comment }: NewSilence, now: Time) -> Silence {
        let (id, until) = (self.last_event + 1, now + f64::from(seconds));
        let cover = Cover::new(Silence { id, matcher, comment, created: now, until });
        let (subject, silence) = (cover.describe(), cover.silence.clone());
        let message = format!("silenced {subject} for {seconds} s: {}", silence.comment);
        self.note(EventKind::Silenced, subject, message.trim_end_matches([':', ' ']).to_owned(), now);
        self.effects.writes.push(Write::Silence(silence.clone()));
        self.silences.push(cover);
        self.apply_silences();
        silence
    }

    /// False if there is none of that id.
    pub fn unsilence(&mut self, id: u64, now: Time) -> bool {
        let Some(at) = self.silences().position(|silence| silence.id == id) else { return false };
        let subject = self.silences.remove(at).describe();
        self.note(EventKind::Unsilenced, subject.clone(), format!("the silence of {subject} has ended"), now);
        self.effects.writes.push(Write::SilenceEnded(id));
        self.apply_silences();
        true
    }

    fn apply_silences(&mut self) {
        let entries: Vec<_> = self.entries().cloned().collect();
        entries.into_iter().for_each(|entry| self.keep(entry));
    }

    pub fn mark_accepted(&mut self, alert: &Alert, now: Time) {
        self.note_about(alert, EventKind::Accepted, format!("accepted as normal: {}", alert.summary), now);
        if let Some(entry) = self.firing.get(&alert.key) {
            self.keep(Entry { is_accepted: true, ..entry.clone() });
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

fn is_same_finding(old: &Alert, new: &Alert) -> bool {
    let shares_a_node = || {
        let nodes: HashSet<_> = old.nodes.iter().collect();
        new.nodes.iter().any(|node| nodes.contains(node))
    };
    (&old.source, &old.rule, old.severity) == (&new.source, &new.rule, new.severity)
        && (old.ports.iter().any(|port| new.ports.contains(port)) || shares_a_node())
}
