//! The files that could shut the admin out of a node.

use std::path::Path;

use platform::Platform;
use protocol::own::{Care, Checker};

use super::units;

/// Files, and folders with all in them.
const OF_LOGINS: [&str; 14] = [
    "/etc/ssh",
    "/etc/default/ssh",
    "/etc/sudoers",
    "/etc/sudoers.d",
    "/etc/sudo.conf",
    "/etc/pam.conf",
    "/etc/pam.d",
    "/etc/security",
    "/etc/nsswitch.conf",
    "/etc/nologin",
    "/run/nologin",
    "/etc/hosts.allow",
    "/etc/hosts.deny",
    "/etc/ld.so.preload",
];
const OF_THE_CLIENT: [&str; 2] = ["/etc/ssh/ssh_config", "/etc/ssh/ssh_config.d"];

pub fn bars_logins(path: &str) -> bool {
    let is_in = |tops: &[&str]| tops.iter().any(|top| Path::new(path).starts_with(top));
    is_in(&OF_LOGINS) && !is_in(&OF_THE_CLIENT) || Path::new(path).iter().any(|part| part == ".ssh")
}

fn checker(path: &str) -> Option<Checker> {
    let in_folder = |folder| path.strip_prefix(folder).filter(|name: &&str| !name.contains('/'));
    if path == "/etc/ssh/sshd_config"
        || in_folder("/etc/ssh/sshd_config.d/").is_some_and(|name| name.ends_with(".conf"))
    {
        return Some(Checker::Sshd);
    }
    (path == "/etc/sudoers" || in_folder("/etc/sudoers.d/").is_some()).then_some(Checker::Sudoers)
}

/// Takes those units out of `restarts` that must restart within the trial.
pub(super) fn care(path: &str, restarts: &mut Vec<String>, platform: &Platform) -> Care {
    let checker = checker(path);
    let mut within: Vec<_> = restarts.extract_if(.., |unit| units::bars_logins(unit, platform)).collect();
    let is_unit_file = super::unit_of_file(path).map(|unit| units::usual_name(unit, platform));
    // Otherwise the trial would not try it, and the next boot would.
    within.extend(
        is_unit_file.filter(|unit| units::is_sshd(unit, platform) && within.is_empty()).map(str::to_owned),
    );
    let bars_logins = bars_logins(path) || !within.is_empty();
    // The checker reloads it.
    within.retain(|unit| checker != Some(Checker::Sshd) || !units::is_sshd(unit, platform));
    Care { checker, bars_logins, restarts: within }
}
