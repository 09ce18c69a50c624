//! A job is no login session, so logind would delete its shared memory when its user logs out of the node.

use protocol::Wanted;

use crate::{
    NodePlan, Stage,
    context::Context,
    node_plan::Daemon,
    template::{fixed, managed},
};

const LOGIND: &str = "systemd-logind";

/// It is only ever reloaded: a restart ends the sessions of a desktop.
pub fn service() -> Daemon {
    Daemon { reloads: true, ..Daemon::new(LOGIND, Stage::Files) }
}

pub fn plan(plan: &mut NodePlan, at: &Context) {
    if at.node.roles.compute {
        plan.file(
            "/etc/systemd/logind.conf.d/90-beowright.conf",
            managed(fixed!("etc/systemd/logind.conf.d/90-beowright.conf")),
        )
        .restarts(&[LOGIND]);
    }
    plan.service(&service(), Wanted::Current);
}
