//! Replaces packages by another maker's, and installs tools for the time of a build.

use std::collections::BTreeSet;

use super::{Session, Status, Trial, UPDATE_SECONDS, holding, mark_as_dependencies, packager};
use crate::{
    error::{Error, Result},
    package_manager::{Announce, Exchange},
    process::run,
    slurm_sets,
};

pub fn built_from(source: &str) -> Result<BTreeSet<String>> {
    let listing = run(&["dpkg-query", "--show", "--showformat=${source:Package}\t${Package}\n"])?;
    let pairs = listing.lines().filter_map(|line| line.split_once('\t'));
    Ok(pairs.filter(|pair| pair.0 == source).map(|pair| pair.1.to_owned()).collect())
}

/// Empty where apt cannot tell, as after a transaction that was cut off. The exchange asks again.
pub fn dependants(names: &[String]) -> Result<Vec<String>> {
    let argv = ["apt-get", "--simulate", "remove"].into_iter().chain(names.iter().map(String::as_str));
    let removed = Trial::parse(&packager(&argv.collect::<Vec<_>>(), 60)?.stdout).removed;
    Ok(removed.into_iter().filter(|name| !names.contains(name)).collect())
}

impl Session<'_> {
    /// All that can fail for want of a package fails before the daemons stop.
    pub(super) fn exchange(&self, change: &Exchange, announce: Announce) -> Result<()> {
        let Exchange { install, remove, units, .. } = *change;
        let forced = ["--reinstall", "--allow-downgrades", "--allow-change-held-packages"];
        holding(units, || self.finish_installation())?;
        let installed = Status::read()?.installed;
        let remove = &Vec::from_iter(remove.iter().filter(|name| installed.has_files_of(name)).cloned());
        if !install.is_empty() {
            packager(&["apt-get", "--quiet", "update"], UPDATE_SECONDS)?;
        }
        let both: Vec<_> =
            install.iter().cloned().chain(remove.iter().map(|name| format!("{name}-"))).collect();
        let trial = Trial::parse(&self.apt_get(&[&["install", "--simulate"], &forced[..]].concat(), &both)?);
        if let Some(name) = trial.removed.iter().find(|name| !remove.contains(name)) {
            let next = format!("remove {name} yourself if it can go, then apply again");
            return Err(Error::refused(format!("exchanging Slurm's packages would remove {name}"), next));
        }
        self.apt_get(&[&["install", "--download-only"], &forced[..]].concat(), &both)?;
        announce(trial.new)?;
        // In two steps, since a package's script may fail to stop a unit that is held.
        if !remove.is_empty() {
            self.apt_get(&["remove", "--allow-change-held-packages"], remove)?;
        }
        if install.is_empty() {
            return Ok(());
        }
        holding(units, || self.apt_get(&[&["install"], &forced[..]].concat(), install).map(drop))
    }

    /// apt cannot repair one of SchedMD's packages, since none of its sources has them. They are installed anew.
    pub(super) fn remove_broken_set(&self) -> Result<()> {
        let installed = Status::read()?.installed;
        let Some(platform) = slurm_sets::platform().ok().filter(|_| !installed.half_done.is_empty()) else {
            return Ok(());
        };
        let names = built_from(platform.packaging.slurm.schedmds_source)?;
        if names.is_disjoint(&installed.half_done) {
            return Ok(());
        }
        let forced = ["--remove", "--force-remove-reinstreq", "--force-depends", "--force-hold"];
        self.dpkg(&forced.into_iter().chain(names.iter().map(String::as_str)).collect::<Vec<_>>())
    }

    pub(super) fn install_tools(&self, needs: &str, announce: Announce) -> Result<()> {
        self.finish_installation()?;
        packager(&["apt-get", "--quiet", "update"], UPDATE_SECONDS)?;
        let (needs, satisfy) = ([needs.to_owned()], ["satisfy", "--no-remove"]);
        let trial = Trial::parse(&self.apt_get(&[&satisfy[..], &["--simulate"]].concat(), &needs)?);
        announce(trial.new.clone())?;
        self.apt_get(&[&satisfy[..], &["-oAPT::Get::Build-Dep-Automatic=true"]].concat(), &needs)?;
        mark_as_dependencies(trial.new.iter())
    }
}
