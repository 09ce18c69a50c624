use std::borrow::Cow;

/// Why no spelling makes Slurm read `value` back, if that is so.
pub fn unquotable(value: &str) -> Option<&'static str> {
    if value.contains(char::is_control) {
        Some("slurm.conf cannot hold a line break or another control character")
    } else if value.starts_with('"') || (value.contains('"') && value.contains(char::is_whitespace)) {
        // Slurm drops backslashes before it looks for quotes, so a quote cannot be escaped.
        Some("slurm.conf cannot hold a double quote at the start of a value, or in one with spaces")
    } else {
        None
    }
}

/// Spells `value` so that Slurm reads it back exactly after `Key=`.
///
/// An [`unquotable`] value still stays one value, with spaces for its control characters and `'` for `"`.
pub fn quote(value: &str) -> Cow<'_, str> {
    if unquotable(value).is_some() {
        return quote(&value.replace(char::is_control, " ").replace('"', "'")).into_owned().into();
    }
    let mut spelt = Cow::Borrowed(value);
    if value.contains(['\\', '#']) {
        spelt = value.replace('\\', r"\\").replace('#', r"\#").into();
    }
    if value.is_empty() || value.contains(char::is_whitespace) {
        format!("\"{spelt}\"").into()
    } else {
        spelt
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_only_what_needs_it() {
        assert_eq!(quote("a=b,c"), "a=b,c");
        assert_eq!(quote(""), r#""""#);
        assert_eq!(quote(r"a #1\"), r#""a \#1\\""#);
        assert_eq!(quote("a\"\nSlurmUser=root"), r#""a' SlurmUser=root""#);
    }
}
