use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Error, error::excerpt};

/// A major release, such as 22.05. Its maintenance releases share one protocol and one set of options.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Version {
    pub year: u8,
    pub month: u8,
}

impl Version {
    /// The oldest whose files are read.
    pub const OLDEST: Self = Self::new(19, 5);
    /// The oldest that a cluster is built on. Those before it let users become root, and know no cgroup v2.
    pub const OLDEST_SAFE: Self = Self::new(22, 5);
    pub const NEWEST: Self = Self::new(26, 5);
    /// Assumed where nobody names a release: the newest that our tests run.
    pub const USUAL: Self = Self::new(24, 11);

    /// The first that runs each of several `Prolog` or `Epilog` lines, not only the last.
    pub const RUNS_EVERY_SCRIPT: Self = Self::new(24, 5);

    pub const fn new(year: u8, month: u8) -> Self {
        Self { year, month }
    }

    /// Whether a slurmctld of this release talks to a slurmd of release `node`: its own, or one of
    /// the two before it (three from 24.11).
    pub fn accepts_node(self, node: Version) -> bool {
        (self.oldest_accepted()..=self).contains(&node)
    }

    pub(crate) fn previous(self) -> Self {
        match (self.year, self.month) {
            (19, 5) => Self::new(18, 8),
            (20, 2) => Self::new(19, 5),
            (20, 11) => Self::new(20, 2),
            (21, 8) => Self::new(20, 11),
            (22, 5) => Self::new(21, 8),
            (23, 2) => Self::new(22, 5),
            (23, 11) => Self::new(23, 2),
            // Since then there is a release every May and November.
            (year, 6..) if year > 23 => Self::new(year, 5),
            (year, _) => Self::new(year.saturating_sub(1), 11),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:02}.{:02}", self.year, self.month))
    }
}

impl FromStr for Version {
    type Err = Error;

    /// Reads `22.05`, `22.05.8`, the output of `slurmd -V` or the version of a Debian package.
    fn from_str(text: &str) -> Result<Self, Error> {
        let release = |word: &str| {
            let without_epoch = word.split_once(':').map_or(word, |(_, rest)| rest);
            let mut numbers = without_epoch.split(['.', '-', '+', '~']).map(str::parse::<u8>);
            let (year, month) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
            (1..=12).contains(&month).then_some(Self { year, month })
        };
        text.split_whitespace()
            .find_map(release)
            .ok_or_else(|| Error::new(format!("{} is not a Slurm version such as 22.05", excerpt(text))))
    }
}

impl From<Version> for String {
    fn from(version: Version) -> String {
        version.to_string()
    }
}

impl TryFrom<String> for Version {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling() {
        for text in ["22.05", "22.05.8", "slurm-wlm 22.05.8\n", "22.05.8-4+deb12u3", "1:22.05.8-4"] {
            assert_eq!(text.parse::<Version>().unwrap().to_string(), "22.05");
        }
        for text in ["", "22", "22.13", "(none)", "300.05"] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_node_may_be_older_but_not_newer() {
        let accepts = |controller: &str, node: &str| {
            controller.parse::<Version>().unwrap().accepts_node(node.parse().unwrap())
        };
        for (controller, oldest, too_old) in [
            ("19.05", "17.11", "17.02"),
            ("22.05", "20.11", "20.02"),
            ("23.11", "22.05", "21.08"),
            ("24.05", "23.02", "22.05"),
            ("24.11", "23.02", "22.05"),
            ("25.05", "23.11", "23.02"),
        ] {
            assert!(accepts(controller, controller) && accepts(controller, oldest), "{controller}");
            assert!(!accepts(controller, too_old) && !accepts(oldest, controller), "{controller}");
        }
    }
}
