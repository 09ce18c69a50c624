//! The node-local rules, as Slurm's health check.

use protocol::{
    Permissions,
    expected::{Duties, Expected, HealthSettings},
    stored,
};

use super::launcher;
use crate::{NodePlan, context::Context};

pub(crate) const PROGRAM: &str = spec::Health::PROGRAM;

pub(crate) fn plan(plan: &mut NodePlan, at: &Context) {
    let Some(policy) = at.cluster.health.policy.filter(|_| at.node.roles.compute) else { return };
    // No local rule reads these, and the file should not change with them.
    let mut node = Expected {
        users: Vec::new(),
        packages: Vec::new(),
        repositories: Vec::new(),
        hardware: None,
        mail: None,
        directory_groups: None,
        ..at.cluster.expected(at.position)
    };
    node.duties = Duties { compute: true, ..Duties::default() };
    node.shares.iter_mut().for_each(|share| share.quota = None);
    node.ports.iter_mut().for_each(|port| port.mtu = None);
    if let Ok(settings) = stored::encode_readably(HealthSettings::VERSION, &HealthSettings { policy, node }) {
        plan.file_as(HealthSettings::PATH, settings, Permissions::of("root", 0o600));
    }
    plan.file_as(PROGRAM, launcher::script("agent-health"), Permissions::of("root", 0o755));
}
