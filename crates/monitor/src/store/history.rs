//! The counters' history: each sweep, and sums of five minutes and of an hour.
//!
//! A row for each port and sweep would be 63,000 rows a sweep at 10,000 hosts. So a row holds about a thousand ports.

use std::collections::BTreeMap;

use fabric::End;
use rusqlite::{Transaction, params};

use super::{
    Sample, Store,
    gaps::{self, Span},
    samples::{Packer, scatter, unpack},
    trends,
};
use crate::{Time, api::Point};

/// In seconds. 0 stands for single sweeps.
pub(super) const STEPS: [u32; 3] = [0, 300, 3600];
const PORTS_PER_SHARD: usize = 1024;
/// A longer answer comes from the next step.
const MOST_POINTS: i64 = 1000;
/// Around its gaps an answer is finer, until it has this many more points.
const MOST_EXTRA_POINTS: usize = 3000;

impl Store {
    /// `ports` is about how many samples there are.
    pub fn record_sweep(
        &self,
        subnet: &str,
        time: Time,
        ports: usize,
        samples: impl Iterator<Item = Sample>,
    ) {
        let shards = pack(ports, samples);
        if shards.iter().any(|shard| !shard.data.is_empty()) {
            self.record(|transaction| {
                insert(transaction, subnet, 0, time, &shards)?;
                STEPS.windows(2).try_for_each(|steps| sum_up(transaction, subnet, steps[0], steps[1], time))
            });
        }
    }

    pub fn history(&self, subnet: &str, end: End, since: Time) -> Result<Vec<Point>, String> {
        self.read(|transaction| {
            let mut chosen = 0;
            for (at, &step) in STEPS[..STEPS.len() - 1].iter().enumerate() {
                if count(transaction, subnet, step, since)? > MOST_POINTS {
                    chosen = at + 1;
                }
            }
            let read = |step, after, until| points(transaction, subnet, end, step, after, until);
            let mut found = read(STEPS[chosen], since, f64::MAX)?;
            // Coarser steps reach further back, and finer ones up to now.
            for (&finer, &step) in STEPS[chosen..].iter().zip(&STEPS[chosen + 1..]) {
                if reaches_back(transaction, subnet, finer, since)? {
                    break;
                }
                let start = found.first().map_or(f64::MAX, |first| first.point.time);
                let mut older = read(step, since, start + f64::from(step))?;
                let overlaps =
                    |last: &Point| last.time - last.seconds >= start - found[0].point.seconds - 1.0;
                older.pop_if(|last| last.point.time >= start && overlaps(&last.point));
                found.retain(|span| older.last().is_none_or(|last| span.point.time > last.point.time));
                found.splice(..0, older);
            }
            for &step in STEPS[..chosen].iter().rev() {
                found.extend(read(step, found.last().map_or(since, |last| last.point.time), f64::MAX)?);
            }
            let sweep = sweep_seconds(transaction, subnet)?;
            let mut found = refined(found, sweep, read)?;
            found.retain(|span| span.point.time > since);
            Ok(gaps::marked(found, sweep, &trends::starts(transaction, since)?))
        })
    }
}

/// Replaces a sum that covers a gap with its finer samples, while those are kept, so that the gap shows where it was.
fn refined(
    mut pending: Vec<Span>,
    sweep: f64,
    read: impl Fn(u32, Time, Time) -> rusqlite::Result<Vec<Span>>,
) -> rusqlite::Result<Vec<Span>> {
    let (mut done, mut room) = (Vec::new(), MOST_EXTRA_POINTS);
    while let Some(span) = pending.pop() {
        let finer = STEPS.into_iter().rfind(|&finer| finer < span.step);
        if let Some(finer) = finer.filter(|_| room > 0 && !span.is_evenly_watched(sweep)) {
            let Point { time, seconds, .. } = span.point;
            let parts = read(finer, time - f64::from(span.step), time + 1e-3)?;
            if parts.iter().map(|part| part.point.seconds).sum::<f64>() > seconds - 1e-4 {
                room = room.saturating_sub(parts.len());
                pending.extend(parts);
                continue;
            }
        }
        done.push(span);
    }
    done.reverse();
    Ok(done)
}

/// The usual time between two of the latest sweeps, or 0 without any.
fn sweep_seconds(transaction: &Transaction, subnet: &str) -> rusqlite::Result<f64> {
    let mut query = transaction.prepare_cached(
        "SELECT time FROM batches WHERE step = 0 AND subnet = ? ORDER BY time DESC LIMIT 16",
    )?;
    let times = query.query_map([subnet], |row| row.get(0))?.collect::<rusqlite::Result<Vec<Time>>>()?;
    let mut pauses: Vec<_> = times.windows(2).map(|pair| pair[0] - pair[1]).collect();
    pauses.sort_by(f64::total_cmp);
    Ok(pauses.get(pauses.len() / 3).copied().unwrap_or(0.0))
}

