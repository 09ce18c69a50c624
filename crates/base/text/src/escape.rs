//! Keeps text from outside from acting as a command to a terminal or a browser.

use std::borrow::Cow;

/// Moves the cursor, breaks the line or reorders text, instead of being shown.
pub fn is_control(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes what a terminal would obey, and keeps line breaks and tabs.
pub fn printable(text: &str) -> Cow<'_, str> {
    spell_out(text, |c| is_control(c) && c != '\n' && c != '\t')
}

/// Escapes line breaks and tabs too.
pub fn printable_line(text: &str) -> Cow<'_, str> {
    spell_out(text, is_control)
}

fn spell_out(text: &str, is_unsafe: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&is_unsafe) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe.into()
}

/// For the content of an XML element, and for Slack, which knows only these three entities.
pub fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// For the content of an HTML element, or an attribute in double quotes.
pub fn escape_html(text: &str) -> String {
    escape_markup(&printable(text)).replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_commands_are_escaped() {
        assert_eq!(printable("a\x1b[2Jb\r\n\tc\u{9b}é"), "a\\u{1b}[2Jb\\r\n\tc\\u{9b}é");
        assert_eq!(printable_line("a\n\u{202e}"), "a\\n\\u{202e}");
    }

    #[test]
    fn markup_is_escaped_once() {
        assert_eq!(escape_markup("<a b=\"&lt;\">"), "&lt;a b=\"&amp;lt;\"&gt;");
        assert_eq!(escape_html("<\"\x07"), "&lt;&quot;\\u{7}");
    }
}
