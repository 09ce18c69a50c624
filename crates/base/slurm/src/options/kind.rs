//! The kinds of value that Slurm's parser tells apart.

use crate::parse_minutes;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    U16,
    U32,
    U64,
    Real,
    Switch,
    Time,
}

impl Kind {
    pub(super) fn named(word: &str) -> Option<Self> {
        Some(match word {
            "u16" => Self::U16,
            "u32" => Self::U32,
            "u64" => Self::U64,
            "real" => Self::Real,
            "switch" => Self::Switch,
            "time" => Self::Time,
            _ => return None,
        })
    }

    /// What Slurm wants instead of `value`, if it would refuse that.
    pub fn wanted_for(self, value: &str) -> Option<&'static str> {
        let is_one_of = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(value));
        let is_endless = is_one_of(&["UNLIMITED", "INFINITE"]);
        let fits = |number: Option<u64>, most: u64| is_endless || number.is_some_and(|number| number <= most);
        let (is_fine, wanted) = match self {
            Self::Text => return None,
            Self::U16 => (fits(whole(value), u16::MAX.into()), "a whole number up to 65535"),
            Self::U32 => (fits(count(value), u32::MAX.into()), "a whole number up to 4294967295"),
            Self::U64 => (fits(count(value), u64::MAX), "a whole number"),
            Self::Real => (is_endless || value.parse::<f64>().is_ok(), "a number"),
            Self::Switch => (is_one_of(&["yes", "no", "up", "down", "true", "false", "1", "0"]), "yes or no"),
            Self::Time => {
                (parse_minutes(value).is_ok(), "minutes, hours:minutes:seconds, days-hours or INFINITE")
            }
        };
        (!is_fine).then_some(wanted)
    }
}

/// In C's notation.
fn whole(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => u64::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

/// In C's notation, with `k` for 1024.
pub(crate) fn count(text: &str) -> Option<u64> {
    match text.strip_suffix(['k', 'K']) {
        Some(digits) => whole(digits)?.checked_mul(1024),
        None => whole(text),
    }
}
