//! What must not be lost: events, alerts, silences, undelivered notifications, and the watchers' saved states.

use std::{collections::HashSet, io::Read};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use rusqlite::{OptionalExtension, Params, Transaction, params, types::Type};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Store, open};
use crate::{
    Error, Time,
    api::{Alert, Event, EventQuery, Silence},
    lock,
};

const MOST_EVENTS_ASKED: usize = 10_000;

/// An alert as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub alert: Alert,
    /// Whether it was sent to the receivers, which must then be told when it resolves.
    pub announced: bool,
    /// It has spread to nodes that people were not told of.
    #[serde(default)]
    pub has_spread: bool,
    pub drained: bool,
    /// It resolves because an admin accepted the loss as normal, not because anything came back.
    #[serde(default)]
    pub is_accepted: bool,
    pub patience: u8,
    pub expires: Option<Time>,
}

/// A message about an alert, for one receiver.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notification {
    pub id: u64,
    pub target: String,
    pub written: Time,
    pub alert: Alert,
    /// An earlier notification reported this alert.
    #[serde(default)]
    pub is_update: bool,
    /// When the receiver last refused it.
    #[serde(skip)]
    pub refused: Option<Time>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Write {
    Event(Event),
    Alert(Entry),
    Silence(Silence),
    SilenceEnded(u64),
    Notification(Notification),
    NotificationDone(u64),
    State { name: String, data: Vec<u8> },
}

impl Write {
    pub fn state(name: String, value: &impl Serialize) -> Self {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        let packed =
            std::io::Write::write_all(&mut encoder, json(value).as_bytes()).and_then(|()| encoder.finish());
        Self::State { name, data: packed.expect("writing to memory cannot fail") }
    }

    pub(super) fn apply(&self, transaction: &Transaction) -> rusqlite::Result<()> {
        let run =
            |sql, values: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(sql)?.execute(values).map(drop);
        match self {
            Self::Event(event) => {
                run("REPLACE INTO events VALUES (?, ?)", params![event.id as i64, json(event)])
            }
            Self::Alert(entry) => run(
                "REPLACE INTO alerts VALUES (?, ?, ?)",
                params![entry.alert.id as i64, entry.alert.resolved, json(entry)],
            ),
            Self::Silence(silence) => {
                run("REPLACE INTO silences VALUES (?, ?)", params![silence.id as i64, json(silence)])
            }
            Self::SilenceEnded(id) => run("DELETE FROM silences WHERE id = ?", params![*id as i64]),
            Self::Notification(notification) => {
                run("REPLACE INTO letters VALUES (?, ?)", params![notification.id as i64, json(notification)])
            }
            Self::NotificationDone(id) => run("DELETE FROM letters WHERE id = ?", params![*id as i64]),
            Self::State { name, data } => run("REPLACE INTO memories VALUES (?, ?)", params![name, data]),
        }
    }

    /// The row that it replaces whole.
    fn row(&self) -> Option<(u64, &str)> {
        match self {
            Self::Alert(entry) => Some((entry.alert.id, "")),
            Self::State { name, .. } => Some((0, name)),
            _ => None,
        }
    }
}

/// Each sweep writes some rows anew, which must not pile up during an outage.
pub(super) fn drop_superseded(waiting: &mut Vec<Write>, newer: &[Write]) {
    let rows: HashSet<_> = newer.iter().filter_map(Write::row).collect();
    waiting.retain(|write| write.row().is_none_or(|row| !rows.contains(&row)));
}

/// Where the last run left off.
#[derive(Debug, Clone, Default)]
pub struct Recovered {
    pub last_event: u64,
    pub firing: Vec<Entry>,
    pub silences: Vec<Silence>,
    pub notifications: Vec<Notification>,
}

impl Store {
    pub fn recovered(&self) -> Result<Recovered, Error> {
        let recovered = self.read(|transaction| {
            let last: i64 =
                transaction.query_row("SELECT coalesce(max(id), 0) FROM events", [], |row| row.get(0))?;
            Ok(Recovered {
                last_event: last as u64,
                firing: bodies(transaction, "SELECT body FROM alerts WHERE resolved IS NULL", [])?,
                silences: bodies(transaction, "SELECT body FROM silences ORDER BY id", [])?,
                notifications: bodies(transaction, "SELECT body FROM letters ORDER BY id", [])?,
            })
        });
        recovered.map_err(|cause| open::damaged(&self.folder.join(open::FILE), cause))
    }

    pub fn load_state<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        let damaged =
            |cause: String| open::damaged(&self.folder.join(open::FILE), format!("{name}: {cause}"));
        let data = self.read(|transaction| {
            let query = "SELECT data FROM memories WHERE name = ?";
            transaction.query_row(query, [name], |row| row.get::<_, Vec<u8>>(0)).optional()
        });
        let Some(data) = data.map_err(damaged)? else { return Ok(None) };
        let mut text = Vec::new();
        GzDecoder::new(&data[..]).read_to_end(&mut text).map_err(|error| damaged(error.to_string()))?;
        serde_json::from_slice(&text).map(Some).map_err(|error| damaged(error.to_string()))
    }

    /// Newest first, with those that wait to be written.
    pub fn events(&self, query: &EventQuery) -> Result<Vec<Event>, String> {
        let id = |id: u64| i64::try_from(id).unwrap_or(i64::MAX);
        let (after, before) = (query.after.unwrap_or(0), query.before.unwrap_or(u64::MAX));
        let limit = query.limit.unwrap_or(100).min(MOST_EVENTS_ASKED);
        let waiting = |write: &Write| match write {
            Write::Event(event) if after < event.id && event.id < before => Some(event.clone()),
            _ => None,
        };
        let mut events: Vec<_> = lock(&self.waiting).iter().rev().filter_map(waiting).take(limit).collect();
        let before = events.last().map_or(before, |oldest| oldest.id);
        events.extend(self.read(|transaction| {
            let query = "SELECT body FROM events WHERE id > ? AND id < ? ORDER BY id DESC LIMIT ?";
            bodies::<Event>(transaction, query, [id(after), id(before), (limit - events.len()) as i64])
        })?);
        Ok(events)
    }

    /// The one that ended last comes first.
    pub fn resolved_alerts(&self, limit: usize) -> Result<Vec<Alert>, String> {
        let query = "SELECT body FROM alerts WHERE resolved IS NOT NULL ORDER BY resolved DESC LIMIT ?";
        let limit = limit.min(MOST_EVENTS_ASKED) as i64;
        let entries = self.read(|transaction| bodies::<Entry>(transaction, query, [limit]))?;
        Ok(entries.into_iter().map(|entry| entry.alert).collect())
    }

    pub fn resolved_since(&self, time: Time) -> Result<Vec<Alert>, String> {
        let query = "SELECT body FROM alerts WHERE resolved > ?";
        let entries = self.read(|transaction| bodies::<Entry>(transaction, query, [time]))?;
        Ok(entries.into_iter().map(|entry| entry.alert).collect())
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our types have only strings as keys")
}

fn bodies<T: DeserializeOwned>(
    transaction: &Transaction,
    query: &str,
    values: impl Params,
) -> rusqlite::Result<Vec<T>> {
    let parse = |row: &rusqlite::Row| {
        serde_json::from_str(&row.get::<_, String>(0)?)
            .map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into()))
    };
    transaction.prepare_cached(query)?.query_map(values, parse)?.collect()
}
