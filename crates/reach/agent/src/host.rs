//! The node's name, its release, and who has logged in for this run.

use crate::error::{At, Result};

pub fn hostname() -> Result<String> {
    Ok(nix::unistd::gethostname().at("read", "the host name")?.to_string_lossy().into_owned())
}

pub fn login() -> Option<String> {
    std::env::var("SUDO_USER").ok()
}

/// From the text of `/etc/os-release`.
pub fn release_value(release: &str, key: &str) -> Option<String> {
    let value = release.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='))?;
    Some(value.trim().trim_matches(['"', '\'']).to_owned())
}
