//! Each receiver has a thread that sends its notifications, so a dead receiver holds up no other.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use super::Service;
use crate::{
    Error, HOUR,
    alerts::Announcement,
    api::{Alert, EventKind},
    deliver::{
        Marker, Outbox, Selection,
        client::{Client, Failure, Route},
        formats, is_about, mail,
    },
    feed::{Duty, Primary},
    now,
    settings::TargetKind,
    store::{Notification, Write},
};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const GIVE_UP_AFTER: f64 = 24.0 * HOUR;
const MOST_WAITING: usize = 10_000;
/// Alertmanager forgets an alert that is not repeated.
const REPEAT: Duration = Duration::from_secs(60);
const SLACK_PACE: Duration = Duration::from_secs(1);
/// The alerts of a burst share a message.
const MAIL_PACE: Duration = Duration::from_secs(30);

/// Sends the alerts that already fire to each receiver that was added since the last run.
pub fn announce_to_new_receivers(service: &Service, outboxes: &[Arc<Outbox>]) -> Result<(), Error> {
    const RECEIVERS: &str = "receivers";
    let name = |outbox: &Arc<Outbox>| outbox.target.kind.name().to_owned();
    let earlier: Option<Vec<String>> = service.store().load_state(RECEIVERS)?;
    let announced = service.alert_log().announced().into_iter();
    let announcements: Vec<_> = announced.map(|alert| Announcement { alert, is_update: false }).collect();
    let mut writes = vec![Write::state(RECEIVERS.to_owned(), &Vec::from_iter(outboxes.iter().map(name)))];
    for outbox in
        outboxes.iter().filter(|own| earlier.as_ref().is_some_and(|names| !names.contains(&name(own))))
    {
        let notifications = outbox.notifications_for(&announcements, now());
        writes.extend(notifications.iter().cloned().map(Write::Notification));
        outbox.enqueue(notifications);
    }
    service.store().commit(writes);
    Ok(())
}

pub fn run(service: &Service, outbox: &Outbox, primary: Option<Primary>, receivers_folder: Option<&Path>) {
    let kind = outbox.target.kind;
    let marker = receivers_folder.map(|folder| Marker::new(folder, kind));
    let mut sender = Sender {
        service,
        outbox,
        client: Client::new(),
        primary: primary.filter(|_| kind != TargetKind::Alertmanager),
        repeated: None,
        lacks_address: false,
        is_rejecting_all: false,
    };
    let mut retry = FIRST_RETRY;
    loop {
        let (pause, is_firm) = match sender.round() {
            Ok(None) => (Duration::from_secs(5), false),
            Ok(Some(pace)) => {
                retry = FIRST_RETRY;
                (pace, true)
            }
            Err(asked) => {
                let pause = asked.unwrap_or(retry);
                retry = (2 * retry).min(LONGEST_RETRY);
                (pause, true)
            }
        };
        if let Some(marker) = &marker {
            marker.set(service.status().is_fresh(kind.name(), now()));
        }
        // A new notification ends an idle pause, but not a back-off or a rate limit.
        let started = Instant::now();
        loop {
            if !outbox.wakeup.sleep(pause.saturating_sub(started.elapsed())) {
                return;
            }
            if !is_firm || started.elapsed() >= pause {
                break;
            }
        }
    }
}

struct Sender<'a> {
    service: &'a Service,
    outbox: &'a Outbox,
    client: Client,
    primary: Option<Primary>,
    repeated: Option<Instant>,
    lacks_address: bool,
    is_rejecting_all: bool,
}

