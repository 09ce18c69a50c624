//! The SQLite store.
//!
//! Events, alerts and undelivered letters change together, in one transaction. What cannot be written waits in memory.
//! When the disk fills up, a reserve file is given up for them, and the counters' history pauses until there is room.

mod history;
mod ledger;
mod open;
mod samples;
#[cfg(test)]
mod tests;
mod trends;
mod trim;

use std::{fs::File, path::PathBuf, sync::Mutex};

pub use ledger::{Recovered, Write};
use rusqlite::{Connection, ErrorCode, Transaction};
pub use samples::Sample;

use crate::lock;

/// Far more than an outage makes. Past it, the oldest are dropped.
const MOST_WAITING: usize = 50_000;

pub struct Store {
    folder: PathBuf,
    max_bytes: u64,
    writer: Mutex<Connection>,
    reader: Mutex<Connection>,
    /// What is not yet on disk, oldest first.
    waiting: Mutex<Vec<Write>>,
    failure: Mutex<Option<String>>,
    _lock: File,
}

impl Store {
    /// On return they are on disk, or else `failure` says why not and a later call writes them.
    pub fn commit(&self, writes: Vec<Write>) {
        let mut connection = lock(&self.writer);
        let mut waiting = lock(&self.waiting);
        if !waiting.is_empty() {
            ledger::drop_superseded(&mut waiting, &writes);
        }
        waiting.extend(writes);
        if waiting.is_empty() {
            return;
        }
        let write_all =
            |transaction: &Transaction| waiting.iter().try_for_each(|write| write.apply(transaction));
        let outcome = transact(&mut connection, write_all).or_else(|error| {
            self.failed(&connection, &error);
            transact(&mut connection, write_all)
        });
        let done = if outcome.is_ok() { waiting.len() } else { waiting.len().saturating_sub(MOST_WAITING) };
        waiting.drain(..done);
    }

    /// Why something is not being stored.
    pub fn failure(&self) -> Option<String> {
        lock(&self.failure).clone()
    }

    /// After a failure, sees whether writing works again.
    pub fn recover(&self) {
        if self.failure().is_some() {
            self.commit(Vec::new());
            if lock(&self.waiting).is_empty() && open::make_reserve(&self.folder).is_ok() {
                *lock(&self.failure) = None;
            }
        }
    }

    /// For what may be left out while the disk is full.
    fn record(&self, work: impl FnOnce(&Transaction) -> rusqlite::Result<()>) {
        let mut connection = lock(&self.writer);
        if self.failure().is_none()
            && let Err(error) = transact(&mut connection, work)
        {
            self.failed(&connection, &error);
        }
    }

    fn failed(&self, connection: &Connection, error: &rusqlite::Error) {
        let next = match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => "free some space there, or lower --max-store-size",
            _ => "check that disk; alerts are still delivered",
        };
        *lock(&self.failure) =
            Some(format!("cannot write to {}: {error}\n  next: {next}", self.folder.display()));
        open::give_up_reserve(&self.folder);
        // After this the log is written from its start, in space that it has already.
        let _ = connection.execute_batch("PRAGMA wal_checkpoint(RESTART)");
    }

    fn read<T>(&self, work: impl FnOnce(&Transaction) -> rusqlite::Result<T>) -> Result<T, String> {
        transact(&mut lock(&self.reader), work).map_err(|error| format!("cannot read the store: {error}"))
    }

    /// On disk, with its log.
    pub fn bytes(&self) -> u64 {
        let size = |suffix| {
            self.folder.join(format!("{}{suffix}", open::FILE)).metadata().map_or(0, |file| file.len())
        };
        ["", "-wal", "-shm"].into_iter().map(size).sum()
    }
}

fn transact<T>(
    connection: &mut Connection,
    work: impl FnOnce(&Transaction) -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    let transaction = connection.transaction()?;
    let outcome = work(&transaction)?;
    transaction.commit().map(|()| outcome)
}
