//! Where a line over time must break, since nothing was read.

use crate::{Time, api::Point};

/// A point of a port's history, with the step that it comes from. 0 is a single sweep.
pub struct Span {
    pub step: u32,
    pub point: Point,
}

impl Span {
    /// Whether it is a sum of about as many seconds as it stands for. Sweeps do not end on its borders.
    pub fn is_evenly_watched(&self, sweep: f64) -> bool {
        self.step == 0 || (self.point.seconds - f64::from(self.step)).abs() <= 1.1 * sweep
    }
}

/// Sets `after_gap`. `sweep` is the usual time between two sweeps.
pub fn marked(mut spans: Vec<Span>, sweep: f64, starts: &[Time]) -> Vec<Point> {
    for at in 1..spans.len() {
        let (Span { step, point }, before) = (&spans[at], &spans[at - 1]);
        let (step, distance) = (f64::from(*step), point.time - before.point.time);
        let is_after_gap = if step > 0.0 {
            distance - point.seconds.min(step) > (1.1 * sweep).max(step / 8.0)
        } else {
            // A long span holds the total of an outage, and cannot say when within it the counters rose.
            let beside =
                [Some(before), spans.get(at + 1)].into_iter().flatten().filter(|span| span.step == 0);
            let usual = beside.map(|span| span.point.seconds).reduce(f64::min).unwrap_or(0.0).max(sweep);
            distance - point.seconds > (point.seconds / 2.0).max(0.5) || point.seconds > 2.5 * usual + 1.0
        };
        let has_restarted = starts.iter().any(|start| (before.point.time..point.time).contains(start));
        spans[at].point.after_gap = is_after_gap || has_restarted;
    }
    spans.into_iter().map(|span| span.point).collect()
}

/// Those of `times` that a pause of over `longest` follows, or one of the `starts` of `serve`.
pub fn last_before_gaps(times: &[Time], starts: &[Time], longest: f64) -> Vec<Time> {
    let before_pauses = times.windows(2).filter(|pair| pair[1] - pair[0] > longest).map(|pair| pair[0]);
    let before = |start| times[..times.partition_point(|time| time < start)].last().copied();
    before_pauses.chain(starts.iter().filter_map(before)).collect()
}

#[cfg(test)]
mod tests {
    use fabric::{
        End, Guid,
        counters::{Change, Counter, Counters, Reading},
    };

    use super::*;
    use crate::{
        HOUR, lock,
        store::{Sample, Store},
    };

    const PORT: End = End { guid: Guid(1), port: 1 };
    /// On the hour.
    const START: Time = 1_800_000_000.0;

    fn store(folder: &tempfile::TempDir) -> Store {
        let store = Store::open(folder.path(), 100 << 20).unwrap();
        lock(&store.writer).execute_batch("PRAGMA synchronous = OFF").unwrap();
        store
    }

    /// The counter fills up if `errors` is 65,535, and without them it is full.
    fn sweep(store: &Store, second: u32, seconds: f64, errors: Option<u64>) {
        let (time, mut rise) = (START + f64::from(second), Counters::default());
        rise.record(Counter::RcvErrors, 0, 65_535);
        errors.into_iter().for_each(|errors| rise.record(Counter::SymbolError, errors, 65_535));
        let now = Reading { end: PORT, time, counters: rise, failure: None };
        store.record_sweep("ib", time, 1, Sample::of(&Change { now, seconds, rise }).into_iter());
    }

    /// Each as the seconds of the points around it.
    fn gaps(points: &[Point]) -> Vec<[f64; 2]> {
        let around = points.windows(2).filter(|pair| pair[1].after_gap);
        around.map(|pair| [pair[0].time - START, pair[1].time - START]).collect()
    }

    #[test]
    fn gaps_keep_their_places_among_over_a_thousand_sweeps() {
        let folder = tempfile::tempdir().unwrap();
        let store = store(&folder);
        // Two restarts with one sweep between them, and then a source that fails for 100 seconds.
        let watched = (2..=1000).step_by(2).chain([1020]).chain((1040..=2000).step_by(2));
        watched.for_each(|second| sweep(&store, second, 2.0, Some(1)));
        sweep(&store, 2100, 100.0, Some(1));
        (2102..=3000).step_by(2).for_each(|second| sweep(&store, second, 2.0, Some(1)));
        let points = store.history("ib", PORT, START).unwrap();
        assert!(points.len() < 500, "{}", points.len());
        assert_eq!(gaps(&points)[..2], [[1000.0, 1020.0], [1020.0, 1040.0]]);
        assert_eq!(points.iter().map(|point| point.rise["symbol_error"]).sum::<u64>(), 1433);

        store.record_start(START + 2500.2);
        let recent = store.history("ib", PORT, START + 1900.0).unwrap();
        assert_eq!(gaps(&recent), [[2000.0, 2100.0], [2500.0, 2502.0]]);
    }

    #[test]
    fn a_counter_that_fills_up_is_a_lower_bound_and_then_unknown_also_in_sums() {
        let folder = tempfile::tempdir().unwrap();
        let store = store(&folder);
        for second in 1..=1201 {
            let errors = [(400, Some(0)), (401, Some(65_535)), (u32::MAX, None)];
            sweep(&store, second, 1.0, errors.into_iter().find(|&(until, _)| second <= until).unwrap().1);
        }
        let points = store.history("ib", PORT, START).unwrap();
        let told = |point: &Point| (point.rise.get("symbol_error").copied(), point.at_least.len());
        assert_eq!(
            points.iter().map(told).collect::<Vec<_>>()[..3],
            [(Some(0), 0), (Some(65_535), 1), (None, 0)]
        );
        assert_eq!(gaps(&points).len(), 0);
    }

    #[test]
    fn a_trend_breaks_at_a_quick_restart_and_at_an_outage_within_a_point() {
        let folder = tempfile::tempdir().unwrap();
        let store = store(&folder);
        store.record_start(START + 104.0);
        for second in (0..1500).step_by(5).filter(|second| !(700..760).contains(second)) {
            store.record_trends(START + f64::from(second), &[("jobs_running", Some(1.0))]);
        }
        let after_gaps = |seconds: f64| {
            let [trend] = &store.trends(START + 1500.0 - seconds, START + 1500.0, |_| 5.0).unwrap()[..]
            else {
                panic!("the starts are no trend")
            };
            trend.after_gaps.iter().map(|&at| trend.points[at].0 - START).collect::<Vec<_>>()
        };
        assert_eq!(after_gaps(HOUR), [100.0, 760.0]);
        assert_eq!(after_gaps(24.0 * HOUR), [300.0, 900.0]);
    }
}
