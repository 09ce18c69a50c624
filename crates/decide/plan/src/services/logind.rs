//! A job is no login session, so logind would delete its shared memory when its user logs out of the node.

use protocol::Wanted;

use super::managed;
use crate::{NodePlan, Stage, blueprint::Context, node_plan::Daemon};

const LOGIND: &str = "systemd-logind";

/// It is only ever reloaded: a restart ends the sessions of a desktop.
pub fn service() -> Daemon {
    Daemon { reloads: true, ..Daemon::new(LOGIND, Stage::Files) }
}

pub fn plan(plan: &mut NodePlan, at: &Context) {
    if at.node.roles.compute {
        plan.file("/etc/systemd/logind.conf.d/90-beowright.conf", managed("[Login]\nRemoveIPC=no\n"))
            .restarts(&[LOGIND]);
    }
    plan.service(&service(), Wanted::Current);
}
