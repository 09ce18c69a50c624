use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use serde::{Deserialize, Serialize};

use crate::{
    Time,
    api::{Alert, AlertKind},
    lock,
    service::Bell,
    settings::{Target, TargetKind},
};

/// News of an alert, for one receiver. It is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Letter {
    pub id: u64,
    pub target: String,
    pub written: Time,
    pub alert: Alert,
}

/// What one receiver has yet to be told, oldest first.
pub struct Outbox {
    pub target: Target,
    pub bell: Bell,
    letters: Mutex<VecDeque<Letter>>,
    last_id: Arc<AtomicU64>,
}

impl Outbox {
    pub fn for_each(targets: &[Target], stored: &[Letter]) -> Vec<Arc<Self>> {
        let last_id = Arc::new(AtomicU64::new(stored.last().map_or(0, |letter| letter.id)));
        let outbox = |target: &Target| {
            let letters =
                stored.iter().filter(|letter| letter.target == target.kind.name()).cloned().collect();
            Self {
                target: target.clone(),
                bell: Bell::default(),
                letters: Mutex::new(letters),
                last_id: last_id.clone(),
            }
        };
        targets.iter().map(outbox).map(Arc::new).collect()
    }

    /// The letters for these alerts, to be stored and then posted.
    pub fn address(&self, alerts: &[Alert], written: Time) -> Vec<Letter> {
        let letter = |alert: &Alert| Letter {
            id: self.last_id.fetch_add(1, Ordering::Relaxed) + 1,
            target: self.target.kind.name().to_owned(),
            written,
            alert: alert.clone(),
        };
        alerts.iter().filter(|alert| !is_about(alert, self.target.kind)).map(letter).collect()
    }

    pub fn post(&self, letters: Vec<Letter>) {
        if !letters.is_empty() {
            lock(&self.letters).extend(letters);
            self.bell.ring();
        }
    }

    pub(super) fn first(&self, count: usize) -> Vec<Letter> {
        lock(&self.letters).iter().take(count).cloned().collect()
    }

    /// The first ones: those written before a time, or as many as leave `most`.
    pub(super) fn overdue(&self, before: Time, most: usize) -> Vec<Letter> {
        let letters = lock(&self.letters);
        let is_overdue =
            |(at, letter): &(usize, &Letter)| letter.written < before || at + most < letters.len();
        letters.iter().enumerate().take_while(is_overdue).map(|(_, letter)| letter.clone()).collect()
    }

    pub(super) fn remove_first(&self, count: usize) {
        lock(&self.letters).drain(..count);
    }
}

/// A receiver is not told that it cannot be reached.
pub(super) fn is_about(alert: &Alert, target: TargetKind) -> bool {
    alert.kind == AlertKind::SourceFailing && alert.subject == target.name()
}
