//! The syntax of a set, read without expanding anything.

use crate::Error;

/// One comma-separated piece, such as `rack[1-2]n[01-04]`.
pub struct Pattern<'a> {
    pub offset: usize,
    pub parts: Vec<Part<'a>>,
}

pub enum Part<'a> {
    Text(&'a str),
    Numbers(Vec<Run>),
}

/// The numbers from `first` to `last`, padded with zeros to `width` digits.
#[derive(Clone, Copy)]
pub struct Run {
    pub first: u64,
    pub last: u64,
    pub width: usize,
}

/// Calls `visit` on each pattern, so that a caller can stop at the first one too many.
pub fn each_pattern<'a>(
    text: &'a str,
    mut visit: impl FnMut(Pattern<'a>) -> Result<(), Error>,
) -> Result<(), Error> {
    if text.bytes().all(|byte| byte == b' ') {
        return Ok(());
    }
    let mut offset = 0;
    loop {
        let (pattern, end) = pattern(text, offset)?;
        visit(pattern)?;
        if end == text.len() {
            return Ok(());
        }
        offset = end + 1;
    }
}

/// Returns the pattern at `start` and the offset of the comma, or the end, that follows it.
fn pattern(text: &str, start: usize) -> Result<(Pattern<'_>, usize), Error> {
    let (offset, _) = skip_spaces(start, &text[start..]);
    let mut parts = Vec::new();
    let mut at = offset;
    loop {
        let stop = text[at..].find(['[', ']', ',']).map_or(text.len(), |found| at + found);
        let literal = &text[at..stop];
        match text.as_bytes().get(stop) {
            Some(b'[') => {
                let close = closing_bracket(text, stop)?;
                parts.push(Part::Text(literal));
                parts.push(Part::Numbers(runs(stop + 1, &text[stop + 1..close])?));
                at = close + 1;
            }
            Some(b']') => return Err(Error::new(stop, "this `]` closes no `[`")),
            _ if parts.is_empty() && literal.is_empty() => {
                let comma = if stop == text.len() { start.saturating_sub(1) } else { stop };
                return Err(Error::new(comma, "a name is missing next to this comma"));
            }
            _ => {
                parts.push(Part::Text(literal.trim_end_matches(' ')));
                return Ok((Pattern { offset, parts }, stop));
            }
        }
    }
}

fn closing_bracket(text: &str, open: usize) -> Result<usize, Error> {
    let next = text[open + 1..].find(['[', ']']).map(|found| open + 1 + found);
    match next {
        Some(close) if text.as_bytes()[close] == b']' => Ok(close),
        Some(inner) => Err(Error::new(inner, "brackets cannot nest; close the first with `]`")),
        None => Err(Error::new(open, "this `[` is never closed with `]`")),
    }
}

fn runs(mut offset: usize, list: &str) -> Result<Vec<Run>, Error> {
    let mut runs = Vec::new();
    for piece in list.split(',') {
        runs.push(run(offset, piece)?);
        offset += piece.len() + 1;
    }
    Ok(runs)
}

fn run(offset: usize, text: &str) -> Result<Run, Error> {
    let (low, high, high_offset) = match text.split_once('-') {
        Some((low, high)) => (low, high, offset + low.len() + 1),
        None => (text, text, offset),
    };
    let (first, width) = number(offset, low)?;
    let (last, last_width) = number(high_offset, high)?;
    if last < first {
        let message = format!(
            "the range {first:0width$}-{last:0last_width$} runs backwards; write the lower number first"
        );
        return Err(Error::new(offset, message));
    }
    if last_width > digits(last) && last_width != width {
        return Err(Error::new(offset, "pad both ends of a range alike, as in [01-09]"));
    }
    Ok(Run { first, last, width })
}

/// Returns the value and how many digits it is written with.
fn number(offset: usize, text: &str) -> Result<(u64, usize), Error> {
    const MAX_DIGITS: usize = 19;
    let (offset, text) = skip_spaces(offset, text);
    let text = text.trim_end_matches(' ');
    if let Some((at, found)) = text.char_indices().find(|(_, c)| !c.is_ascii_digit()) {
        let message = format!("brackets hold numbers and ranges, as in [1-3,7], not {found:?}");
        return Err(Error::new(offset + at, message));
    }
    match text.parse() {
        Ok(value) if text.len() <= MAX_DIGITS => Ok((value, text.len())),
        _ if text.is_empty() => Err(Error::new(offset, "a number is missing, as in [1-3,7]")),
        _ => Err(Error::new(offset, "this number is too large for a range")),
    }
}

fn skip_spaces(offset: usize, text: &str) -> (usize, &str) {
    let rest = text.trim_start_matches(' ');
    (offset + text.len() - rest.len(), rest)
}

pub fn digits(number: u64) -> usize {
    number.checked_ilog10().map_or(1, |log| log as usize + 1)
}
