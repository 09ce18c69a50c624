//! Keeps the store within its ages and its size.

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
                if !drop_oldest_batches(transaction)? {
                    kept = (kept * 3 / 4).max(LEAST_KEPT);
                    keep_newest(transaction, kept, (kept / 10).max(LEAST_KEPT))?;
                }
            }
            // Free pages are used again, so they go back only after the bound was lowered.
            if pages(transaction, "page_count")? > budget + budget / 20 {
                transaction
                    .prepare("PRAGMA incremental_vacuum")?
                    .query_map([], |_| Ok(()))?
                    .try_for_each(|page| page)?;
            }
            Ok(())
        });
    }
}

/// In bytes.
fn pages(transaction: &Transaction, pragma: &str) -> rusqlite::Result<i64> {
    transaction.pragma_query_value(None, pragma, |row| row.get::<_, i64>(0)).map(|count| count * 4096)
}

fn used(transaction: &Transaction) -> rusqlite::Result<i64> {
    Ok(pages(transaction, "page_count")? - pages(transaction, "freelist_count")?)
}

fn keep_newest(transaction: &Transaction, events: i64, resolved: i64) -> rusqlite::Result<()> {
    transaction.execute("DELETE FROM events WHERE id <= (SELECT max(id) FROM events) - ?", [events])?;
    let query = "DELETE FROM alerts WHERE id IN
                 (SELECT id FROM alerts WHERE resolved IS NOT NULL ORDER BY resolved DESC LIMIT -1 OFFSET ?)";
    transaction.execute(query, [resolved]).map(drop)
}

/// A hundredth of the step that takes most room, so that each keeps a third. False if there is none.
fn drop_oldest_batches(transaction: &Transaction) -> rusqlite::Result<bool> {
    let largest = "SELECT step, count(*) FROM batches GROUP BY step ORDER BY sum(bytes) DESC LIMIT 1";
    let largest =
        transaction.query_row(largest, [], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, i64>(1)?)));
    let Some((step, count)) = largest.optional()? else { return Ok(false) };
    let query =
        "DELETE FROM batches WHERE id IN (SELECT id FROM batches WHERE step = ? ORDER BY time LIMIT ?)";
    transaction.execute(query, [step, count / 100 + 1]).map(|_| true)
}
