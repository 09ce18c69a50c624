//! A change of the book is stored in one transaction, and then shown, delivered and logged.

use std::sync::{Arc, MutexGuard};

use super::Service;
use crate::{Time, alerts::Book, api::EventKind, deliver::Letter, now, store::Write};

/// What is left to do once a change is stored.
struct News {
    is_changed: bool,
    /// For each outbox.
    letters: Vec<Vec<Letter>>,
    messages: Vec<String>,
}

impl Service {
    /// For what the sources find, which holds even if it must wait to be stored. `also` is stored with it.
    pub(crate) fn amend<T>(&self, also: Vec<Write>, change: impl FnOnce(&mut Book, Time) -> T) -> T {
        let (mut book, now) = (self.book(), now());
        if self.store().fails_unmarked() {
            book.skip_ids(now);
        }
        let outcome = change(&mut book, now);
        let (mut writes, news) = self.sum_up(&mut book, now);
        writes.extend(also);
        if !writes.is_empty() {
            self.store().commit(writes);
        }
        self.spread(book, news);
        outcome
    }

    /// For what people ask for. Unless it is stored, it has not happened.
    pub(super) fn amend_or_refuse<T>(&self, change: impl FnOnce(&mut Book, Time) -> T) -> Result<T, String> {
        let (mut book, now) = (self.book(), now());
        let mut draft = book.clone();
        let outcome = change(&mut draft, now);
        let (writes, news) = self.sum_up(&mut draft, now);
        self.store().commit_or_refuse(&writes)?;
        *book = draft;
        self.spread(book, news);
        Ok(outcome)
    }

    fn sum_up(&self, book: &mut Book, now: Time) -> (Vec<Write>, News) {
        let mut effects = book.take_effects();
        let letters = self.0.outboxes.iter().map(|outbox| outbox.address(&effects.notices, now));
        let messages = effects.writes.iter().filter_map(|write| match write {
            Write::Event(event) if event.kind == EventKind::Fired => {
                Some(format!("{}: {}", event.severity.name(), event.message))
            }
            Write::Event(event) if event.kind != EventKind::Started => Some(event.message.clone()),
            _ => None,
        });
        // A drain's reason or a comment must not start a line of its own in the log.
        let messages = messages.map(|message| fabric::plain_text(&message)).collect();
        let news = News { is_changed: !effects.writes.is_empty(), letters: letters.collect(), messages };
        effects.writes.extend(news.letters.iter().flatten().cloned().map(Write::Letter));
        (effects.writes, news)
    }

    fn spread(&self, book: MutexGuard<Book>, News { is_changed, letters, messages }: News) {
        if is_changed {
            let mut alerts: Vec<_> = book.entries().map(|entry| entry.alert.clone()).collect();
            alerts.sort_by_key(|alert| {
                (alert.silenced_by.is_some(), alert.severity, std::cmp::Reverse(alert.id))
            });
            let silences = Arc::new(book.silences());
            self.publish(|picture| {
                (picture.alerts, picture.silences) = (Arc::new(alerts), silences);
                picture.update.alerts += 1;
                picture.update.events = book.last_event;
            });
            self.0.outboxes.iter().zip(letters).for_each(|(outbox, letters)| outbox.post(letters));
        }
        drop(book);
        messages.iter().for_each(|message| (self.0.log)(message));
    }
}
