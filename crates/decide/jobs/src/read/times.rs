//! From a written time to seconds since 1970.

use jiff::{
    Timestamp,
    civil::{Date, DateTime},
    tz::Offset,
};

use super::{
    DateOrder,
    spelling::{self, BadTime},
    values::{decimal, digits},
};
use crate::{Error, Zone, calendar::DAY};

const REMEMBERED_DAYS: usize = 2048;
/// A spreadsheet's number for 1970-01-01.
const SERIAL_OF_1970: f64 = 25_569.0;

/// A time in the hour that repeats when clocks go back has two readings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub earlier: i64,
    pub later: i64,
}

impl Stamp {
    fn exact(second: i64) -> Self {
        Self { earlier: second, later: second }
    }

    #[inline]
    pub fn not_before(self, second: i64) -> i64 {
        if self.earlier >= second { self.earlier } else { self.later }
    }
}

pub struct Clock<'a> {
    zone: &'a Zone,
    order: Option<DateOrder>,
    /// The digits of a date without a change of clocks, and its midnight.
    midnights: Vec<(u32, i64)>,
}

impl<'a> Clock<'a> {
    pub fn new(zone: &'a Zone, order: Option<DateOrder>) -> Self {
        Self { zone, order, midnights: vec![(u32::MAX, 0); REMEMBERED_DAYS] }
    }

    /// `None` for sacct's words for a time that has not come.
    #[inline]
    pub fn read(&mut self, text: &[u8]) -> Result<Option<Stamp>, BadTime> {
        match self.standard(text).or_else(|| since_1970(text)) {
            Some(second) => Ok(Some(Stamp::exact(second))),
            None => self.other(text),
        }
    }

    /// `2024-03-04T08:00:00`, eight bytes at a time.
    #[inline]
    fn standard(&mut self, text: &[u8]) -> Option<i64> {
        let text: &[u8; 19] = text.try_into().ok()?;
        let date = digit_pairs(text.first_chunk()?, *b"0000-00-")?;
        let clock = digit_pairs(text.last_chunk()?, *b"00:00:00")?;
        let (day, hour, minute, second) = (digits(&text[8..10])? as u32, clock[0], clock[3], clock[6]);
        if !matches!(text[10], b'T' | b' ') || hour > 23 || minute > 59 || second > 59 {
            return None;
        }
        let (year, month) = (u32::from(date[0]) * 100 + u32::from(date[2]), u32::from(date[5]));
        let (key, place) =
            (year << 16 | month << 8 | day, (year * 372 + month * 31 + day) as usize % REMEMBERED_DAYS);
        if self.midnights[place].0 != key {
            self.midnights[place] = (key, self.even_midnight(year, month, day)?);
        }
        Some(self.midnights[place].1 + i64::from(hour) * 3600 + i64::from(minute) * 60 + i64::from(second))
    }

    /// `None` on a day on which clocks change.
    #[cold]
    fn even_midnight(&self, year: u32, month: u32, day: u32) -> Option<i64> {
        let date = Date::new(year as i16, month as i8, day as i8).ok()?;
        let (first, last) = (self.local(date.at(0, 0, 0, 0))?, self.local(date.at(23, 59, 59, 0))?);
        (last.later - first.earlier == DAY - 1 && first.later == first.earlier).then_some(first.earlier)
    }

    fn other(&self, text: &[u8]) -> Result<Option<Stamp>, BadTime> {
        const NOT_YET: [&str; 8] = ["", "0", "Unknown", "None", "N/A", "NA", "NULL", "-"];
        if NOT_YET.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(text)) {
            return Ok(None);
        }
        let stamp = match decimal(text) {
            Some(days @ 30_000.0..80_000.0) => {
                let as_if_utc = Timestamp::from_second(((days - SERIAL_OF_1970) * DAY as f64).round() as i64);
                as_if_utc.ok().and_then(|time| self.local(Offset::UTC.to_datetime(time)))
            }
            Some(seconds) => Some(Stamp::exact(seconds as i64)),
            None => match spelling::parse(text, self.order)? {
                (time, Some(offset)) => {
                    offset.to_timestamp(time).ok().map(|time| Stamp::exact(time.as_second()))
                }
                (time, None) => self.local(time),
            },
        };
        stamp.map(Some).ok_or(BadTime::Unreadable)
    }

    fn local(&self, time: DateTime) -> Option<Stamp> {
        let readings = self.zone.rules.to_ambiguous_timestamp(time);
        // For a time that the clocks skipped, both of these are the one after the gap.
        Some(Stamp {
            earlier: readings.compatible().ok()?.as_second(),
            later: readings.later().ok()?.as_second(),
        })
    }
}

/// Ten digits, as all seconds from 2001 on have.
#[inline]
fn since_1970(text: &[u8]) -> Option<i64> {
    let (high, low) = text.split_last_chunk().filter(|(high, _)| matches!(high, [b'1'..=b'9', _]))?;
    let pairs = digit_pairs(low, *b"00000000")?;
    let low = (0..4).fold(0, |number, pair| number * 100 + i64::from(pairs[2 * pair]));
    Some(digits(high)? as i64 * 100_000_000 + low)
}

/// If `text` has digits where `pattern` has `0` and else is the same: at each place, the two-digit number from there.
#[inline(always)]
fn digit_pairs(text: &[u8; 8], pattern: [u8; 8]) -> Option<[u8; 8]> {
    const HIGH_BITS: u64 = u64::from_le_bytes([0x80; 8]);
    let values = u64::from_le_bytes(*text) ^ u64::from_le_bytes(pattern);
    // Adding this sets a byte's high bit where a digit is over 9, or another byte differs at all.
    let headroom =
        (0..8).fold(0, |bytes, at| bytes | if pattern[at] == b'0' { 0x76 } else { 0x7f } << (8 * at));
    ((values | values.wrapping_add(headroom)) & HIGH_BITS == 0)
        .then(|| (values * 10 + (values >> 8)).to_le_bytes())
}

/// A date or time that a user typed.
pub fn parse_moment(text: &str, zone: &Zone) -> Result<i64, Error> {
    let stamp = Clock::new(zone, None).read(text.trim().as_bytes()).ok().flatten();
    // A bare number below this is a slip, such as 20240304, rather than a moment in 1970.
    let is_slip = decimal(text.trim().as_bytes()).is_some_and(|number| number < 1e8);
    stamp
        .filter(|stamp| !is_slip && crate::Second::new(stamp.earlier).is_some())
        .map(|stamp| stamp.earlier)
        .ok_or_else(|| {
            Error::new(
                format!("{text:?} is not a date from 1970 to 2105"),
                "write 2024-03-17, or 2024-03-17T09:00",
            )
        })
}
