//! Nodes that fetch Slurm's files from the controller, and have none of their own.

use platform::Platform;
use protocol::{Facts, evidence::Daemon};

/// Where slurmd or sackd puts what it has fetched.
pub(crate) const FETCHED: &str = "/run/slurm/conf/slurm.conf";
/// Slurm reads nothing here. A node's copies show when it has to fetch again, and what it should have.
pub(crate) const COPIES: &str = "/etc/beowright/configless";

pub(crate) fn copy_of(name: &str) -> String {
    format!("{COPIES}/{name}")
}

pub(crate) fn has_own_conf(facts: &Facts) -> bool {
    let folders = facts.slurms.iter().take(1).flat_map(|slurm| &slurm.layout.conf_folders).cloned();
    let mut folders = folders.chain(Platform::of(&facts.os).map(Platform::slurm_conf_folder));
    folders.any(|folder| facts.paths.exists(&format!("{folder}/slurm.conf")))
}

/// As it is now.
pub fn fetches(facts: &Facts) -> bool {
    let has_fetched = facts.paths.exists(FETCHED) || facts.paths.exists(&copy_of("slurm.conf"));
    has_fetched && !has_own_conf(facts)
}

pub(crate) fn runs_without_conf(facts: &Facts) -> bool {
    facts.runs(Daemon::Slurmd.unit()) && !has_own_conf(facts)
}
