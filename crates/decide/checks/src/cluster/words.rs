//! Figures as people say them.

/// Whether it lies ahead or behind.
pub fn duration(seconds: i64) -> String {
    text::words::duration(seconds.unsigned_abs() as f64)
}

pub fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
