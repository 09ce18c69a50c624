//! The SQLite store.
//!
//! Events, alerts and undelivered notifications change together, in one transaction. What cannot be written waits in
//! memory.
//! When the disk fills up, a reserve file is given up for them, and the counters' history pauses until there is room.
//! So a store without that file may lack the newest events, whose ids must not be given out again.

mod damage;
mod gaps;
mod history;
mod open;
mod records;
mod samples;
#[cfg(test)]
mod tests;
mod trends;
mod trim;

use std::{fs::File, path::PathBuf, sync::Mutex};

use protocol::Problem;
pub use records::{Entry, Notification, Recovered, Write};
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
    log_index: open::LogIndex,
    /// What is not yet on disk, oldest first.
    waiting: Mutex<Vec<Write>>,
    failure: Mutex<Option<Problem>>,
    /// Unlike a failure, it does not pass.
    damage: Mutex<Option<Problem>>,
    /// The last run may have given out ids that it could not store.
    pub may_lack_ids: bool,
    _lock: File,
}

impl Store {
    /// On return they are on disk, or else `failure` says why not and a later call writes them.
    pub fn commit(&self, writes: Vec<Write>) {
        let mut connection = lock(&self.writer);
        let mut waiting = lock(&self.waiting);
        if !waiting.is_empty() {
            records::drop_superseded(&mut waiting, &writes);
        }
        waiting.extend(writes);
        if waiting.is_empty() {
            return;
        }
        let outcome = self.write(&mut connection, &waiting, &[]);
        let done = if outcome.is_ok() { waiting.len() } else { waiting.len().saturating_sub(MOST_WAITING) };
        waiting.drain(..done);
    }

    /// On return they are on disk, or else they are dropped.
    pub fn commit_or_refuse(&self, writes: &[Write]) -> Result<(), String> {
        let (mut connection, mut waiting) = (lock(&self.writer), lock(&self.waiting));
        self.write(&mut connection, &waiting, writes)
            .map_err(|error| self.fault().map_or(error.to_string(), |fault| fault.to_string()))?;
        waiting.clear();
        Ok(())
    }

    fn write(&self, connection: &mut Connection, first: &[Write], then: &[Write]) -> rusqlite::Result<()> {
        let write_all = |transaction: &Transaction| {
            first.iter().chain(then).try_for_each(|write| write.apply(transaction))
        };
        transact(connection, write_all).or_else(|error| {
            self.failed(connection, &error);
            transact(connection, write_all)
        })
    }

    /// Why something is not being stored.
    pub fn failure(&self) -> Option<Problem> {
        lock(&self.failure).clone()
    }

    /// Why something cannot be read or stored.
    pub fn fault(&self) -> Option<Problem> {
        let damage = lock(&self.damage).clone();
        damage.or_else(|| self.failure())
    }

    /// Whether writes fail and the reserve file could not be removed, as on a read-only disk. The next run then
    /// cannot tell that events were lost.
    pub fn fails_unmarked(&self) -> bool {
        self.failure().is_some() && open::has_reserve(&self.folder)
    }

    /// After a failure, sees whether writing works again.
    pub fn recover(&self) {
        if self.failure().is_none() && open::has_reserve(&self.folder) {
            return;
        }
        self.commit(vec![Write::state("last-recovery".to_owned(), &crate::now())]);
        let _writer = lock(&self.writer);
        if lock(&self.waiting).is_empty() {
            let lack = open::make_reserve(&self.folder).err();
            let mut failure = lock(&self.failure);
            *failure =
                lack.map(|error| failure.take().unwrap_or_else(|| open::lack_of_room(&self.folder, &error)));
        }
    }

    /// For what may be left out while the disk is full.
    fn record(&self, work: impl FnOnce(&Transaction) -> rusqlite::Result<()>) {
        let mut connection = lock(&self.writer);
        if self.failure().is_none()
            && let Err(error) = transact(&mut connection, work)
            && !self.note_if_damage(&error)
        {
            self.failed(&connection, &error);
        }
    }

    fn failed(&self, connection: &Connection, error: &rusqlite::Error) {
        self.note_if_damage(error);
        let next = match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => "free some space there, or lower --max-store-size",
            _ => "check that disk; alerts are still delivered",
        };
        *lock(&self.failure) =
            Some(Problem::new(format!("cannot write to {}: {error}", self.folder.display()), next));
        open::give_up_reserve(&self.folder);
        // After this the log is written from its start, in space that it has already.
        let _ = connection.execute_batch("PRAGMA wal_checkpoint(RESTART)");
    }

    fn read<T>(&self, work: impl FnOnce(&Transaction) -> rusqlite::Result<T>) -> Result<T, String> {
        transact(&mut lock(&self.reader), work).map_err(|error| {
            self.note_if_damage(&error);
            format!("cannot read the store: {error}")
        })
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
