//! Moments, and the days of a time zone.

use std::num::NonZeroU32;

use jiff::{
    Timestamp,
    civil::Date,
    tz::{Offset, TimeZone},
};

use crate::Error;

pub const DAY: i64 = 86_400;

/// A moment from 1970 to 2105. It takes four bytes, also as an `Option`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Second(NonZeroU32);

impl Second {
    pub fn new(since_1970: i64) -> Option<Self> {
        NonZeroU32::new(u32::try_from(since_1970.checked_add(1)?).ok()?).map(Self)
    }

    pub fn get(self) -> i64 {
        i64::from(self.0.get()) - 1
    }
}

/// From `since` up to, but without, `until`. Either end may be open.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Period {
    pub since: Option<i64>,
    pub until: Option<i64>,
}

impl Period {
    pub fn contains(&self, second: i64) -> bool {
        self.since.is_none_or(|since| since <= second) && self.until.is_none_or(|until| second < until)
    }

    /// The part of `from..to` that lies inside. It may be empty.
    pub(crate) fn clip(&self, from: i64, to: i64) -> (i64, i64) {
        let from = self.since.map_or(from, |since| from.max(since));
        (from, self.until.map_or(to, |until| to.min(until)).max(from))
    }
}

#[derive(Debug, Clone)]
pub struct Zone {
    pub(crate) rules: TimeZone,
    name: String,
}

impl Default for Zone {
    fn default() -> Self {
        Self { rules: TimeZone::UTC, name: "UTC".to_owned() }
    }
}

impl Zone {
    /// A name such as `Asia/Seoul`, an offset such as `+09:00`, or `local`.
    pub fn named(name: &str) -> Result<Self, Error> {
        if name == "local" {
            let rules = TimeZone::system();
            return Ok(Self { name: rules.iana_name().unwrap_or(name).to_owned(), rules });
        }
        let fixed = crate::read::offset_seconds(name).and_then(|seconds| Offset::from_seconds(seconds).ok());
        let rules = fixed.map(TimeZone::fixed).or_else(|| TimeZone::get(name).ok()).ok_or_else(|| {
            let next = "write a name such as Asia/Seoul, which needs the package tzdata, or an offset such as +09:00";
            Error::new(format!("this machine knows no time zone {name:?}"), next)
        })?;
        Ok(Self { name: rules.iana_name().unwrap_or(name).to_owned(), rules })
    }

    /// From a file such as another machine's `/etc/localtime`.
    pub fn from_tzif(name: &str, data: &[u8]) -> Option<Self> {
        Some(Self { rules: TimeZone::tzif(name, data).ok()?, name: name.to_owned() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// As in `2024-03-04 08:00`.
    pub fn minute(&self, second: i64) -> String {
        self.rules.to_datetime(timestamp(second)).strftime("%Y-%m-%d %H:%M").to_string()
    }

    fn date(&self, second: i64) -> Date {
        self.rules.to_datetime(timestamp(second)).date()
    }

    fn midnight(&self, date: Date) -> i64 {
        self.rules.to_timestamp(date.at(0, 0, 0, 0)).map_or(i64::MAX, Timestamp::as_second)
    }
}

fn timestamp(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or(Timestamp::UNIX_EPOCH)
}

/// Consecutive days or weeks, by number. Where clocks change, one is shorter or longer.
#[derive(Debug)]
pub(crate) struct Calendar {
    dates: Vec<Date>,
    /// One more than there are dates.
    starts: Vec<i64>,
    days_per_second: f64,
}

impl Calendar {
    pub fn days(zone: &Zone, first: i64, last: i64) -> Self {
        Self::new(zone, zone.date(first), last, 1)
    }

    /// Each begins on a Monday.
    pub fn weeks(zone: &Zone, first: i64, last: i64) -> Self {
        let date = zone.date(first);
        let monday = date.saturating_sub(jiff::Span::new().days(date.weekday().to_monday_zero_offset()));
        Self::new(zone, monday, last, 7)
    }

    fn new(zone: &Zone, mut date: Date, last: i64, days: i64) -> Self {
        let (mut dates, mut starts) = (Vec::new(), vec![zone.midnight(date)]);
        while dates.is_empty() || starts[dates.len()] <= last {
            dates.push(date);
            date = date.saturating_add(jiff::Span::new().days(days));
            starts.push(zone.midnight(date));
        }
        Self { dates, starts, days_per_second: 1.0 / (days * DAY) as f64 }
    }

    #[inline]
    pub fn number_of(&self, second: i64) -> usize {
        let last = self.dates.len() - 1;
        let mut number = (((second - self.starts[0]) as f64 * self.days_per_second) as usize).min(last);
        while number > 0 && second < self.starts[number] {
            number -= 1;
        }
        while number < last && second >= self.starts[number + 1] {
            number += 1;
        }
        number
    }

    pub fn bounds(&self, number: usize) -> (i64, i64) {
        (self.starts[number], self.starts[number + 1])
    }

    pub fn date(&self, number: usize) -> Date {
        self.dates[number]
    }
}
