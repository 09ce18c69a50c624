//! Takes alerts to Slack, a webhook and Alertmanager.
//!
//! A letter is stored with the change that it tells of, and removed once the receiver has taken it. So it arrives at
//! least once, and in order. Each receiver has a thread, so a dead one holds up no other.

mod client;
mod formats;
mod marker;
mod outbox;
#[cfg(test)]
mod tests;

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

pub use client::check;
use client::{Client, Failure};
use marker::Marker;
use outbox::Sorted;
pub use outbox::{Letter, Outbox};

use crate::{
    Error, HOUR, Service,
    alerts::Notice,
    api::{Alert, EventKind},
    feed::{Duty, Primary},
    now,
    settings::TargetKind,
    store::Write,
};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const GIVE_UP_AFTER: f64 = 24.0 * HOUR;
const MOST_WAITING: usize = 10_000;
/// Alertmanager forgets an alert that is not repeated.
const REPEAT: Duration = Duration::from_secs(60);
const SLACK_PACE: Duration = Duration::from_secs(1);

/// Tells a receiver that the last run did not have of what fires already.
pub fn introduce(service: &Service, outboxes: &[Arc<Outbox>]) -> Result<(), Error> {
    const RECEIVERS: &str = "receivers";
    let name = |outbox: &Arc<Outbox>| outbox.target.kind.name().to_owned();
    let earlier: Option<Vec<String>> = service.store().memory(RECEIVERS)?;
    let announced = service.book().announced().into_iter();
    let notices: Vec<_> = announced.map(|alert| Notice { alert, is_update: false }).collect();
    let mut writes = vec![Write::memory(RECEIVERS.to_owned(), &Vec::from_iter(outboxes.iter().map(name)))];
    for outbox in
        outboxes.iter().filter(|own| earlier.as_ref().is_some_and(|names| !names.contains(&name(own))))
    {
        let letters = outbox.address(&notices, now());
        writes.extend(letters.iter().cloned().map(Write::Letter));
        outbox.post(letters);
    }
    service.store().commit(writes);
    Ok(())
}

pub fn run(service: &Service, outbox: &Outbox, primary: Option<Primary>, receivers_folder: Option<&Path>) {
    let kind = outbox.target.kind;
    let marker = receivers_folder.map(|folder| Marker::new(folder, kind));
    let mut courier = Courier {
        service,
        outbox,
        client: Client::new(),
        primary: primary.filter(|_| kind != TargetKind::Alertmanager),
        repeated: None,
        lacks_address: false,
        is_shut: false,
    };
    let mut retry = FIRST_RETRY;
    loop {
        let (pause, is_firm) = match courier.round() {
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
            marker.set(service.picture().is_fresh(kind.name(), now()));
        }
        // A new letter ends an idle pause, but not one that the receiver needs.
        let started = Instant::now();
        loop {
            if !outbox.bell.sleep(pause.saturating_sub(started.elapsed())) {
                return;
            }
            if !is_firm || started.elapsed() >= pause {
                break;
            }
        }
    }
}

struct Courier<'a> {
    service: &'a Service,
    outbox: &'a Outbox,
    client: Client,
    primary: Option<Primary>,
    repeated: Option<Instant>,
    lacks_address: bool,
    is_shut: bool,
}

