//! A bundle goes to strangers, so it loses more than a finding on the admin's terminal does.

use protocol::without_secrets;
use serde_json::Value;

const REMOVED: &str = "(removed)";
/// Not `pass` or `passwd`, which start ordinary lines of a test's output and of `nsswitch.conf`.
const LABELS: [&str; 7] = ["password", "passphrase", "secret", "token", "apikey", "api-key", "authorization"];

pub fn scrubbed(value: Value) -> Value {
    match value {
        Value::String(text) => {
            let lines: String = without_secrets(&text).split_inclusive('\n').map(without_labelled).collect();
            lines.split_inclusive(ends_a_word).map(without_url_path).collect::<String>().into()
        }
        Value::Array(items) => items.into_iter().map(scrubbed).collect(),
        Value::Object(fields) => {
            Value::Object(fields.into_iter().map(|(key, value)| (key, scrubbed(value))).collect())
        }
        other => other,
    }
}

fn ends_a_word(c: char) -> bool {
    c.is_whitespace() || c == '"' || c == '\''
}

/// Cuts the line after a label such as `Password:` or `"token":`.
fn without_labelled(line: &str) -> String {
    let bare = line.trim_end();
    let is_label = |&(at, _): &(usize, &str)| {
        let before = bare[..at].trim_end_matches(ends_a_word).as_bytes();
        LABELS.iter().any(|label| {
            before[before.len().saturating_sub(label.len())..].eq_ignore_ascii_case(label.as_bytes())
        })
    };
    match bare.match_indices(':').find(is_label) {
        Some((at, _)) if at + 1 < bare.len() => format!("{} {REMOVED}{}", &bare[..=at], &line[bare.len()..]),
        _ => line.to_owned(),
    }
}

/// A query may hold a key under any name, and a webhook's path is its key.
fn without_url_path(word: &str) -> String {
    let bare = word.trim_end_matches(ends_a_word);
    let kept = bare.split_once("://").and_then(|(scheme, rest)| {
        let ends: &[char] =
            if scheme.ends_with("http") || scheme.ends_with("https") { &['/', '?'] } else { &['?'] };
        Some(bare.len() - rest.len() + rest.find(ends)? + 1)
    });
    match kept.filter(|&kept| kept < bare.len()) {
        Some(kept) => format!("{}{REMOVED}{}", &word[..kept], &word[bare.len()..]),
        None => word.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_may_be_a_key_stays_out_of_a_bundle() {
        for (text, safe) in [
            ("Loc=https://me:pw@es/é?key=1&b=2 Next=1\n", "Loc=https://(removed)@es/(removed) Next=1\n"),
            ("\"http://a/T0/B1/x\" http://b?k=2", "\"http://a/(removed)\" http://b?(removed)"),
            ("why? http://a/ file:///etc/x a?b=c", "why? http://a/ file:///etc/x a?b=c"),
            ("é: Authorization: Bearer x\nnext: 1", "é: Authorization: (removed)\nnext: 1"),
            ("{\"db_password\":\"x\"}", "{\"db_password\": (removed)"),
            ("passwd: files\nPassword: \n", "passwd: files\nPassword: \n"),
        ] {
            assert_eq!(scrubbed(Value::from(text)), Value::from(safe));
        }
    }
}
