//! A change of the alert log is stored in one transaction, and then shown, delivered and logged.

use std::sync::{Arc, MutexGuard};

use super::Service;
use crate::{
    Time,
    alerts::AlertLog,
    api::EventKind,
    now,
    store::{Notification, Write},
};

/// What is left to do once a change is stored.
struct FollowUp {
    is_changed: bool,
    /// For each outbox.
    notifications: Vec<Vec<Notification>>,
    messages: Vec<String>,
}

impl Service {
    /// Applies a change from a source. It takes effect even while the store fails. `also` joins its transaction.
    pub(crate) fn update_alerts<T>(
        &self,
        also: Vec<Write>,
        change: impl FnOnce(&mut AlertLog, Time) -> T,
    ) -> T {
        let (mut alert_log, now) = (self.alert_log(), now());
        if self.store().fails_unmarked() {
            alert_log.skip_ids(now);
        }
        let outcome = change(&mut alert_log, now);
        let (mut writes, follow_up) = self.collect_writes(&mut alert_log, now);
        writes.extend(also);
        if !writes.is_empty() {
            self.store().commit(writes);
        }
        self.follow_up(alert_log, follow_up);
        outcome
    }

    /// Applies a change that a user asks for. It takes effect only if it can be stored.
    pub(super) fn update_alerts_or_refuse<T>(
        &self,
        change: impl FnOnce(&mut AlertLog, Time) -> T,
    ) -> Result<T, String> {
        let (mut alert_log, now) = (self.alert_log(), now());
        let mut draft = alert_log.clone();
        let outcome = change(&mut draft, now);
        let (writes, follow_up) = self.collect_writes(&mut draft, now);
        self.store().commit_or_refuse(&writes)?;
        *alert_log = draft;
        self.follow_up(alert_log, follow_up);
        Ok(outcome)
    }

    fn collect_writes(&self, alert_log: &mut AlertLog, now: Time) -> (Vec<Write>, FollowUp) {
        let mut effects = alert_log.take_effects();
        let notifications =
            self.0.outboxes.iter().map(|outbox| outbox.notifications_for(&effects.announcements, now));
        let messages = effects.writes.iter().filter_map(|write| match write {
            Write::Event(event) if event.kind == EventKind::Fired => {
                Some(format!("{}: {}", event.severity.name(), event.message))
            }
            Write::Event(event) if event.kind != EventKind::Started => Some(event.message.clone()),
            _ => None,
        });
        // A drain's reason or a comment must not start a line of its own in the log.
        let messages = messages.map(|message| fabric::plain_text(&message)).collect();
        let follow_up = FollowUp {
            is_changed: !effects.writes.is_empty(),
            notifications: notifications.collect(),
            messages,
        };
        effects.writes.extend(follow_up.notifications.iter().flatten().cloned().map(Write::Notification));
        (effects.writes, follow_up)
    }

    fn follow_up(
        &self,
        alert_log: MutexGuard<AlertLog>,
        FollowUp { is_changed, notifications, messages }: FollowUp,
    ) {
        if is_changed {
            let mut alerts: Vec<_> = alert_log.entries().map(|entry| entry.alert.clone()).collect();
            alerts.sort_by_key(|alert| {
                (alert.silenced_by.is_some(), alert.severity, std::cmp::Reverse(alert.id))
            });
            let silences = Arc::new(alert_log.silences());
            self.publish(|status| {
                (status.alerts, status.silences) = (Arc::new(alerts), silences);
                status.update.alerts += 1;
                status.update.events = alert_log.last_event;
            });
            for (outbox, notifications) in self.0.outboxes.iter().zip(notifications) {
                outbox.enqueue(notifications);
            }
        }
        drop(alert_log);
        messages.iter().for_each(|message| (self.0.log)(message));
    }
}
