//! The history of a few totals, as means over ten seconds, five minutes and an hour.

use std::collections::BTreeMap;

use rusqlite::params;

use super::Store;
use crate::{Time, api::Trend};

pub(super) const STEPS: [u32; 3] = [10, 300, 3600];
const MOST_POINTS: f64 = 2100.0;

impl Store {
    /// What is unknown is left out.
    pub fn record_trends(&self, time: Time, values: &[(&str, Option<f64>)]) {
        self.record(|transaction| {
            let mut add = transaction.prepare_cached(
                "INSERT INTO trends VALUES (?, ?, ?, ?, 1)
                 ON CONFLICT DO UPDATE SET sum = sum + excluded.sum, count = count + 1",
            )?;
            for (name, value) in values.iter().filter(|(_, value)| value.is_some_and(f64::is_finite)) {
                for step in STEPS {
                    add.execute(params![step, time - time % f64::from(step), name, value])?;
                }
            }
            Ok(())
        });
    }

    pub fn trends(&self, since: Time, now: Time) -> Result<Vec<Trend>, String> {
        let step =
            STEPS.into_iter().find(|&step| now - since <= MOST_POINTS * f64::from(step)).unwrap_or(STEPS[2]);
        self.read(|transaction| {
            let mut query = transaction.prepare_cached(
                "SELECT name, time, sum / count FROM trends WHERE step = ? AND time > ? ORDER BY time",
            )?;
            let mut rows = query.query(params![step, since - f64::from(step)])?;
            let mut trends = BTreeMap::<String, Vec<_>>::new();
            while let Some(row) = rows.next()? {
                trends.entry(row.get(0)?).or_default().push((row.get(1)?, row.get(2)?));
            }
            Ok(trends.into_iter().map(|(name, points)| Trend { name, points }).collect())
        })
    }
}
