//! Phrases that several rules use.

use fabric::counters::Counter;
pub use text::words::{counted, duration};

const MOST_LINES: usize = 12;

pub const NOT_LIVE: &str = "this needs a live fabric, not a saved topology";
pub const RESEAT: &str = "Reseat the cable at both ends, and clean it if it is optical. If that does not help, replace \
                          it; if a new cable does no better, try another switch port";

/// The first lines, and the number of the others.
pub fn capped(lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut lines = lines.into_iter();
    let mut kept: Vec<_> = lines.by_ref().take(MOST_LINES).collect();
    kept.extend(Some(lines.count()).filter(|&more| more > 0).map(|more| format!("and {more} more")));
    kept
}

pub fn lines(lines: impl IntoIterator<Item = String>) -> String {
    capped(lines).join("\n")
}

pub fn counts(counts: impl IntoIterator<Item = (Counter, u128)>) -> String {
    counts
        .into_iter()
        .map(|(counter, count)| format!("{} {count}", counter.name()))
        .collect::<Vec<_>>()
        .join(", ")
}
