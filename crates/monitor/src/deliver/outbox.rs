use std::{
    collections::{HashSet, VecDeque},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use serde::{Deserialize, Serialize};

use crate::{
    Time,
    alerts::{Book, Notice},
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
    /// An earlier letter told of this alert.
    #[serde(default)]
    pub is_update: bool,
    /// When the receiver last refused it.
    #[serde(skip)]
    pub refused: Option<Time>,
}

impl Letter {
    /// Such a letter is never given up.
    pub(super) fn tells_what_still_fires(&self, book: &Book) -> bool {
        self.alert.resolved.is_none() && book.entry_of(&self.alert).is_some()
    }
}

/// A letter that was refused stands aside this long, so that it holds up no other.
const REFUSED_REST: f64 = 20.0;

#[derive(Default)]
pub(super) struct Sorted {
    pub due: Vec<Letter>,
    /// They were held back, and their alert is over.
    pub needless: Vec<Letter>,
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
    pub fn address(&self, notices: &[Notice], written: Time) -> Vec<Letter> {
        let letter = |notice: &Notice| Letter {
            id: self.last_id.fetch_add(1, Ordering::Relaxed) + 1,
            target: self.target.kind.name().to_owned(),
            written,
            alert: notice.alert.clone(),
            is_update: notice.is_update,
            refused: None,
        };
        notices.iter().filter(|notice| !is_about(&notice.alert, self.target.kind)).map(letter).collect()
    }

    /// Also without any, since the end of a silence may have freed one.
    pub fn post(&self, letters: Vec<Letter>) {
        lock(&self.letters).extend(letters);
        self.bell.ring();
    }

    /// Finds up to `most` to send. A letter waits while its alert is silenced, even if that began after it was written.
    pub(super) fn sort(&self, book: &Book, most: usize, now: Time) -> Sorted {
        let (letters, mut sorted) = (lock(&self.letters), Sorted::default());
        let mut untold = HashSet::new();
        for letter in letters.iter() {
            let Letter { alert, refused, .. } = letter;
            if sorted.due.len() == most {
                break;
            } else if untold.contains(&alert.id) {
                continue;
            }
            let is_silenced = alert.resolved.is_none() && book.is_silenced(alert);
            if letter.tells_what_still_fires(book) {
                let is_due = !is_silenced && refused.is_none_or(|time| now - time >= REFUSED_REST);
                sorted.due.extend(is_due.then(|| letter.clone()));
            } else if is_silenced && !letter.is_update {
                // Who was not told of its start is not told of its end.
                untold.insert(alert.id);
                sorted.needless.extend(letters.iter().filter(|other| other.alert.id == alert.id).cloned());
            } else if is_silenced || refused.is_some() {
                sorted.needless.push(letter.clone());
            } else {
                sorted.due.push(letter.clone());
            }
        }
        sorted
    }

    /// The first ones: those written before a time, or as many as leave `most`.
    pub(super) fn overdue(&self, before: Time, most: usize) -> Vec<Letter> {
        let letters = lock(&self.letters);
        let is_overdue =
            |(at, letter): &(usize, &Letter)| letter.written < before || at + most < letters.len();
        letters.iter().enumerate().take_while(is_overdue).map(|(_, letter)| letter.clone()).collect()
    }

    pub(super) fn matching(&self, is_meant: impl Fn(&Letter) -> bool) -> Vec<Letter> {
        lock(&self.letters).iter().filter(|letter| is_meant(letter)).cloned().collect()
    }

    /// The ids of the alerts that the receiver has not heard of.
    pub(super) fn untold(&self) -> HashSet<u64> {
        lock(&self.letters).iter().filter(|letter| !letter.is_update).map(|letter| letter.alert.id).collect()
    }

    pub(super) fn mark_refused(&self, refused: &[Letter], now: Time) {
        let ids = ids(refused);
        let mut letters = lock(&self.letters);
        letters
            .iter_mut()
            .filter(|letter| ids.contains(&letter.id))
            .for_each(|letter| letter.refused = Some(now));
    }

    pub(super) fn has_refused(&self) -> bool {
        lock(&self.letters).iter().any(|letter| letter.refused.is_some())
    }

    pub(super) fn remove(&self, done: &[Letter]) {
        let ids = ids(done);
        lock(&self.letters).retain(|letter| !ids.contains(&letter.id));
    }
}

fn ids(letters: &[Letter]) -> HashSet<u64> {
    letters.iter().map(|letter| letter.id).collect()
}

/// A receiver is not told that it cannot be reached.
pub(super) fn is_about(alert: &Alert, target: TargetKind) -> bool {
    alert.kind == AlertKind::SourceFailing && alert.subject == target.name()
}
