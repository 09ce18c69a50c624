//! What people change: silences, and what counts as normal. Each is on disk before it is acknowledged.

use super::Service;
use crate::{
    Time,
    alerts::{Book, Names, check_silence},
    api::{Alert, NewSilence, Silence, SourceState},
    now,
};

const MOST_SILENCES: usize = 1000;

/// Why nothing was changed.
pub enum Denial {
    Malformed(String),
    NotFound(&'static str),
    Conflict(String),
    NotStored(String),
}

impl Service {
    fn change<T>(&self, change: impl FnOnce(&mut Book, Time) -> T) -> Result<T, Denial> {
        self.amend_or_refuse(change).map_err(|why| Denial::NotStored(format!("nothing was changed: {why}")))
    }

    fn firing(&self, id: &str) -> Result<Alert, Denial> {
        let found = self.picture().alerts.iter().find(|alert| Ok(alert.id) == id.parse()).cloned();
        found.ok_or(Denial::NotFound("no alert of that id fires"))
    }

    /// Takes what has gone for normal. The alert resolves with its source's next look, for a subnet at once.
    pub(crate) fn accept(&self, id: &str) -> Result<(), Denial> {
        let alert = self.firing(id)?;
        if !alert.acceptable {
            return Err(Denial::Conflict("this alert cannot be accepted as normal; silence it".to_owned()));
        }
        self.change(|book, now| book.mark_accepted(&alert, now))?;
        if let Some((_, bell)) = alert.subnet.as_ref().and_then(|subnet| self.0.watchers.get(subnet)) {
            bell.ring();
        }
        Ok(())
    }

    pub(crate) fn silence(&self, mut asked: NewSilence) -> Result<Silence, Denial> {
        let (picture, cluster) = (self.picture(), self.settings().cluster.as_deref());
        check_silence(&asked, cluster).map_err(Denial::Malformed)?;
        if let Some(device) = &mut asked.matcher.device {
            let mut sources = picture.sources(now());
            let unheard = sources.find(|source| {
                source.state != SourceState::Ok && source.interval_seconds.is_some() && source.successes == 0
            });
            let caveat =
                unheard.map(|source| format!(" ({} has not answered yet)", source.name)).unwrap_or_default();
            let resolved = Names::of(&picture, cluster).resolve(device);
            *device = resolved.map_err(|why| Denial::Malformed(why + &caveat))?;
        }
        let named = asked.matcher.key.as_deref().map(|key| self.alert_with(key)).transpose()?;
        if picture.silences.len() >= MOST_SILENCES {
            return Err(Denial::Conflict(format!("there are {MOST_SILENCES} silences already; end some")));
        }
        self.change(|book, now| book.silence(asked, named.as_ref(), now))
    }

    /// One that fires, or else one that has ended.
    fn alert_with(&self, key: &str) -> Result<Alert, Denial> {
        let firing = self.picture().alerts.iter().find(|alert| alert.key == key).cloned();
        let ended =
            || self.store().resolved_alerts(usize::MAX).ok()?.into_iter().find(|alert| alert.key == key);
        firing.or_else(ended).ok_or_else(|| Denial::Malformed("no alert has had that `key`".to_owned()))
    }

    pub(crate) fn unsilence(&self, id: &str) -> Result<(), Denial> {
        let was_there = self.change(|book, now| id.parse().is_ok_and(|id| book.unsilence(id, now)))?;
        was_there.then_some(()).ok_or(Denial::NotFound("there is no silence of that id"))
    }

    pub(crate) fn unsilence_alert(&self, id: &str) -> Result<(), Denial> {
        let alert = self.firing(id)?;
        self.change(|book, now| book.unsilence_alert(&alert, now))
    }
}
