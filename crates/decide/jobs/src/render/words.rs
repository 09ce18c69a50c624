//! Figures as people read them.

pub use text::words::{amount, count, duration};

pub const UNKNOWN: &str = "-";

pub fn or_unknown<T>(value: Option<T>, words: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| UNKNOWN.to_owned(), words)
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// A difference, with its plus sign.
pub fn difference(value: f64, words: fn(f64) -> String) -> String {
    format!("{}{}", if value > 0.0 { "+" } else { "" }, words(value + 0.0))
}
