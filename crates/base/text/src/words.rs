//! Figures as people say them.

/// Such as `1 node` or `3 nodes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// With a comma between thousands.
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// With a tenth while it is small.
pub fn amount(value: f64) -> String {
    if value.abs() < 99.95 { format!("{value:.1}") } else { signed(value, |size| count(size.round() as u64)) }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_has_the_unit_that_suits_it() {
        let said = [0.0, 119.0, -600.0, 7200.0, 4_000_000.0].map(duration);
        assert_eq!(said, ["0 s", "119 s", "-10.0 min", "2.0 h", "1,111 h"]);
    }
}
