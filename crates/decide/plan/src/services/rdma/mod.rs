//! What a node needs to use its RDMA adapters: drivers, and the settings of the libraries that jobs run.

mod drivers;
mod fabric_manager;
mod gpudirect;
mod libraries;
pub mod ofed;

use crate::{NodePlan, context::Context, derived::rdma::is_member};

pub(crate) use self::libraries::JOB_ENVIRONMENT;

pub(crate) fn plan(plan: &mut NodePlan, at: &Context) {
    if is_member(at.cluster, at.node) {
        drivers::plan(plan, at);
    }
    fabric_manager::plan(plan, at);
    ofed::plan(plan, at);
    libraries::plan(plan, at);
}