impl Courier<'_> {
    /// Sends at most one request, and returns the pause that must follow it. An error has the one that was asked for.
    fn round(&mut self) -> Result<Option<Duration>, Option<Duration>> {
        let (service, kind) = (self.service, self.outbox.target.kind);
        self.give_up(self.outbox.overdue(now() - GIVE_UP_AFTER, MOST_WAITING), "it stayed out of reach");
        let most = if kind == TargetKind::Webhook { 1 } else { 200 };
        let Sorted { due: mut letters, needless } = self.outbox.sort(&service.book(), most, now());
        self.finish(&needless);
        let url = client::url(&self.outbox.target).map_err(|error| {
            self.lacks_address = true;
            service.failed(kind.name(), error);
            Some(Duration::from_secs(2))
        })?;
        if std::mem::take(&mut self.lacks_address) {
            service.succeeded(kind.name(), 0.0, |_| {});
        }
        if !letters.is_empty() && self.primary.as_ref().is_some_and(|performs| performs(Duty::Deliver(kind)))
        {
            self.finish(&self.sent_by_primary());
            return Ok(None);
        }

        let picture = service.picture();
        let is_repeat_due =
            kind == TargetKind::Alertmanager && self.repeated.is_none_or(|last| last.elapsed() >= REPEAT);
        let repeats = if is_repeat_due && letters.is_empty() { self.to_repeat() } else { Vec::new() };
        if letters.is_empty() && repeats.is_empty() {
            return Ok(None);
        }
        let site =
            formats::Site { name: picture.name.as_deref(), url: service.settings().http.url.as_deref() };
        let body = match kind {
            TargetKind::Slack => {
                let (body, told) = formats::slack(&site, &letters);
                letters.truncate(told);
                body
            }
            TargetKind::Webhook => formats::webhook(&site, &letters[0]),
            TargetKind::Alertmanager => formats::alertmanager(
                &site,
                letters.iter().map(|letter| &letter.alert).chain(&repeats),
                now(),
            ),
        };
        let started = Instant::now();
        match activity::Step::begin(format_args!("notify {}", kind.name()))
            .end_with(self.client.post(&url, &body))
        {
            Ok(()) => {
                self.finish(&letters);
                self.is_shut = false;
                if !self.outbox.has_refused() {
                    service.succeeded(kind.name(), started.elapsed().as_secs_f64(), |_| {});
                }
            }
            Err(Failure::Passing { error, retry_after }) => {
                service.failed(kind.name(), error);
                return Err(retry_after);
            }
            Err(Failure::Shut(error)) => {
                if !std::mem::replace(&mut self.is_shut, true) {
                    self.note(format!("{} takes no messages: {}", kind.name(), error.headline()));
                }
                service.failed_for_good(kind.name(), error);
                return Err(None);
            }
            Err(Failure::Refused(error)) => {
                self.outbox.mark_refused(&letters, now());
                self.give_up(letters.clone(), error.headline());
                service.failed_for_good(kind.name(), error);
            }
        }
        if letters.is_empty() {
            self.repeated = Some(Instant::now());
        }
        Ok(Some(if kind == TargetKind::Slack { SLACK_PACE } else { Duration::ZERO }))
    }

    /// The letters that the primary has had time to send. It reads each source at other moments than this monitor does.
    fn sent_by_primary(&self) -> Vec<Letter> {
        let (picture, sweep) = (self.service.picture(), self.service.settings().interval.as_secs_f64());
        self.outbox.matching(|letter| {
            let interval =
                picture.source(&letter.alert.source, now()).and_then(|source| source.interval_seconds);
            now() - letter.written > 2.0 * interval.unwrap_or(sweep).max(sweep) + 30.0
        })
    }

    fn finish(&self, letters: &[Letter]) {
        if !letters.is_empty() {
            self.outbox.remove(letters);
            self.service.store().commit(letters.iter().map(|letter| Write::LetterDone(letter.id)).collect());
        }
    }

    /// Except those of alerts that still fire.
    fn give_up(&self, mut letters: Vec<Letter>, why: &str) {
        let book = self.service.book();
        letters.retain(|letter| !letter.tells_what_still_fires(&book));
        drop(book);
        if !letters.is_empty() {
            let count = checks::fabric::counted(letters.len(), "alert");
            self.note(format!("gave up telling {} of {count}: {why}", self.outbox.target.kind.name()));
            self.finish(&letters);
        }
    }

    fn note(&self, message: String) {
        let name = self.outbox.target.kind.name().to_owned();
        self.service.amend(Vec::new(), |book, now| book.note(EventKind::Failed, name, message, now));
    }

    /// Also those that were silenced after it was told, or it would take them for resolved.
    fn to_repeat(&self) -> Vec<Alert> {
        let (mut alerts, untold) = (self.service.book().announced(), self.outbox.untold());
        alerts.retain(|alert| {
            !outbox::is_about(alert, TargetKind::Alertmanager) && !untold.contains(&alert.id)
        });
        alerts
    }
}
