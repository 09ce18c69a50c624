//! LDIF as `ldapsearch` prints it, distinguished names, and the terms of a filter.

use base64::{Engine, engine::general_purpose::STANDARD};

/// Attributes and their values in written order, the DN among them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Entry(Vec<(String, String)>);

impl Entry {
    pub fn values<'a>(&'a self, attribute: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(name, _)| name.eq_ignore_ascii_case(attribute)).map(|(_, value)| &**value)
    }

    pub fn number(&self, attribute: &str) -> Option<u32> {
        self.values(attribute).next()?.parse().ok()
    }

    pub fn is_a(&self, class: &str) -> bool {
        self.values("objectClass").any(|own| own.eq_ignore_ascii_case(class))
    }

    pub fn dn(&self) -> Dn {
        Dn::of(self.values("dn").next().unwrap_or_default())
    }
}

pub fn parse(ldif: &str) -> Vec<Entry> {
    let pair = |line: &str| {
        let (name, rest) = line.split_once(':').filter(|_| !line.starts_with('#'))?;
        let value = match rest.strip_prefix(':') {
            Some(encoded) => String::from_utf8(STANDARD.decode(encoded.trim()).ok()?).ok()?,
            None => rest.trim_start_matches(' ').to_owned(),
        };
        Some((name.to_owned(), value))
    };
    let unfolded = ldif.replace("\n ", "");
    let entries = unfolded.split("\n\n").map(|block| Entry(block.lines().filter_map(pair).collect()));
    entries.filter(|entry| entry.values("dn").next().is_some()).collect()
}

/// The parts of a DN, without what servers ignore when they compare two: case, spacing and the way of escaping.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Dn(Vec<(String, String)>);

impl Dn {
    pub fn of(text: &str) -> Self {
        let mut parts = vec![Vec::new()];
        let mut rest = text.as_bytes();
        while let [first, others @ ..] = rest {
            let hex =
                others.get(..2).and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok());
            let (byte, skipped) = match (first, hex, others.first()) {
                (b'\\', Some(byte), _) => (Some(byte), 2),
                (b'\\', None, Some(&byte)) => (Some(byte), 1),
                (b',' | b'+', ..) => (None, 0),
                _ => (Some(*first), 0),
            };
            match parts.last_mut().zip(byte) {
                Some((part, byte)) => part.push(byte),
                None => parts.push(Vec::new()),
            }
            rest = &others[skipped..];
        }
        let pair = |part: &Vec<u8>| {
            let part = String::from_utf8_lossy(part).to_lowercase();
            part.split_once('=').map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()))
        };
        Self(parts.iter().filter_map(pair).collect())
    }

    /// One that finds the entry, and perhaps others.
    pub fn term(&self) -> Option<String> {
        let (attribute, value) = self.0.first()?;
        let is_plain =
            !attribute.is_empty() && attribute.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        is_plain.then(|| term(attribute, value))
    }
}

/// A filter for one value, which stays a value whatever it holds.
pub fn term(attribute: &str, value: &str) -> String {
    let escaped = value.chars().map(|c| match c {
        '*' | '(' | ')' | '\\' | '\0' => format!("\\{:02x}", c as u32),
        _ => c.to_string(),
    });
    format!("({attribute}={})", escaped.collect::<String>())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn folded_and_encoded_values_and_comments_are_read() {
        let ldif = "dn: cn=a,\n dc=x\nmemberUid: b\nMEMBERUID:: w6k=\n\n# pagedresults: cookie=\ndn: cn=c\n\n# end: x\n";
        let entries = parse(ldif);
        assert_eq!(entries.iter().map(Entry::dn).collect::<Vec<_>>(), ["cn=a,dc=x", "cn=c"].map(Dn::of));
        assert_eq!(entries[0].values("memberUid").collect::<Vec<_>>(), ["b", "é"]);
    }

    #[test]
    fn spellings_of_one_dn_are_equal() {
        assert_eq!(Dn::of(r"CN = Doe\, J\C3\A9 , dc=X"), Dn::of(r"cn=doe\2c jé,dc=x"));
        assert_eq!(Dn::of(r"cn=a (b)*\, c,dc=x").term().unwrap(), r"(cn=a \28b\29\2a, c)");
        assert_eq!(Dn::of("a)(b=c").term(), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_is_read_and_gives_at_most_one_term(text in r"([a-cé(),=+*: #\n\\]|dn:|\\2c){0,30}") {
            parse(&text);
            if let Some(term) = Dn::of(&text).term() {
                prop_assert_eq!(term.matches(['(', ')', '*']).count(), 2);
            }
        }
    }
}
