//! Times as `SLURM_TIME_FORMAT`, spreadsheets and people spell them.

use jiff::{civil::DateTime, tz::Offset};

use super::values::leading_digits;

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/// How to read `03/04/2024`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

impl DateOrder {
    /// From a date in `text` that can be read in one way only.
    pub(crate) fn evident_in(text: &[u8]) -> Option<Self> {
        let begins_number =
            |at: &usize| text[*at].is_ascii_digit() && (*at == 0 || !text[at - 1].is_ascii_alphanumeric());
        let order = |at: usize| {
            let (first, [mark @ (b'/' | b'-'), rest @ ..]) = leading_digits(&text[at..])? else {
                return None;
            };
            let (second, rest) = leading_digits(rest)?;
            let (_, [b' ', clock @ ..]) = leading_digits(rest.strip_prefix(&[*mark])?)? else { return None };
            match (first, second, leading_digits(clock)?.1.first()?) {
                (13..=31, 1..=12, b':') => Some(Self::DayFirst),
                (1..=12, 13..=31, b':') => Some(Self::MonthFirst),
                _ => None,
            }
        };
        (0..text.len()).filter(begins_number).find_map(order)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BadTime {
    Unreadable,
    /// Day and month could be either way round.
    Ambiguous,
}

/// Seconds east in `Z`, `UTC`, `+09`, `+0900` or `+09:00`.
pub fn offset_seconds(text: &str) -> Option<i32> {
    if ["Z", "UTC", "GMT"].iter().any(|name| text.eq_ignore_ascii_case(name)) {
        return Some(0);
    }
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let digits = text.strip_prefix(['+', '-'])?.replacen(':', "", 1);
    let number = super::values::digits(digits.as_bytes()).filter(|_| digits.len() <= 4)? as i32;
    let (hours, minutes) = if digits.len() <= 2 { (number, 0) } else { (number / 100, number % 100) };
    (hours < 24 && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60))
}

pub fn parse(text: &[u8], order: Option<DateOrder>) -> Result<(DateTime, Option<Offset>), BadTime> {
    let parts = std::str::from_utf8(text).ok().and_then(Parts::of).ok_or(BadTime::Unreadable)?;
    let (year, month, day) = parts.date(order)?;
    let [hour, minute, second] = parts.clock;
    let small = |number: u32| i8::try_from(number).map_err(|_| BadTime::Unreadable);
    let year = i16::try_from(year).map_err(|_| BadTime::Unreadable)?;
    let time =
        DateTime::new(year, small(month)?, small(day)?, small(hour)?, small(minute)?, small(second)?, 0);
    Ok((time.map_err(|_| BadTime::Unreadable)?, parts.offset))
}

#[derive(Default)]
struct Parts {
    numbers: Vec<u32>,
    named_month: Option<u32>,
    is_dotted: bool,
    clock: [u32; 3],
    offset: Option<Offset>,
}

impl Parts {
    fn of(text: &str) -> Option<Self> {
        let mut parts = Self::default();
        let Some(colon) = text.find(':') else { return parts.add_words(text).map(|()| parts) };
        let clock_start = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len();
        let (before, rest) = text.split_at(clock_start);
        let (clock, after) = rest
            .split_at(rest.find(|c: char| !c.is_ascii_digit() && c != ':' && c != '.').unwrap_or(rest.len()));
        let mut numbers = clock.split('.').next()?.split(':').map(|number| number.parse().ok());
        parts.clock = [numbers.next()??, numbers.next()??, numbers.next().unwrap_or(Some(0))?];
        parts.is_dotted = before.contains('.');
        parts.add_words(before.strip_suffix('T').unwrap_or(before))?;
        for word in after.split_whitespace() {
            match offset_seconds(word) {
                Some(seconds) => parts.offset = Some(Offset::from_seconds(seconds).ok()?),
                None => parts.add_words(word)?,
            }
        }
        Some(parts)
    }

    fn add_words(&mut self, text: &str) -> Option<()> {
        let is_gap = |c: char| c.is_whitespace() || "-/.,年月日년월일".contains(c);
        for word in text.split(is_gap).filter(|word| !word.is_empty()) {
            let is_short_for =
                |name: &&str| word.get(..3).is_some_and(|start| start.eq_ignore_ascii_case(name));
            let hour = self.clock[0];
            if let Ok(number) = word.parse() {
                self.numbers.push(number);
            } else if let Some(month) = MONTHS.iter().position(is_short_for) {
                self.named_month = Some(month as u32 + 1);
            } else if word.eq_ignore_ascii_case("am") || word == "오전" {
                self.clock[0] = hour % 12;
            } else if word.eq_ignore_ascii_case("pm") || word == "오후" {
                self.clock[0] = hour % 12 + 12;
            } else if !WEEKDAYS.iter().any(is_short_for) {
                return None;
            }
        }
        Some(())
    }

    /// Year, month and day.
    fn date(&self, order: Option<DateOrder>) -> Result<(u32, u32, u32), BadTime> {
        let full = |year| match year {
            0..70 => year + 2000,
            70..100 => year + 1900,
            _ => year,
        };
        let order = order.or(self.is_dotted.then_some(DateOrder::DayFirst));
        match (&self.numbers[..], self.named_month, order) {
            (&[year @ 100..=9999, day], Some(month), _) => Ok((year, month, day)),
            (&[day, year], Some(month), _) => Ok((full(year), month, day)),
            (&[year @ 100..=9999, month, day], None, _) => Ok((year, month, day)),
            (&[day, month, year], None, Some(DateOrder::DayFirst)) => Ok((full(year), month, day)),
            (&[month, day, year], None, Some(DateOrder::MonthFirst)) => Ok((full(year), month, day)),
            (&[_, _, _], None, None) => Err(BadTime::Ambiguous),
            _ => Err(BadTime::Unreadable),
        }
    }
}
