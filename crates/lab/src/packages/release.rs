//! The operating systems that a node can run.

use std::fs;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::Error;

#[derive(Debug, PartialEq, Eq)]
pub struct Distribution {
    /// As in an archive's `Origin` field.
    pub origin: &'static str,
    pub keyring_package: &'static str,
    pub keyring: &'static str,
    pub kernel_package: &'static str,
    /// The first is required; the others are used where the mirror has them.
    pub components: &'static [&'static str],
}

const DEBIAN: Distribution = Distribution {
    origin: "Debian",
    keyring_package: "debian-archive-keyring",
    keyring: "/usr/share/keyrings/debian-archive-keyring.gpg",
    kernel_package: "linux-image-amd64",
    components: &["main", "contrib", "non-free", "non-free-firmware"],
};

const UBUNTU: Distribution = Distribution {
    origin: "Ubuntu",
    keyring_package: "ubuntu-keyring",
    keyring: "/usr/share/keyrings/ubuntu-archive-keyring.gpg",
    kernel_package: "linux-image-generic",
    components: &["main", "universe", "restricted", "multiverse"],
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Release {
    name: &'static str,
    pub codename: &'static str,
    pub distribution: &'static Distribution,
}

/// The first is the default.
const RELEASES: [Release; 4] = [
    Release { name: "debian-12", codename: "bookworm", distribution: &DEBIAN },
    Release { name: "debian-13", codename: "trixie", distribution: &DEBIAN },
    Release { name: "ubuntu-22.04", codename: "jammy", distribution: &UBUNTU },
    Release { name: "ubuntu-24.04", codename: "noble", distribution: &UBUNTU },
];

impl Release {
    pub fn named(name: &str) -> Result<Self, Error> {
        RELEASES.into_iter().find(|release| release.name == name).ok_or_else(|| {
            Error::input(
                format!("the lab has no release {name:?}"),
                format!("give --release one of {}", RELEASES.map(Self::name).join(", ")),
            )
        })
    }

    pub fn name(self) -> &'static str {
        self.name
    }

    pub fn default_for_host() -> Self {
        Self::default_for(&fs::read_to_string("/etc/os-release").unwrap_or_default())
    }

    /// Ubuntu and its derivatives have no Debian mirror. One that we do not know gets the newest Ubuntu.
    fn default_for(os_release: &str) -> Self {
        let Some(codename) = os_release.lines().find_map(|line| line.strip_prefix("UBUNTU_CODENAME=")) else {
            return RELEASES[0];
        };
        let own = RELEASES.into_iter().find(|release| release.codename == codename.trim_matches('"'));
        own.unwrap_or(RELEASES[RELEASES.len() - 1])
    }
}

impl Serialize for Release {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

impl<'de> Deserialize<'de> for Release {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::named(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_ubuntu_host_changes_the_default() {
        let default = |os_release| Release::default_for(os_release).name();
        assert_eq!(default("ID=debian\nVERSION_CODENAME=trixie\n"), "debian-12");
        assert_eq!(default("ID=ubuntu\nUBUNTU_CODENAME=jammy\n"), "ubuntu-22.04");
        assert_eq!(default("ID=ubuntu\nUBUNTU_CODENAME=plucky\n"), "ubuntu-24.04");
    }
}
