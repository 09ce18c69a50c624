//! A set of SchedMD's packages, built here from the tarball that `apply` has sent.

use std::collections::BTreeSet;

use protocol::{Action, Effect, slurm_source::SlurmBuild};

use super::{Context, Kind, Step, WhenUnwanted};
use crate::{
    error::{Error, Result},
    package_manager,
    slurm_builder::Builder,
    slurm_sets,
};

impl Kind for SlurmBuild {
    type Wanted<'a> = &'a Self;

    fn towards(wanted: &Self, _: &Context) -> Result<Option<Self>> {
        Ok((!slurm_sets::is_complete(&wanted.set.id)).then(|| wanted.clone()))
    }

    /// The packages stay, so that the next `apply` need not build them again.
    fn back(&self, _: &Step, _: &mut Context) -> Result<Option<Self>> {
        Ok(None)
    }

    fn describe(&self) -> (Action, String) {
        let Self { set, tarball, with_nvml, .. } = self;
        let plugins = if *with_nvml { "PMIx and NVML" } else { "PMIx" };
        (
            Action::Create,
            format!("+build Slurm {} from {tarball}, with {plugins}; it takes minutes\n", set.version),
        )
    }

    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn make(&self, node: &mut Context) -> Result<()> {
        let (manager, note, abandoned) = (package_manager::require()?, node.note, node.abandoned);
        let user = node.accounts.user("slurm").cloned();
        let user = user.ok_or_else(|| Error::refused("there is no user slurm to build as", "apply again"))?;
        let builder = Builder { build: self, user: &user, note, abandoned };
        let built = if builder.has_begun()? {
            note("the build of Slurm has gone on meanwhile".to_owned());
            builder.wait()
        } else {
            note("installing the tools that build Slurm".to_owned());
            let needs = format!("{}, {}", slurm_sets::platform()?.packaging.slurm.build_tools, self.needs);
            let mut announce = |new: BTreeSet<String>| {
                node.claims.pulled_in.extend(new);
                node.save_claims()
            };
            let begun = manager.borrow(&needs, note, abandoned, &mut announce).and_then(|()| builder.begin());
            begun.and_then(|()| builder.wait())
        };
        if builder.is_running()? {
            return built;
        }
        // Before the set counts as complete, so that a run that is cut off here comes back to it.
        let returned = manager.drop_unneeded(&node.claims.pulled_in, note, abandoned);
        let installed = manager.installed()?;
        node.claims.pulled_in.retain(|name| installed.has_files_of(name));
        node.save_claims()?;
        built.and(returned)?;
        builder.collect()
    }

    fn when_unwanted(&self) -> WhenUnwanted {
        WhenUnwanted::Stays
    }
}
