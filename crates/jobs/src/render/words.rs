//! Figures as people read them.

pub const UNKNOWN: &str = "-";

pub fn or_unknown<T>(value: Option<T>, words: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| UNKNOWN.to_owned(), words)
}

pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub fn amount(value: f64) -> String {
    if value.abs() < 99.95 { format!("{value:.1}") } else { signed(value, |size| count(size.round() as u64)) }
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

pub fn duration(seconds: f64) -> String {
    signed(seconds, |seconds| match seconds {
        ..120.0 => format!("{seconds:.0} s"),
        ..7200.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{} h", amount(seconds / 3600.0)),
    })
}

fn signed(value: f64, words: impl Fn(f64) -> String) -> String {
    format!("{}{}", if value < 0.0 { "-" } else { "" }, words(value.abs()))
}

/// A difference, with its plus sign.
pub fn difference(value: f64, words: fn(f64) -> String) -> String {
    format!("{}{}", if value > 0.0 { "+" } else { "" }, words(value + 0.0))
}
