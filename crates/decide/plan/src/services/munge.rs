//! One key on every node.

use platform::Software;
use protocol::{FileState, Permissions, Resource, Wanted};

use super::slurm::{SLURMCTLD, SLURMD};
use crate::{
    NodePlan, Stage,
    context::Context,
    derived::munge::{KEY, MUNGE},
    node_plan::Daemon,
};

pub(crate) const SERVICE: Daemon = Daemon::new(MUNGE, Stage::Files);

fn key(state: Option<FileState>) -> Resource {
    Resource::File { path: KEY.to_owned(), state, secret: true }
}

pub(crate) fn plan(plan: &mut NodePlan, at: &Context) {
    if at.uses_slurm_auth() {
        return super::slurm_auth::plan(plan.under(crate::Subsystem::Slurm), at);
    }
    plan.install(at.platform, &[Software::Munge]).held_units.push(MUNGE.to_owned());
    // munged refuses to start where others could reach its key.
    plan.folder("/etc/munge", Permissions::of(MUNGE, 0o700), false);
    let state =
        FileState::Regular { content: at.site.munge_key.clone(), permissions: Permissions::of(MUNGE, 0o400) };
    // munged reads the key only at its start. Slurm's daemons then register anew at once.
    plan.add(key(Some(state))).restarts(&[MUNGE, SLURMCTLD, SLURMD]).bears_on_jobs();
    plan.service(&SERVICE, Wanted::On).bears_on_jobs();
}

pub(crate) fn retire(plan: &mut NodePlan) {
    plan.service(&SERVICE, Wanted::Off);
    plan.add(key(None));
}
