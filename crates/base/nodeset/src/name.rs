use std::{borrow::Borrow, fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

/// A host name that is safe as it stands in a command, a path and a config file.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct NodeName(Arc<str>);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{name:?} cannot be a node name: {reason}")]
pub struct BadName {
    pub name: String,
    pub reason: &'static str,
}

impl NodeName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn flaw(name: &str) -> Option<&'static str> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    if name.is_empty() || name.len() > 63 {
        Some("it must have 1 to 63 characters")
    } else if name.contains('.') {
        Some("it must be the short name, without a domain")
    } else if !name.chars().all(allowed) {
        Some("it may hold only letters, digits, `-` and `_`")
    } else if name.starts_with(['-', '_']) || name.ends_with('-') {
        Some("it must start and end with a letter or a digit")
    } else if name.bytes().all(|byte| byte.is_ascii_digit()) {
        Some("a number alone is read as an address")
    } else if ["localhost", "all", "default"].iter().any(|word| name.eq_ignore_ascii_case(word)) {
        Some("that word has its own meaning to the resolver or to Slurm")
    } else {
        None
    }
}

impl FromStr for NodeName {
    type Err = BadName;

    fn from_str(name: &str) -> Result<Self, BadName> {
        match flaw(name) {
            None => Ok(Self(name.into())),
            Some(reason) => Err(BadName { name: name.to_owned(), reason }),
        }
    }
}

impl TryFrom<String> for NodeName {
    type Error = BadName;

    fn try_from(name: String) -> Result<Self, BadName> {
        name.parse()
    }
}

impl AsRef<str> for NodeName {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for NodeName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
