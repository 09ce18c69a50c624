//! Updates the node's packages, and keeps its kernel, its drivers and our files in step.

mod kept_files;
mod kernel;
mod reboot;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::atomic::AtomicBool,
};

use platform::Platform;
use protocol::{
    Problem, STATE_DIR,
    update::{Boot, OtherSlurm, Updates, Upgrade, Upgraded},
};
use serde::{Deserialize, Serialize};

pub use self::kernel::order as kernel_order;
use self::{kept_files::KeptFiles, kernel::Kernels};
use crate::{
    error::{At, Error, Result, if_present},
    files,
    journal::Journal,
    package_manager::{self, updater::Terms},
    presence,
    record::{decode, encode},
};

/// What the node remembers from one update to the next.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Record {
    /// From before the first package is touched until the node has passed.
    begun: Option<Begun>,
    /// Packages that follow the newest kernel, and went when that was removed. The next update brings them back.
    withdrawn: BTreeSet<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Begun {
    /// Those that the node had. Only a later one is ours to remove.
    kernels: Vec<String>,
    known_faults: BTreeSet<String>,
}

impl Record {
    fn path() -> PathBuf {
        Path::new(STATE_DIR).join("update/record.json")
    }

    fn load() -> Result<Self> {
        let path = Self::path();
        if_present(fs::read(&path))
            .at("read", &path)?
            .map_or_else(|| Ok(Self::default()), |json| decode(&json, &path))
    }

    fn save(&self) -> Result<()> {
        files::keep_record(&Self::path(), &encode(self, &Self::path())?)
    }
}

fn terms<'a>(
    wanted: &'a BTreeSet<String>,
    note: &'a dyn Fn(String),
    abandoned: &'a AtomicBool,
) -> Result<Terms<'a>> {
    Ok(Terms {
        platform: package_manager::platform()?,
        has_ofed: Path::new("/usr/bin/ofed_info").exists(),
        builds_drivers: Kernels::here().builds_drivers(),
        wanted,
        note,
        abandoned,
    })
}

pub fn find(note: &dyn Fn(String), abandoned: &AtomicBool) -> Result<Updates> {
    let (record, manager) = (Record::load()?, package_manager::require()?);
    let terms = terms(&record.withdrawn, note, abandoned)?;
    // Only `apply` has these packages, and knows when their daemons may start.
    let is_from_source = |name: &String| name.starts_with(terms.platform.packaging.slurm.schedmds_source);
    if record.begun.is_none() && manager.installed()?.half_done.iter().any(is_from_source) {
        return Err(Error::refused("its Slurm is half installed", "finish that with `beowright apply`"));
    }
    Ok(Updates {
        offer: manager.updates(&terms)?,
        reboot: reboot::reason()?,
        is_half_installed: !manager.installed()?.half_done.is_empty(),
        unfinished: record.begun.map(|begun| begun.known_faults),
    })
}

pub fn upgrade(
    call: &Upgrade,
    journal: &Journal,
    note: &dyn Fn(String),
    abandoned: &AtomicBool,
) -> Result<Upgraded> {
    let (mut record, manager, kernels) = (Record::load()?, package_manager::require()?, Kernels::here());
    let begun = || Begun { kernels: kernels.installed(), known_faults: call.known_faults.clone() };
    let old_kernels = record.begun.get_or_insert_with(begun).kernels.clone();
    record.save()?;
    let kept = KeptFiles::copy(Path::new(STATE_DIR), &journal.claims()?)?;

    let (wanted, before, mut drivers) = (record.withdrawn.clone(), manager.installed()?, kernels.drivers());
    let terms = terms(&wanted, note, abandoned)?;
    let mut failure = manager.upgrade(&terms, &call.packages).err().map(Problem::from);
    let mut removed = Vec::new();
    drivers.extend(kernels.drivers());
    if failure.is_none() {
        kernels.build_lacking(&drivers);
    }
    if let Some(mut unfit) = kernels.unfit(&drivers) {
        let mut announce = |going: BTreeSet<String>| {
            removed.extend(going.iter().cloned());
            record.withdrawn.extend(going.into_iter().filter(|name| !name.contains(&unfit.kernel)));
            record.save()
        };
        let is_new = !old_kernels.contains(&unfit.kernel);
        let stays =
            is_new.then(|| manager.remove_kernel(&terms, &unfit.kernel, &mut announce).err()).flatten();
        unfit.is_removed = !kernels.installed().contains(&unfit.kernel);
        let evidence: String = failure
            .into_iter()
            .chain(stays.map(Problem::from))
            .map(|why| format!("\n  {}", why.headline()))
            .collect();
        failure = Some(unfit.problem().map_cause(|cause| cause + &evidence));
    }

    let after = manager.installed()?;
    record.withdrawn.retain(|name| !after.has(name));
    record.save()?;
    removed.retain(|name| !after.has_files_of(name));
    let installed = call.packages.iter().filter(|update| {
        let [before, after] =
            [&before, &after].map(|state| state.versions.get(update.package()) == Some(&update.to));
        after && !before
    });
    Ok(Upgraded { installed: installed.cloned().collect(), removed, restored: kept.restore()?, failure })
}

pub fn end() -> Result<()> {
    Record { begun: None, ..Record::load()? }.save()
}

pub fn examine_boot() -> Result<Boot> {
    let (kernels, (logins, interactive)) = (Kernels::here(), presence::people()?);
    Ok(Boot {
        id: crate::hca::boot_id(),
        due: reboot::reason()?,
        unfit: kernels.unfit(&kernels.drivers()).map(|unfit| unfit.problem()),
        logins,
        interactive,
    })
}

/// For `check`.
pub fn other_slurm() -> Result<Option<OtherSlurm>> {
    match package_manager::find().zip(Platform::of(&crate::facts::os())) {
        Some((manager, platform)) => manager.other_slurm(platform),
        None => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_whole() {
        let (json, path) = (include_bytes!("../../tests/formats/update-1.json"), Path::new("sample"));
        let again = encode(&decode::<Record>(json, path).unwrap(), path).unwrap();
        let value = |json: &[u8]| serde_json::from_slice::<serde_json::Value>(json).unwrap();
        assert_eq!(value(&again), value(json));
    }
}
