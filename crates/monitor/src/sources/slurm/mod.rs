//! Slurm's nodes, its queue and its job history, and draining.

mod broker;
mod direct;
mod privacy;

use protocol::Problem;

pub use self::broker::answer_monitor;
pub(super) use self::{
    broker::Broker,
    direct::{Direct, gpu_nodes},
};
use crate::feed::{JobReport, Slurm};

/// All that the monitor asks of Slurm.
pub(super) trait SlurmSource {
    fn view(&mut self) -> Result<Slurm, Problem>;

    fn job_report(&mut self) -> Result<JobReport, Problem>;

    fn drain(&mut self, node: &str, reason: &str) -> Result<bool, Problem>;
}
