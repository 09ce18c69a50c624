//! Counts, sizes and durations as Slurm prints them.

use crate::{Limit, Resources};

/// Digits and nothing else.
#[inline]
pub fn digits(text: &[u8]) -> Option<u64> {
    let (number, rest) = leading_digits(text)?;
    rest.is_empty().then_some(number)
}

#[inline]
pub fn leading_digits(text: &[u8]) -> Option<(u64, &[u8])> {
    let (mut number, mut length) = (0_u64, 0);
    while let Some(digit) = text.get(length).map(|byte| byte.wrapping_sub(b'0')).filter(|&digit| digit < 10) {
        number = number.wrapping_mul(10).wrapping_add(digit.into());
        length += 1;
    }
    (1..=18).contains(&length).then(|| (number, &text[length..]))
}

/// A whole number, also with a spreadsheet's `1,024`, `4.00` or `1.6E+01`, or with Slurm's `1.50K`.
#[inline]
pub fn count(text: &[u8]) -> Option<u32> {
    u32::try_from(digits(text).or_else(|| spelled_count(text))?).ok()
}

#[cold]
fn spelled_count(text: &[u8]) -> Option<u64> {
    if let [number @ .., unit @ (b'K' | b'M')] = text {
        return Some((decimal(number)? * if *unit == b'K' { 1024.0 } else { 1024.0 * 1024.0 }).round() as u64);
    }
    let text = std::str::from_utf8(text).ok()?;
    if let Some((mantissa, exponent)) = text.split_once("E+") {
        let (ones, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
        // With too few digits, it has been rounded.
        let (whole, rest) = fraction.split_at_checked(exponent.parse().ok()?)?;
        return rest.bytes().all(|digit| digit == b'0').then(|| digits([ones, whole].concat().as_bytes()))?;
    }
    let whole = match text.rsplit_once(['.', ',']) {
        Some((whole, "0" | "00")) => whole,
        _ => text,
    };
    let groups: Vec<_> = whole.split([',', '.', ' ', '\'', '’', '\u{a0}', '\u{202f}']).collect();
    groups[1..].iter().all(|group| group.len() == 3).then(|| digits(groups.concat().as_bytes()))?
}

pub fn decimal(text: &[u8]) -> Option<f64> {
    let (whole, rest) = leading_digits(text)?;
    match rest {
        [] => Some(whole as f64),
        [b'.' | b',', fraction @ ..] => {
            Some(whole as f64 + digits(fraction)? as f64 / 10_f64.powi(fraction.len() as i32))
        }
        _ => None,
    }
}

/// MiB, unless it has a unit.
#[inline]
pub fn mebibytes(text: &[u8]) -> Option<u32> {
    let (number, kibibytes) = match text {
        [number @ .., b'K' | b'k'] => (number, 1_u64),
        [number @ .., b'M' | b'm'] => (number, 1 << 10),
        [number @ .., b'G' | b'g'] => (number, 1 << 20),
        [number @ .., b'T' | b't'] => (number, 1 << 30),
        [number @ .., b'P' | b'p'] => (number, 1 << 40),
        number => (number, 1 << 10),
    };
    match digits(number) {
        Some(whole) => u32::try_from(whole.checked_mul(kibibytes)?.div_ceil(1024)).ok(),
        None => Some((decimal(number)? * kibibytes as f64 / 1024.0).round() as u32),
    }
}

/// Seconds in `[DAYS-]HH:MM:SS`, and in nothing that a spreadsheet makes of it, such as `2:00` or `1:00:00 PM`.
#[inline]
pub fn whole_duration(text: &[u8]) -> Option<u64> {
    matches!(text, [.., b':', _, _, b':', _, b'0'..=b'9']).then(|| duration(text))?
}

/// Seconds in `[DAYS-][HH:]MM:SS`.
#[inline]
pub fn duration(text: &[u8]) -> Option<u64> {
    // Most are under a day, and each row has two.
    if let &[h, hh, b':', m, mm, b':', s, ss] = text {
        let digits = [h, hh, m, mm, s, ss].map(|byte| u64::from(byte.wrapping_sub(b'0')));
        if digits.iter().all(|&digit| digit < 10) {
            return Some(
                digits.iter().zip([36_000, 3600, 600, 60, 10, 1]).map(|(digit, unit)| digit * unit).sum(),
            );
        }
    }
    let small = |text| leading_digits(text).filter(|&(number, _)| number <= u32::MAX.into());
    let (days, (first, rest)) = match small(text)? {
        (days, [b'-', clock @ ..]) => (days, small(clock)?),
        clock => (0, clock),
    };
    let seconds = match small(rest.strip_prefix(b":")?)? {
        (minutes, [b':', rest @ ..]) => first * 3600 + minutes * 60 + small(rest)?.0,
        (seconds, [] | [b'.', ..]) => first * 60 + seconds,
        _ => return None,
    };
    Some(days * 86_400 + seconds)
}

/// A bare number is minutes.
#[inline]
pub fn limit(text: &[u8]) -> Limit {
    match duration(text).or_else(|| Some(u64::from(count(text)?) * 60)) {
        Some(seconds) => Limit::of_seconds(seconds),
        None if [&b"UNLIMITED"[..], b"Partition_"].iter().any(|word| text.starts_with(word)) => Limit::OPEN,
        None => Limit::UNKNOWN,
    }
}

/// The resources in `cpu=8,gres/gpu=2,mem=64G`, and the GPUs' model if all are of one.
#[inline]
pub fn tres(mut text: &[u8]) -> Option<(Resources, &[u8])> {
    let (mut found, mut gpus) = (Resources::default(), Gpus::default());
    while !text.is_empty() {
        // The usual keys are known by their first bytes, which spares a search for each `=`.
        let rest = match text {
            [b'c', b'p', b'u', b'=', rest @ ..] => take(rest, &mut found.cpus, count)?,
            [b'm', b'e', b'm', b'=', rest @ ..] => take(rest, &mut found.memory_mib, mebibytes)?,
            [b'n', b'o', b'd', b'e', b'=', rest @ ..] => take(rest, &mut found.nodes, count)?,
            [b'b', b'i', b'l', b'l', b'i', b'n', b'g', b'=', rest @ ..] => until(rest, b',').1,
            [b'g', b'r', b'e', b's', b'/', b'g', b'p', b'u', b'=', rest @ ..] => {
                take(rest, &mut gpus.total, count)?
            }
            [b'g', b'r', b'e', b's', b'/', b'g', b'p', b'u', b':', rest @ ..] => {
                let (item, rest) = until(rest, b',');
                let (model, number) = until(item, b'=');
                gpus.add(model, count(number)?);
                rest
            }
            _ => {
                let (item, rest) = until(text, b',');
                item.contains(&b'=').then_some(rest)?
            }
        };
        text = rest;
    }
    Some((Resources { gpus: gpus.count(), ..found }, gpus.model()))
}

#[inline]
fn take<'a>(text: &'a [u8], into: &mut u32, parse: impl Fn(&[u8]) -> Option<u32>) -> Option<&'a [u8]> {
    let (value, rest) = until(text, b',');
    *into = parse(value)?;
    Some(rest)
}

