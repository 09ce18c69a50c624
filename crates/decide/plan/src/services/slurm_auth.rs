//! `auth/slurm` in the place of munge: one key on every node, and sackd where no other daemon of Slurm's runs.

use platform::Software;
use protocol::{Bytes, Facts, FileState, Permissions, Resource, Wanted};

use super::slurm::{SLURMCTLD, SLURMD};
use crate::{
    NodePlan, Stage,
    context::Context,
    derived::munge::{SLURM_KEY, SLURM_KEY_SET, key_set_of},
    installed_slurm::file_in_use,
    node_plan::Daemon,
};

pub(crate) const SACKD: &str = "sackd";
pub(crate) const KIOSK: Daemon = Daemon::new(SACKD, Stage::Workers);

fn secret(path: String, content: Option<&Bytes>) -> Resource {
    let state = content.map(|content| FileState::Regular {
        content: content.clone(),
        permissions: Permissions::of("slurm", 0o600),
    });
    Resource::File { path, state, secret: true }
}

pub(crate) fn plan(plan: &mut NodePlan, at: &Context) {
    // Slurm ignores the single key where it finds a set, which the site keeps on the controller.
    let (name, content) = match at.site.controller.facts.as_deref().and_then(key_set_of) {
        Some(set) => (SLURM_KEY_SET, set),
        None => (SLURM_KEY, &at.site.munge_key),
    };
    let has_database = at.is_primary() && at.cluster.slurm.accounting.is_some();
    plan.add(secret(at.platform.slurm_file(name), Some(content)))
        .restarts(&readers(at))
        .restarts(if has_database { &["slurmdbd"] } else { &[] })
        .bears_on_jobs();
    if at.only_submits() {
        plan.install(at.platform, &[Software::Sackd]).held_units.push(SACKD.to_owned());
        plan.service(&KIOSK, Wanted::On);
    } else if at.facts().is_some_and(|facts| facts.runs(SACKD)) && at.node.roles.compute {
        // The node has become a compute node, and slurmd needs the same socket.
        plan.service(&Daemon::new(SACKD, Stage::Files), Wanted::Off);
    }
}

/// The daemons that read the node's `slurm.conf` and key.
pub(crate) fn readers(at: &Context) -> Vec<&'static str> {
    let has_sackd = at.uses_slurm_auth() || at.facts().is_some_and(|facts| facts.runs(SACKD));
    [SLURMCTLD, SLURMD].into_iter().chain((has_sackd && at.only_submits()).then_some(SACKD)).collect()
}

/// Also a key that the node had before it was adopted. One on a share is the other nodes' too.
pub(crate) fn retire(plan: &mut NodePlan, platform: &platform::Platform, facts: &Facts) {
    if facts.runs(SACKD) {
        plan.service(&KIOSK, Wanted::Off).in_stage(Stage::Files);
    }
    let is_own = |path: &String| {
        let is_shared = facts
            .mounts
            .iter()
            .any(|mount| mount.is_remote() && path.starts_with(&format!("{}/", mount.path)));
        facts.paths.exists(path) && !is_shared
    };
    for name in [SLURM_KEY, SLURM_KEY_SET] {
        let mut paths =
            Vec::from_iter(file_in_use(facts, name).into_iter().chain([platform.slurm_file(name)]));
        paths.dedup();
        paths.into_iter().filter(is_own).for_each(|path| _ = plan.add(secret(path, None)));
    }
}
