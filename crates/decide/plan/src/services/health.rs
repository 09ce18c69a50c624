//! The node-local rules, as Slurm's health check.

use protocol::{
    Permissions, STATE_DIR,
    expected::{Duties, Expected, HealthSettings},
    stored,
};

use super::managed;
use crate::{NodePlan, blueprint::Context};

pub(crate) const PROGRAM: &str = spec::Health::PROGRAM;

pub(crate) fn plan(plan: &mut NodePlan, at: &Context) {
    let Some(policy) = at.cluster.health.policy.filter(|_| at.node.roles.compute) else { return };
    // No local rule reads these, and the file should not change with them.
    let mut node = Expected {
        users: Vec::new(),
        packages: Vec::new(),
        hardware: None,
        ..at.cluster.expected(at.position)
    };
    node.duties = Duties { compute: true, ..Duties::default() };
    node.ports.iter_mut().for_each(|port| port.mtu = None);
    if let Ok(settings) = stored::encode_readably(HealthSettings::VERSION, &HealthSettings { policy, node }) {
        plan.file_as(HealthSettings::PATH, settings, Permissions::of("root", 0o600));
    }
    // The build's folder stays out of this file, so that admins with different builds see the same plan.
    let body = managed(&format!("set -- agent-health\n. {STATE_DIR}/{}\n", HealthSettings::LAUNCHER));
    plan.file_as(PROGRAM, format!("#!/bin/sh\n{body}"), Permissions::of("root", 0o755));
}