/// What stands before and after the first `mark`.
#[inline]
pub fn until(text: &[u8], mark: u8) -> (&[u8], &[u8]) {
    text.iter().position(|&byte| byte == mark).map_or((text, &[]), |at| (&text[..at], &text[at + 1..]))
}

/// The GPUs in `gpu:2` or `gpu:v100:2`, as sacct gave them before 20.11.
pub fn gres(text: &[u8]) -> (u32, &[u8]) {
    let mut gpus = Gpus::default();
    for item in text.split(|&byte| byte == b',') {
        let parts: Vec<_> = until(item, b'(').0.split(|&byte| byte == b':').collect();
        match parts.iter().position(|&part| part == b"gpu").map(|at| &parts[at + 1..]) {
            Some([]) => gpus.total = 1,
            Some([number]) if count(number).is_some() => gpus.total = count(number).unwrap_or(0),
            Some([model]) => gpus.add(model, 1),
            Some([model, number, ..]) => gpus.add(model, count(number).unwrap_or(0)),
            None => {}
        }
    }
    (gpus.count(), gpus.model())
}

/// Entries with a model repeat the total, and stand in for it where it is missing.
#[derive(Default)]
pub struct Gpus<'a> {
    pub total: u32,
    with_model: u32,
    models: u32,
    model: &'a [u8],
}

impl<'a> Gpus<'a> {
    pub fn add(&mut self, model: &'a [u8], count: u32) {
        self.with_model = self.with_model.saturating_add(count);
        self.models += 1;
        self.model = model;
    }

    pub fn count(&self) -> u32 {
        if self.total > 0 { self.total } else { self.with_model }
    }

    pub fn model(&self) -> &'a [u8] {
        if self.models == 1 { self.model } else { &[] }
    }
}
