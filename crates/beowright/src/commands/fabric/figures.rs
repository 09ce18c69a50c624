//! Counters and rates as the fabric's commands print them.

use fabric::counters::{Counter, Counters};

pub const UNKNOWN: &str = "?";

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

pub fn count(counters: &Counters, counter: Counter) -> String {
    let mark = if counters.is_saturated(counter) { " (saturated)" } else { "" };
    counters.get(counter).map_or_else(|| UNKNOWN.to_owned(), |count| format!("{count}{mark}"))
}

/// Each error counter that is above zero.
pub fn errors(counters: &Counters) -> String {
    let each =
        counters.errors().map(|(counter, _)| format!("{}={}", counter.name(), count(counters, counter)));
    each.collect::<Vec<_>>().join(" ")
}

/// With a decimal prefix, as in `12.5G`.
pub fn scaled(value: Option<f64>) -> String {
    let Some(value) = value else { return UNKNOWN.to_owned() };
    let prefixes = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let prefix = prefixes.into_iter().find(|&(size, _)| value >= size);
    prefix.map_or_else(|| format!("{value:.0}"), |(size, prefix)| format!("{:.1}{prefix}", value / size))
}
