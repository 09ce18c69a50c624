use std::{
    collections::{HashSet, VecDeque},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use crate::{
    Time,
    alerts::{AlertLog, Announcement},
    api::{Alert, AlertKind},
    lock,
    settings::{Target, TargetKind},
    store::Notification,
    wakeup::Wakeup,
};

impl Notification {
    /// A notification of an alert that still fires is never dropped.
    pub fn is_still_firing(&self, alert_log: &AlertLog) -> bool {
        self.alert.resolved.is_none() && alert_log.entry_of(&self.alert).is_some()
    }
}

/// A notification that the receiver refused is skipped for this many seconds, so that it does not block the others.
const REFUSED_REST: f64 = 20.0;

#[derive(Default)]
pub struct Selection {
    pub due: Vec<Notification>,
    /// They were held back until their alert resolved, and need not be sent.
    pub needless: Vec<Notification>,
}

/// What one receiver has yet to be told, oldest first.
pub struct Outbox {
    pub target: Target,
    pub wakeup: Wakeup,
    notifications: Mutex<VecDeque<Notification>>,
    last_id: Arc<AtomicU64>,
}

impl Outbox {
    pub fn for_each(targets: &[Target], stored: &[Notification]) -> Vec<Arc<Self>> {
        let last_id = Arc::new(AtomicU64::new(stored.last().map_or(0, |notification| notification.id)));
        let outbox = |target: &Target| {
            let notifications = stored
                .iter()
                .filter(|notification| notification.target == target.kind.name())
                .cloned()
                .collect();
            Self {
                target: target.clone(),
                wakeup: Wakeup::default(),
                notifications: Mutex::new(notifications),
                last_id: last_id.clone(),
            }
        };
        targets.iter().map(outbox).map(Arc::new).collect()
    }

    /// The notifications for these alerts, to be stored and then enqueued.
    pub fn notifications_for(&self, announcements: &[Announcement], written: Time) -> Vec<Notification> {
        let notification = |announcement: &Announcement| Notification {
            id: self.last_id.fetch_add(1, Ordering::Relaxed) + 1,
            target: self.target.kind.name().to_owned(),
            written,
            alert: announcement.alert.clone(),
            is_update: announcement.is_update,
            refused: None,
        };
        announcements
            .iter()
            .filter(|announcement| !is_about(&announcement.alert, self.target.kind))
            .map(notification)
            .collect()
    }

    /// Wakes the sender even without new notifications, since the end of a silence may have released an old one.
    pub fn enqueue(&self, notifications: Vec<Notification>) {
        lock(&self.notifications).extend(notifications);
        self.wakeup.wake();
    }

    /// Finds up to `most` to send. A notification waits while its alert is silenced, even if that began after it was
    /// written.
    pub fn select(&self, alert_log: &AlertLog, most: usize, now: Time) -> Selection {
        let (notifications, mut selection) = (lock(&self.notifications), Selection::default());
        let mut unannounced = HashSet::new();
        for notification in notifications.iter() {
            let Notification { alert, refused, .. } = notification;
            if selection.due.len() == most {
                break;
            } else if unannounced.contains(&alert.id) {
                continue;
            }
            let is_silenced = alert.resolved.is_none() && alert_log.is_silenced(alert);
            if notification.is_still_firing(alert_log) {
                let is_due = !is_silenced && refused.is_none_or(|time| now - time >= REFUSED_REST);
                selection.due.extend(is_due.then(|| notification.clone()));
            } else if is_silenced && !notification.is_update {
                // A receiver that never heard that the alert fired is not told that it resolved.
                unannounced.insert(alert.id);
                selection
                    .needless
                    .extend(notifications.iter().filter(|other| other.alert.id == alert.id).cloned());
            } else if is_silenced || refused.is_some() {
                selection.needless.push(notification.clone());
            } else {
                selection.due.push(notification.clone());
            }
        }
        selection
    }

    /// The oldest notifications: those written before a time, and any beyond the newest `most`.
    pub fn overdue(&self, before: Time, most: usize) -> Vec<Notification> {
        let notifications = lock(&self.notifications);
        let is_overdue = |(at, notification): &(usize, &Notification)| {
            notification.written < before || at + most < notifications.len()
        };
        notifications
            .iter()
            .enumerate()
            .take_while(is_overdue)
            .map(|(_, notification)| notification.clone())
            .collect()
    }

    pub fn matching(&self, is_meant: impl Fn(&Notification) -> bool) -> Vec<Notification> {
        lock(&self.notifications).iter().filter(|notification| is_meant(notification)).cloned().collect()
    }

    /// The ids of the alerts that the receiver has not heard of.
    pub fn unannounced(&self) -> HashSet<u64> {
        lock(&self.notifications)
            .iter()
            .filter(|notification| !notification.is_update)
            .map(|notification| notification.alert.id)
            .collect()
    }

    pub fn mark_refused(&self, refused: &[Notification], now: Time) {
        let ids = ids(refused);
        let mut notifications = lock(&self.notifications);
        notifications
            .iter_mut()
            .filter(|notification| ids.contains(&notification.id))
            .for_each(|notification| notification.refused = Some(now));
    }

    pub fn has_refused(&self) -> bool {
        lock(&self.notifications).iter().any(|notification| notification.refused.is_some())
    }

    pub fn remove(&self, done: &[Notification]) {
        let ids = ids(done);
        lock(&self.notifications).retain(|notification| !ids.contains(&notification.id));
    }
}

fn ids(notifications: &[Notification]) -> HashSet<u64> {
    notifications.iter().map(|notification| notification.id).collect()
}

/// A receiver is not told that it cannot be reached.
pub fn is_about(alert: &Alert, target: TargetKind) -> bool {
    alert.kind == AlertKind::SourceFailing && alert.subject == target.name()
}
