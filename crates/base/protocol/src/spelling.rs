//! Enums that are shown and stored as a few words, such as `member bob of lab`. Only serde reads the words back.

use std::fmt;

/// What can stand for a `{}` in a pattern.
pub(crate) trait Spelled: Sized + fmt::Display {
    fn read(text: &str) -> Option<Self>;
}

impl Spelled for String {
    fn read(text: &str) -> Option<Self> {
        Some(text.to_owned())
    }
}

impl Spelled for u8 {
    fn read(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

pub(crate) fn write(f: &mut fmt::Formatter<'_>, pattern: &str, parts: &[&dyn fmt::Display]) -> fmt::Result {
    let mut parts = parts.iter();
    pattern.split("{}").try_for_each(|words| {
        f.write_str(words)?;
        parts.next().map_or(Ok(()), |part| write!(f, "{part}"))
    })
}

/// What `text` has in the place of each `{}`. Each but the last takes as little as it can.
pub(crate) fn parts<'a>(pattern: &str, text: &'a str) -> Option<Vec<&'a str>> {
    let Some((start, others)) = pattern.split_once("{}") else { return (pattern == text).then(Vec::new) };
    let mut separators: Vec<_> = others.split("{}").collect();
    let mut rest = text.strip_prefix(start)?.strip_suffix(separators.pop()?)?;
    let mut found = Vec::new();
    for separator in separators {
        let (part, after) = rest.split_once(separator)?;
        found.push(part);
        rest = after;
    }
    found.push(rest);
    Some(found)
}

/// Defines such an enum. The first pattern that fits is the one that is read, and values sort as their words do.
macro_rules! spelled {
    ($(#[$doc:meta])* pub enum $name:ident {
        $($(#[$variant_doc:meta])* $variant:ident $(($($part:ident: $type:ty),+))? = $pattern:literal,)*
    }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, Hash)]
        pub enum $name {
            $($(#[$variant_doc])* $variant $(($($type),+))?,)*
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self {
                    $(Self::$variant $(($($part),+))? => $crate::spelling::write(f, $pattern, &[$($($part),+)?]),)*
                }
            }
        }

        impl $crate::spelling::Spelled for $name {
            fn read(text: &str) -> Option<Self> {
                None$(.or_else(|| match $crate::spelling::parts($pattern, text)?[..] {
                    [$($($part),+)?] => Some(Self::$variant $(($(<$type as $crate::spelling::Spelled>::read($part)?),+))?),
                    _ => None,
                }))*
            }
        }

        impl Ord for $name {
            fn cmp(&self, other: &Self) -> std::cmp::Ordering {
                self.to_string().cmp(&other.to_string())
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
                Some(self.cmp(other))
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = <String as serde::Deserialize>::deserialize(deserializer)?;
                <Self as $crate::spelling::Spelled>::read(&text)
                    .ok_or_else(|| serde::de::Error::custom(format!("unknown name {text:?}")))
            }
        }
    };
}

pub(crate) use spelled;

#[cfg(test)]
mod tests {
    use crate::{ResourceId, RowId, Subject, Topic};

    fn read<T: serde::de::DeserializeOwned + ToString>(text: &str) -> T {
        let value: T = serde_json::from_value(text.into()).unwrap();
        assert_eq!(value.to_string(), text);
        value
    }

    #[test]
    fn stored_words_open_as_what_they_name() {
        for (text, id) in [
            ("hostname", ResourceId::Hostname),
            ("file /a in b/{} c", ResourceId::File("/a in b/{} c".into())),
            ("stanza eno1 in /x in y", ResourceId::Stanza("eno1".into(), "/x in y".into())),
            ("volume vg/data", ResourceId::Volume("vg".into(), "data".into())),
            ("mode of port 1 of 0000:13:00.0", ResourceId::PortMode(1, "0000:13:00.0".into())),
            (
                "association bob in lab",
                ResourceId::Accounting(RowId::Association("bob".into(), "lab".into())),
            ),
            ("firmware of 0000:13:00.0", ResourceId::Firmware("0000:13:00.0".into())),
        ] {
            assert_eq!(read::<ResourceId>(text), id);
            assert_eq!(read::<Subject>(text), id);
        }
        assert_eq!(read::<Subject>("slurm.conf"), Subject::Programs);
        assert_eq!(read::<Topic>("mount homes"), Topic::Mount("homes".into()));
    }

    #[test]
    fn words_of_another_version_open_whole() {
        for text in ["", "hostnames", "member bob", "mode of port x of y"] {
            assert_eq!(read::<ResourceId>(text), ResourceId::Unknown(text.into()));
            assert_eq!(read::<Topic>(text), Topic::Unknown(text.into()));
        }
    }

    #[test]
    fn ids_sort_as_their_words() {
        assert!(ResourceId::Block("/z".into()) < ResourceId::File("/a".into()));
    }
}
