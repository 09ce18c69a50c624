//! Which release of Slurm a cluster runs, from what its nodes report.

use platform::Platform;
use protocol::{Bytes, Facts, InstalledSlurm, evidence::Daemon};
use slurm::Version;

use crate::derived::configless;

pub fn version(slurm: &InstalledSlurm) -> Option<Version> {
    slurm.version.as_ref()?.parse().ok()
}

/// The path from which the node's Slurm reads one of its files today. `None` on an unknown platform.
pub fn file_in_use(facts: &Facts, name: &str) -> Option<String> {
    let folders = facts.slurms.iter().take(1).flat_map(|slurm| &slurm.layout.conf_folders);
    let usual = Platform::of(&facts.os)?.slurm_file(name);
    let fetched = [configless::copy_of(name), configless::FETCHED.to_owned()]
        .into_iter()
        .filter(|path| path.ends_with(name));
    let mut paths = folders.map(|folder| format!("{folder}/{name}")).chain([usual.clone()]).chain(fetched);
    Some(paths.find(|path| facts.paths.exists(path)).unwrap_or(usual))
}

/// The content of that file, if the survey has asked for it.
pub fn content_in_use<'a>(facts: &'a Facts, name: &str) -> Option<&'a Bytes> {
    facts.paths.content(&file_in_use(facts, name)?)
}

/// The release that decides what a new `slurm.conf` does to jobs. It is the controller's. For a controller without
/// Slurm it is the newest on the other nodes, or else the one that the controller would get.
///
/// `None` where a Slurm is there and does not tell its release, or runs and cannot be found.
pub fn of_cluster<'a>(controller: &Facts, others: impl IntoIterator<Item = &'a Facts>) -> Option<Version> {
    let has_slurm = |facts: &Facts| {
        !facts.slurms.is_empty()
            || [Daemon::Slurmctld, Daemon::Slurmd].iter().any(|daemon| facts.runs(daemon.unit()))
    };
    let own = |facts: &Facts| version(facts.slurms.first()?);
    if has_slurm(controller) {
        return own(controller);
    }
    let newest = others.into_iter().filter(|facts| has_slurm(facts)).map(own).max();
    newest.unwrap_or_else(|| Some(Platform::of(&controller.os)?.slurm))
}
