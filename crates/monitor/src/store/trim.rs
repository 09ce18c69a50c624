//! Keeps the store within its ages and its size.

use std::time::{Duration, Instant};

use rusqlite::{OptionalExtension, Transaction, params};

use super::{
    Store, history,
    open::{LOG_BYTES, RESERVE_BYTES},
    transact, trends,
};
use crate::{HOUR, Time, lock};

/// For each step, from the finest.
const AGES: [f64; 3] = [6.0 * HOUR, 7.0 * 24.0 * HOUR, 400.0 * 24.0 * HOUR];
const MOST_EVENTS: i64 = 100_000;
const MOST_RESOLVED: i64 = 10_000;
/// Of events and of resolved alerts, however small the store must be.
const LEAST_KEPT: i64 = 100;
/// How long one trimming may go on while the store is failing.
const LONGEST_RESCUE: Duration = Duration::from_millis(250);

impl Store {
    /// For the database's pages. The rest is for the log, the reserve, and what comes before the next trimming.
    fn budget(&self) -> i64 {
        ((self.max_bytes - 2 * LOG_BYTES - RESERVE_BYTES as u64) / 10 * 9).min(1 << 60) as i64
    }

    pub fn trim_if_large(&self, now: Time) {
        let is_large = transact(&mut lock(&self.writer), used).is_ok_and(|used| used > self.budget());
        if is_large {
            self.trim(now);
        }
    }

    pub fn trim(&self, now: Time) {
        if self.failure().is_some() {
            return self.trim_in_steps(now);
        }
        let budget = self.budget();
        self.record(|transaction| {
            for ((batch_step, trend_step), age) in history::STEPS.into_iter().zip(trends::STEPS).zip(AGES) {
                transaction.execute(
                    "DELETE FROM batches WHERE step = ? AND time < ?",
                    params![batch_step, now - age],
                )?;
                transaction.execute(
                    "DELETE FROM trends WHERE step = ? AND time < ?",
                    params![trend_step, now - age],
                )?;
            }
            keep_newest(transaction, MOST_EVENTS, MOST_RESOLVED)?;
            let mut kept = MOST_EVENTS;
            while used(transaction)? > budget && kept > LEAST_KEPT {
                if !drop_oldest_batches(transaction, i64::MAX)? {
                    kept = (kept * 3 / 4).max(LEAST_KEPT);
                    keep_newest(transaction, kept, (kept / 10).max(LEAST_KEPT))?;
                }
            }
            // Free pages are used again, so they go back only after the bound was lowered.
            if pages(transaction, "page_count")? > budget + budget / 20 {
                give_back(transaction, "PRAGMA incremental_vacuum")?;
            }
            Ok(())
        });
    }

    /// On a full disk the log cannot grow, so each step is small and starts it anew. The next call goes on.
    fn trim_in_steps(&self, now: Time) {
        let (started, budget) = (Instant::now(), self.budget());
        while started.elapsed() < LONGEST_RESCUE {
            let mut connection = lock(&self.writer);
            if !transact(&mut connection, |transaction| trim_a_little(transaction, budget, now))
                .unwrap_or(false)
            {
                break;
            }
            let _ = connection.execute_batch("PRAGMA wal_checkpoint(RESTART)");
        }
    }
}

/// False if nothing is left to do. What is within the ages and the bound stays, since another may have filled the disk.
fn trim_a_little(transaction: &Transaction, budget: i64, now: Time) -> rusqlite::Result<bool> {
    for (step, age) in history::STEPS.into_iter().zip(AGES) {
        let query =
            "DELETE FROM batches WHERE id IN (SELECT id FROM batches WHERE step = ? AND time < ? LIMIT 1)";
        if transaction.execute(query, params![step, now - age])? > 0 {
            return Ok(true);
        }
    }
    if used(transaction)? > budget && drop_oldest_batches(transaction, 1)? {
        return Ok(true);
    }
    let has_spare_pages = pages(transaction, "freelist_count")? > RESERVE_BYTES as i64 / 4;
    if has_spare_pages {
        give_back(transaction, "PRAGMA incremental_vacuum(32)")?;
    }
    Ok(has_spare_pages)
}

/// The pragma frees a page for each row that is read.
fn give_back(transaction: &Transaction, pragma: &str) -> rusqlite::Result<()> {
    transaction.prepare(pragma)?.query_map([], |_| Ok(()))?.try_for_each(|page| page)
}

/// In bytes.
fn pages(transaction: &Transaction, pragma: &str) -> rusqlite::Result<i64> {
    transaction.pragma_query_value(None, pragma, |row| row.get::<_, i64>(0)).map(|count| count * 4096)
}

fn used(transaction: &Transaction) -> rusqlite::Result<i64> {
    Ok(pages(transaction, "page_count")? - pages(transaction, "freelist_count")?)
}

fn keep_newest(transaction: &Transaction, events: i64, resolved: i64) -> rusqlite::Result<()> {
    let query = "DELETE FROM events WHERE id <= (SELECT id FROM events ORDER BY id DESC LIMIT 1 OFFSET ?)";
    transaction.execute(query, [events])?;
    let query = "DELETE FROM alerts WHERE id IN
                 (SELECT id FROM alerts WHERE resolved IS NOT NULL ORDER BY resolved DESC LIMIT -1 OFFSET ?)";
    transaction.execute(query, [resolved]).map(drop)
}

/// A hundredth of the step that takes most room, so that each keeps a third. False if there is none.
fn drop_oldest_batches(transaction: &Transaction, most: i64) -> rusqlite::Result<bool> {
    let largest = "SELECT step, count(*) FROM batches GROUP BY step ORDER BY sum(bytes) DESC LIMIT 1";
    let largest =
        transaction.query_row(largest, [], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, i64>(1)?)));
    let Some((step, count)) = largest.optional()? else { return Ok(false) };
    let query =
        "DELETE FROM batches WHERE id IN (SELECT id FROM batches WHERE step = ? ORDER BY time LIMIT ?)";
    transaction.execute(query, [step, most.min(count / 100 + 1)]).map(|_| true)
}