impl Sender<'_> {
    /// Sends at most one request, and returns the pause that must follow it. An error holds the receiver's `Retry-After`.
    fn round(&mut self) -> Result<Option<Duration>, Option<Duration>> {
        let (service, kind) = (self.service, self.outbox.target.kind);
        self.give_up(self.outbox.overdue(now() - GIVE_UP_AFTER, MOST_WAITING), "it stayed out of reach");
        let most = if kind == TargetKind::Webhook { 1 } else { 200 };
        let Selection { due: mut notifications, needless } =
            self.outbox.select(&service.alert_log(), most, now());
        self.finish(&needless);
        let route = Route::to(&self.outbox.target).map_err(|error| {
            self.lacks_address = true;
            service.failed(kind.name(), error);
            Some(Duration::from_secs(2))
        })?;
        if std::mem::take(&mut self.lacks_address) {
            service.succeeded(kind.name(), 0.0, |_| {});
        }
        if !notifications.is_empty()
            && self.primary.as_ref().is_some_and(|performs| performs(Duty::Deliver(kind)))
        {
            self.finish(&self.sent_by_primary());
            return Ok(None);
        }

        let status = service.status();
        let is_repeat_due =
            kind == TargetKind::Alertmanager && self.repeated.is_none_or(|last| last.elapsed() >= REPEAT);
        let repeats = if is_repeat_due && notifications.is_empty() { self.to_repeat() } else { Vec::new() };
        if notifications.is_empty() && repeats.is_empty() {
            return Ok(None);
        }
        let site =
            formats::Site { name: status.name.as_deref(), url: service.settings().http.url.as_deref() };
        let (started, step) = (Instant::now(), activity::Step::begin(format_args!("notify {}", kind.name())));
        let outcome = match route {
            Route::Mail(relay, to) => mail::send(relay, to, formats::mail(&site, &notifications)),
            Route::Web(url) if kind == TargetKind::Slack => {
                let (body, told) = formats::slack(&site, &notifications);
                notifications.truncate(told);
                self.client.post(&url, &body)
            }
            Route::Web(url) if kind == TargetKind::Alertmanager => {
                let alerts = notifications.iter().map(|notification| &notification.alert).chain(&repeats);
                self.client.post(&url, &formats::alertmanager(&site, alerts, now()))
            }
            Route::Web(url) => self.client.post(&url, &formats::webhook(&site, &notifications[0])),
        };
        match step.end_with(outcome) {
            Ok(()) => {
                self.finish(&notifications);
                self.is_rejecting_all = false;
                if !self.outbox.has_refused() {
                    service.succeeded(kind.name(), started.elapsed().as_secs_f64(), |_| {});
                }
            }
            Err(Failure::Temporary { error, retry_after }) => {
                service.failed(kind.name(), error);
                return Err(retry_after);
            }
            Err(Failure::Permanent(error)) => {
                if !std::mem::replace(&mut self.is_rejecting_all, true) {
                    self.note(format!("{} takes no messages: {}", kind.name(), error.headline()));
                }
                service.failed_for_good(kind.name(), error);
                return Err(None);
            }
            Err(Failure::Refused(error)) => {
                self.outbox.mark_refused(&notifications, now());
                self.give_up(notifications.clone(), error.headline());
                service.failed_for_good(kind.name(), error);
            }
        }
        if notifications.is_empty() {
            self.repeated = Some(Instant::now());
        }
        Ok(Some(match kind {
            TargetKind::Slack => SLACK_PACE,
            TargetKind::Mail => MAIL_PACE,
            TargetKind::Webhook | TargetKind::Alertmanager => Duration::ZERO,
        }))
    }

    /// The notifications that the primary has had time to send. It reads each source at other moments than this
    /// monitor does.
    fn sent_by_primary(&self) -> Vec<Notification> {
        let (status, sweep) = (self.service.status(), self.service.settings().interval.as_secs_f64());
        self.outbox.matching(|notification| {
            let interval =
                status.source(&notification.alert.source, now()).and_then(|source| source.interval_seconds);
            now() - notification.written > 2.0 * interval.unwrap_or(sweep).max(sweep) + 30.0
        })
    }

    fn finish(&self, notifications: &[Notification]) {
        if !notifications.is_empty() {
            self.outbox.remove(notifications);
            self.service.store().commit(
                notifications.iter().map(|notification| Write::NotificationDone(notification.id)).collect(),
            );
        }
    }

    /// Drops these notifications, except those of alerts that still fire.
    fn give_up(&self, mut notifications: Vec<Notification>, why: &str) {
        let alert_log = self.service.alert_log();
        notifications.retain(|notification| !notification.is_still_firing(&alert_log));
        drop(alert_log);
        if !notifications.is_empty() {
            let count = checks::fabric::counted(notifications.len(), "alert");
            self.note(format!("gave up telling {} of {count}: {why}", self.outbox.target.kind.name()));
            self.finish(&notifications);
        }
    }

    fn note(&self, message: String) {
        let name = self.outbox.target.kind.name().to_owned();
        self.service.update_alerts(Vec::new(), |alert_log, now| {
            alert_log.note(EventKind::Failed, name, message, now)
        });
    }

    /// The alerts to repeat to Alertmanager. They include those silenced since, or it would consider them resolved.
    fn to_repeat(&self) -> Vec<Alert> {
        let (mut alerts, unannounced) = (self.service.alert_log().announced(), self.outbox.unannounced());
        alerts.retain(|alert| !is_about(alert, TargetKind::Alertmanager) && !unannounced.contains(&alert.id));
        alerts
    }
}
