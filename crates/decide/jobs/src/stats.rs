//! Percentiles, and whether a difference exceeds noise.

use serde::Serialize;

/// In seconds. All but the total are `None` where no job started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Waits {
    pub total: u64,
    pub mean: Option<f64>,
    pub median: Option<f64>,
    pub p95: Option<f64>,
}

impl Waits {
    pub(crate) fn of(waits: &mut [u32]) -> Self {
        let total = waits.iter().map(|&wait| u64::from(wait)).sum();
        let (mean, median) = (ratio(total as f64, waits.len() as f64), percentile(waits, 0.5));
        Self { total, mean, median, p95: percentile(waits, 0.95) }
    }
}

/// Between two values it is interpolated, as spreadsheets and NumPy do.
fn percentile(values: &mut [u32], share: f64) -> Option<f64> {
    let position = values.len().checked_sub(1)? as f64 * share;
    let (_, &mut below, rest) = values.select_nth_unstable(position as usize);
    let above = rest.iter().copied().min().unwrap_or(below);
    Some(f64::from(below) + f64::from(above - below) * position.fract())
}

pub(crate) fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

/// A ratio of two sums, such as seconds over jobs, measured in consecutive batches such as days.
///
/// Jobs that wait together wait alike, so the batch is the unit of chance, and not the job.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Estimate {
    pub value: f64,
    /// Variance and degrees of freedom. `None` with too few batches.
    spread: Option<(f64, f64)>,
}

impl Estimate {
    const FEWEST_BATCHES: usize = 3;
    const MOST_CORRELATION: f64 = 0.8;

    /// From each batch's numerator and denominator.
    pub fn of(batches: impl IntoIterator<Item = (f64, f64)>) -> Option<Self> {
        let batches: Vec<_> = batches.into_iter().filter(|batch| batch.1 > 0.0).collect();
        let weight: f64 = batches.iter().map(|batch| batch.1).sum();
        let value = ratio(batches.iter().map(|batch| batch.0).sum(), weight)?;
        let residuals: Vec<_> = batches.iter().map(|(part, whole)| part - value * whole).collect();
        let squares: f64 = residuals.iter().map(|residual| residual * residual).sum();
        let count = batches.len() as f64;
        // A backlog lasts into the next day, so batches are worth less than their number. A short series
        // understates that by about one over its length.
        let lagged: f64 = residuals.windows(2).map(|pair| pair[0] * pair[1]).sum();
        let correlation =
            (ratio(lagged, squares).unwrap_or(0.0) + 1.0 / count).clamp(0.0, Self::MOST_CORRELATION);
        let inflation = (1.0 + correlation) / (1.0 - correlation);
        let variance = squares / (weight * weight) * count / (count - 1.0) * inflation;
        let freedom = (count / inflation).max(3.0).min(count - 1.0);
        let spread = (batches.len() >= Self::FEWEST_BATCHES).then_some((variance, freedom));
        Some(Self { value, spread })
    }

    /// The 95% interval.
    pub fn interval(self) -> Option<[f64; 2]> {
        let (variance, freedom) = self.spread?;
        let margin = student_quantile(freedom) * variance.sqrt();
        Some([self.value - margin, self.value + margin])
    }

    /// Of two independent estimates, with Welch's degrees of freedom.
    fn minus(self, other: Self) -> Self {
        let spread = self.spread.zip(other.spread).map(|((a, a_freedom), (b, b_freedom))| {
            (a + b, ratio((a + b).powi(2), a * a / a_freedom + b * b / b_freedom).unwrap_or(a_freedom))
        });
        Self { value: self.value - other.value, spread }
    }
}

/// The 97.5% point of Student's t, by Fisher's series. It is within 1% from two degrees of freedom on.
fn student_quantile(freedom: f64) -> f64 {
    [1.959_96, 2.372_27, 2.822_50, 2.555_85, 1.589_53]
        .iter()
        .rev()
        .fold(0.0, |sum, term| sum / freedom + term)
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Change {
    pub before: f64,
    pub after: f64,
    pub difference: f64,
    /// Of the difference, at 95%. `None` where a side is too short to tell.
    pub interval: Option<[f64; 2]>,
    pub exceeds_noise: Option<bool>,
}

impl Change {
    pub(crate) fn between(before: Estimate, after: Estimate) -> Self {
        Self::new(before.value, after.value, after.minus(before).interval())
    }

    pub(crate) fn new(before: f64, after: f64, interval: Option<[f64; 2]>) -> Self {
        // Rounding must not make two equal figures differ.
        let slack = 1e-9 * before.abs().max(after.abs());
        let exceeds_noise = interval.map(|[low, high]| low > slack || high < -slack);
        Self { before, after, difference: after - before, interval, exceeds_noise }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_interpolated() {
        let waits = Waits::of(&mut [40, 10, 30, 20]);
        assert_eq!((waits.total, waits.mean, waits.median), (100, Some(25.0), Some(25.0)));
        assert!((waits.p95.unwrap() - 38.5).abs() < 1e-9);
        assert_eq!(Waits::of(&mut []), Waits::default());
    }

    #[test]
    fn the_quantile_agrees_with_the_tables() {
        for (freedom, quantile) in [(2.0, 4.303), (5.0, 2.571), (30.0, 2.042)] {
            assert!((student_quantile(freedom) / quantile - 1.0).abs() < 0.01, "{freedom}");
        }
    }

    #[test]
    fn days_that_only_carry_over_seldom_pass_for_a_change() {
        let mut chance = fastrand::Rng::with_seed(7);
        let mut fortnight = |shift: f64| {
            let mut level = 0.0;
            let mut day = || {
                level = 0.5 * level - chance.f64().ln();
                (level + shift, 1.0)
            };
            Estimate::of((0..24).map(|_| day()).skip(10)).unwrap()
        };
        let mut alarms = |shift| {
            (0..1000)
                .filter(|_| Change::between(fortnight(0.0), fortnight(shift)).exceeds_noise == Some(true))
                .count()
        };
        let (false_alarms, true_alarms) = (alarms(0.0), alarms(3.0));
        assert!(false_alarms <= 90 && true_alarms >= 900, "{false_alarms} and {true_alarms} of 1000");
    }
}
