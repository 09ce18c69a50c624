//! Job ids as sacct prints them.

use super::values::{count, digits, leading_digits, until};
use crate::JobId;

#[derive(Debug, PartialEq, Eq)]
pub enum Id {
    Job(JobId),
    Step,
    /// Of an array, which have not started.
    Tasks(u32, Tasks),
    /// Its end is missing, so only this number is known.
    Cut(u32),
}

#[inline]
pub fn parse(text: &[u8]) -> Option<Id> {
    let small = |number| u32::try_from(number).ok();
    let (number, rest) = leading_digits(text)?;
    let number = small(number)?;
    Some(match rest {
        [] => Id::Job(JobId::plain(number)),
        // A spreadsheet's thousands, and its rounding.
        [b'.', more @ ..] if more.contains(&b'.') => Id::Job(JobId::plain(count(text)?)),
        [b'.', .., b'E', b'+', _, _] => return None,
        [b'.', ..] => Id::Step,
        [b'_', b'[', ranges @ .., b']'] => {
            Tasks::parse(ranges).map_or(Id::Cut(number), |tasks| Id::Tasks(number, tasks))
        }
        [b'_' | b'+', ..] if rest.contains(&b'.') && !rest.contains(&b'[') => Id::Step,
        [.., b'+'] | [b'_', b'[', ..] => Id::Cut(number),
        [b'_', task @ ..] => Id::Job(JobId::task(number, small(digits(task)?)?)),
        // Components have consecutive ids, by which other formats know them.
        [b'+', offset @ ..] => Id::Job(JobId::plain(number.checked_add(small(digits(offset)?)?)?)),
        // A spreadsheet's decimal comma.
        [b',', _] | [b',', _, _] => Id::Step,
        _ => Id::Job(JobId::plain(count(text)?)),
    })
}

/// Whether its row may be a step, which only the job before it would show.
pub fn may_be_step(text: &[u8]) -> bool {
    matches!(parse(text), Some(Id::Step | Id::Cut(_)))
}

/// Each range is first, last and step.
#[derive(Debug, PartialEq, Eq)]
pub struct Tasks(Vec<(u32, u32, u32)>);

impl Tasks {
    /// As in `1,4,10-20:2%3`, where `%3` only limits how many run at once.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let number = |text| u32::try_from(digits(text)?).ok();
        let range = |text| {
            let (ends, step) = until(text, b':');
            let (first, last) = until(ends, b'-');
            let first = number(first)?;
            let last = if last.is_empty() { first } else { number(last)? };
            let step = if step.is_empty() { 1 } else { number(step)? };
            (first <= last && step > 0).then_some((first, last, step))
        };
        until(text, b'%').0.split(|&byte| byte == b',').map(range).collect::<Option<_>>().map(Self)
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|&(first, last, step)| u64::from((last - first) / step) + 1).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().flat_map(|&(first, last, step)| (first..=last).step_by(step as usize))
    }
}