fn pack(ports: usize, samples: impl Iterator<Item = Sample>) -> Vec<Packer> {
    let count = ports.div_ceil(PORTS_PER_SHARD).max(1);
    let mut shards = vec![Packer::default(); count];
    samples.for_each(|sample| shards[scatter(sample.end.guid) as usize % count].push(&sample));
    shards
}

fn insert(
    transaction: &Transaction,
    subnet: &str,
    step: u32,
    time: Time,
    shards: &[Packer],
) -> rusqlite::Result<()> {
    let bytes: usize = shards.iter().map(|shard| shard.data.len()).sum();
    let mut batches = transaction.prepare_cached("INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?)")?;
    let batch = batches.insert(params![subnet, step, time, shards.len() as i64, bytes as i64])?;
    let mut rows = transaction.prepare_cached("INSERT INTO shards VALUES (?, ?, ?)")?;
    shards
        .iter()
        .zip(0..)
        .try_for_each(|(shard, number)| rows.execute(params![batch, number, shard.data]).map(drop))
}

/// Makes a batch of `coarse` for each span that has ended, from those of `fine`.
fn sum_up(
    transaction: &Transaction,
    subnet: &str,
    fine: u32,
    coarse: u32,
    now: Time,
) -> rusqlite::Result<()> {
    let mut first_open = transaction.prepare_cached(
        "SELECT min(time) FROM batches WHERE step = ?2 AND subnet = ?1
         AND time > (SELECT coalesce(max(time), 0) FROM batches WHERE step = ?3 AND subnet = ?1)",
    )?;
    let mut parts = transaction.prepare_cached(
        "SELECT data FROM batches JOIN shards ON batch = id WHERE step = ? AND subnet = ? AND time BETWEEN ? AND ?",
    )?;
    while let Some(first) =
        first_open.query_row(params![subnet, fine, coarse], |row| row.get::<_, Option<f64>>(0))?
    {
        let end = (first / f64::from(coarse)).ceil() * f64::from(coarse);
        if end >= now {
            break;
        }
        let mut sums = BTreeMap::<End, Sample>::new();
        let mut rows = parts.query(params![fine, subnet, first, end])?;
        while let Some(row) = rows.next()? {
            for sample in unpack(row.get_ref(0)?.as_blob()?) {
                sums.entry(sample.end).and_modify(|sum| sum.add(&sample)).or_insert(sample);
            }
        }
        insert(transaction, subnet, coarse, end, &pack(sums.len(), sums.into_values()))?;
    }
    Ok(())
}

fn count(transaction: &Transaction, subnet: &str, step: u32, since: Time) -> rusqlite::Result<i64> {
    let query = "SELECT count(*) FROM batches WHERE step = ? AND subnet = ? AND time > ?";
    transaction.query_row(query, params![step, subnet, since], |row| row.get(0))
}

fn reaches_back(transaction: &Transaction, subnet: &str, step: u32, time: Time) -> rusqlite::Result<bool> {
    let query = "SELECT EXISTS (SELECT 1 FROM batches WHERE step = ? AND subnet = ? AND time <= ?)";
    transaction.query_row(query, params![step, subnet, time], |row| row.get(0))
}

fn points(
    transaction: &Transaction,
    subnet: &str,
    end: End,
    step: u32,
    after: Time,
    until: Time,
) -> rusqlite::Result<Vec<Span>> {
    let mut query = transaction.prepare_cached(
        "SELECT time, data FROM batches JOIN shards ON batch = id AND shard = ? % batches.shards
         WHERE step = ? AND subnet = ? AND time > ? AND time < ? ORDER BY time",
    )?;
    let mut rows = query.query(params![scatter(end.guid), step, subnet, after, until])?;
    let mut points = Vec::new();
    while let Some(row) = rows.next()? {
        if let Some(sample) = unpack(row.get_ref(1)?.as_blob()?).find(|sample| sample.end == end) {
            let named = || sample.rises().map(|(counter, rise)| (counter.name().to_owned(), rise));
            let point = Point {
                time: row.get(0)?,
                seconds: sample.seconds(),
                rise: named().map(|(name, rise)| (name, rise.least())).collect(),
                at_least: named().filter(|(_, rise)| rise.exact().is_none()).map(|(name, _)| name).collect(),
                after_gap: false,
            };
            points.push(Span { step, point });
        }
    }
    Ok(points)
}
