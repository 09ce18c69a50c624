//! The cluster file without the secrets that stand in it as `text`.

use crate::{
    Source,
    fault::Span,
    field::{Field, Table},
    section::entries_of_path,
    syntax,
};

/// It takes a secret's place. `Source::load` refuses it, so that it never becomes a file on a node.
pub const LEFT_OUT: &str = "(a secret, which Beowright has left out of this copy)";

impl Source {
    /// For any copy that is stored.
    pub fn without_secrets(&self) -> String {
        let mut text = self.text().to_owned();
        for span in secret_spans(self.text()).into_iter().rev() {
            text.replace_range(span, &format!("\"{LEFT_OUT}\""));
        }
        crate::repositories::without_logins(&text)
    }
}

/// Whether an error must not show the line with this byte.
pub fn is_in_secret(text: &str, at: usize) -> bool {
    if !text.contains("files") {
        return false;
    }
    let (start, end) = (
        text[..at].rfind('\n').map_or(0, |end| end + 1),
        text[at..].find('\n').map_or(text.len(), |end| at + end),
    );
    if syntax::parse(text).is_ok() {
        return secret_spans(text).iter().any(|secret| secret.start <= end && start < secret.end);
    }
    // With a fault in its syntax, it is unknown where the secret ends, so all from one entry to the next counts.
    let entry = text[..end].rfind("[files").map_or("", |header| &text[header + 1..]);
    entry.split("[files").next().is_some_and(|entry| entry.contains("secret"))
        || text[start..end].contains("secret")
}

/// In order. A misspelt `secret`, or one with a wrong value, counts too.
fn secret_spans(text: &str) -> Vec<Span> {
    let Some(Ok(document)) = text.contains("text").then(|| syntax::parse(text)) else { return Vec::new() };
    let paths = Table::root(document.as_table()).fields_of("files").unwrap_or_default();
    let entries = paths.iter().flat_map(|path| entries_of_path(path).unwrap_or_default());
    let says_secret = |field: Field| {
        crate::suggest::nearest(field.key.value, ["secret"]).is_some() && !matches!(field.flag(), Ok(false))
    };
    let secret = entries.filter(|entry| entry.fields().any(says_secret));
    let mut spans: Vec<_> = secret.filter_map(|entry| Some(entry.get("text")?.span())).collect();
    spans.sort_by_key(|span| span.start);
    spans
}
