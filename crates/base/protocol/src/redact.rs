use std::{borrow::Cow, ops::Range};

/// Blanks the values of `...Pass=`, `token=` and the like, and the login in a URL.
pub fn without_secrets(text: &str) -> Cow<'_, str> {
    let mut safe = Cow::Borrowed(text);
    for secret in secrets(text).into_iter().rev() {
        safe.to_mut().replace_range(secret, "(removed)");
    }
    safe
}

/// In order, and apart from each other.
fn secrets(text: &str) -> Vec<Range<usize>> {
    const KEY_ENDINGS: [&str; 6] = ["pass", "passwd", "password", "secret", "token", "apikey"];
    let mut found: Vec<Range<usize>> = Vec::new();
    for (at, sign) in text.match_indices(['=', ':']) {
        if found.last().is_some_and(|last| at < last.end) {
            continue;
        }
        let rest = &text[at + 1..];
        let key = text[..at].trim_end_matches([' ', '\t', '"']).as_bytes();
        let ends_in = |ending: &&str| {
            key.len()
                .checked_sub(ending.len())
                .is_some_and(|start| key[start..].eq_ignore_ascii_case(ending.as_bytes()))
        };
        if sign == "=" && KEY_ENDINGS.iter().any(ends_in) {
            let value = rest.trim_start_matches([' ', '\t']);
            let quote = value.chars().next().filter(|first| ['"', '\''].contains(first));
            let inside = &value[usize::from(quote.is_some())..];
            let ends = |c: char| quote.map_or(c.is_whitespace(), |quote| c == quote || c == '\n');
            let start = text.len() - inside.len();
            found.push(start..start + inside.find(ends).unwrap_or(inside.len()));
        } else if let Some(url) = rest.strip_prefix("//").filter(|_| sign == ":") {
            let authority = url.split(|c: char| c == '/' || c.is_whitespace()).next().unwrap_or_default();
            found.extend(authority.rfind('@').map(|length| at + 3..at + 3 + length));
        }
    }
    found.retain(|secret| !secret.is_empty());
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_the_rest_stays() {
        for (text, safe) in [
            ("JobCompPass=a=b:c JobCompUser=é\n", "JobCompPass=(removed) JobCompUser=é\n"),
            ("StoragePass = \"a b\" # x", "StoragePass = \"(removed)\" # x"),
            ("Loc=https://me:p@ss@host:9200/a@b", "Loc=https://(removed)@host:9200/a@b"),
            ("rw,PASSWORD=x", "rw,PASSWORD=(removed)"),
            ("pass=\nhttp://host/ é=1 ://", "pass=\nhttp://host/ é=1 ://"),
        ] {
            assert_eq!(without_secrets(text), safe);
        }
    }
}
