//! The alert log's silences: setting them and ending them.

use jiff::SignedDuration;

use super::{AlertLog, silence::ActiveSilence};
use crate::{
    Time,
    api::{Alert, EventKind, NewSilence, Silence},
    store::Write,
};

impl AlertLog {
    /// Each with the alerts that it covers now.
    pub fn silences(&self) -> Vec<Silence> {
        self.silences.iter().map(|active| self.with_alerts(active)).collect()
    }

    fn with_alerts(&self, active: &ActiveSilence) -> Silence {
        let silenced = self.entries().map(|entry| &entry.alert).filter(|alert| alert.silenced_by.is_some());
        let alerts = silenced.filter(|alert| active.covers(alert)).map(|alert| alert.id).collect();
        Silence { alerts, ..active.silence.clone() }
    }

    /// Also for one that has ended.
    pub fn is_silenced(&self, alert: &Alert) -> bool {
        match self.entry_of(alert) {
            Some(entry) => entry.alert.silenced_by.is_some(),
            None => self.silences.iter().any(|active| active.covers(alert)),
        }
    }

    /// `named` is the alert whose key it has.
    pub fn silence(&mut self, asked: NewSilence, named: Option<&Alert>, now: Time) -> Silence {
        let NewSilence { matcher, seconds, comment } = asked;
        let (id, until) = (self.last_event + 1, now + f64::from(seconds));
        let (covers, except, alerts) = Default::default();
        let active = ActiveSilence::new(
            Silence { id, matcher, comment, created: now, until, covers, except, alerts },
            named,
        );
        let Silence { covers, comment, .. } = &active.silence;
        let message =
            format!("silenced {covers} for {:#}: {comment}", SignedDuration::from_secs(seconds.into()));
        self.note(EventKind::Silenced, covers.clone(), message.trim_end_matches([':', ' ']).to_owned(), now);
        self.effects.writes.push(Write::Silence(active.silence.clone()));
        self.silences.push(active.clone());
        self.apply_silences();
        self.with_alerts(&active)
    }

    /// False if there is none of that id.
    pub fn unsilence(&mut self, id: u64, now: Time) -> bool {
        let Some(at) = self.silences.iter().position(|active| active.silence.id == id) else { return false };
        let covers = self.silences.remove(at).silence.covers;
        self.note(EventKind::Unsilenced, covers.clone(), format!("the silence of {covers} has ended"), now);
        self.effects.writes.push(Write::SilenceEnded(id));
        self.apply_silences();
        true
    }

    /// Frees one alert of all its silences. They go on for whatever else they cover.
    pub fn unsilence_alert(&mut self, alert: &Alert, now: Time) {
        let (mut ended, mut has_others) = (Vec::new(), false);
        for active in self.silences.iter_mut().filter(|active| active.covers(alert)) {
            if active.silence.matcher.key.is_some() {
                ended.push(active.silence.id);
            } else {
                active.silence.except.push(alert.key.clone());
                self.effects.writes.push(Write::Silence(active.silence.clone()));
                has_others = true;
            }
        }
        if has_others {
            self.note_about(
                alert,
                EventKind::Unsilenced,
                format!("no longer silenced: {}", alert.summary),
                now,
            );
        }
        for id in ended {
            self.unsilence(id, now);
        }
        self.apply_silences();
    }

    fn apply_silences(&mut self) {
        let entries: Vec<_> = self.entries().cloned().collect();
        entries.into_iter().for_each(|entry| self.keep(entry));
    }
}
