//! The history of a few totals, as means over ten seconds, five minutes and an hour.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{Transaction, params};

use super::{Store, gaps::last_before_gaps};
use crate::{Time, api::Trend};

pub(super) const STEPS: [u32; 3] = [10, 300, 3600];
const MOST_POINTS: f64 = 2100.0;
/// Kept like a total whose value is its time, so that even the gap of a quick restart is known.
const STARTS: &str = "starts";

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

    pub fn record_start(&self, time: Time) {
        self.record_trends(time, &[(STARTS, Some(time))]);
    }

    /// `interval` tells, by a trend's name, how often it is read.
    pub fn trends(
        &self,
        since: Time,
        now: Time,
        interval: impl Fn(&str) -> f64,
    ) -> Result<Vec<Trend>, String> {
        let step =
            STEPS.into_iter().find(|&step| now - since <= MOST_POINTS * f64::from(step)).unwrap_or(STEPS[2]);
        self.read(|transaction| {
            // The finer steps show the gaps within a point, as far back as they are kept.
            let steps = STEPS.into_iter().filter(|&finer| finer <= step);
            let steps = steps.map(|step| Ok((step, means(transaction, step, since)?)));
            let steps = steps.collect::<rusqlite::Result<Vec<_>>>()?;
            let trend = |(name, points): (&String, &Vec<(Time, f64)>)| {
                let before_gaps = steps.iter().flat_map(|(step, all)| {
                    let times =
                        |name: &str| Vec::from_iter(all.get(name).into_iter().flatten().map(|point| point.0));
                    last_before_gaps(&times(name), &times(STARTS), f64::from(*step) + 1.5 * interval(name))
                });
                let next = before_gaps.map(|last| points.partition_point(|&(time, _)| time <= last));
                let after_gaps: BTreeSet<_> = next.filter(|at| (1..points.len()).contains(at)).collect();
                let after_gaps = after_gaps.into_iter().collect();
                Trend { name: name.clone(), points: points.clone(), step_seconds: step, after_gaps }
            };
            let chosen = steps.last().into_iter().flat_map(|(_, all)| all);
            Ok(chosen.filter(|(name, _)| *name != STARTS).map(trend).collect())
        })
    }
}

/// When `serve` has started, as far back as single sweeps are kept.
pub(super) fn starts(transaction: &Transaction, since: Time) -> rusqlite::Result<Vec<Time>> {
    let starts = means(transaction, STEPS[0], since)?.remove(STARTS).unwrap_or_default();
    Ok(starts.into_iter().map(|(_, time)| time).collect())
}

/// By name, oldest first.
fn means(
    transaction: &Transaction,
    step: u32,
    since: Time,
) -> rusqlite::Result<BTreeMap<String, Vec<(Time, f64)>>> {
    let mut query = transaction.prepare_cached(
        "SELECT name, time, sum / count FROM trends WHERE step = ? AND time > ? ORDER BY time",
    )?;
    let mut rows = query.query(params![step, since - f64::from(step)])?;
    let mut means = BTreeMap::<String, Vec<_>>::new();
    while let Some(row) = rows.next()? {
        means.entry(row.get(0)?).or_default().push((row.get(1)?, row.get(2)?));
    }
    Ok(means)
}
