//! Slurm's commands, on this machine or on a controller.

use std::cell::RefCell;

use connection::Slurm;
use fleet::Fault;
use jobs::{Period, ReadOptions};
use protocol::{
    Problem,
    wire::{Exec, Output},
};

use super::{ConnectionPool, in_words};
use crate::{
    LiveJobs, health,
    job_history::{local_environment, local_slurm},
};

/// Slurm's commands try each controller for a while.
const SECONDS: u64 = 40;
const SECONDS_AT_THE_START: u64 = 5;

pub enum SlurmHost {
    Here,
    /// Through the admin's login.
    Controller(Box<ConnectionPool>),
}

impl SlurmHost {
    pub fn is_installed_here() -> bool {
        agent::probe::is_in_path("scontrol", &local_environment())
    }

    /// While Slurm is silent, it may. The monitor waits for this before it listens, so the wait is short.
    pub fn may_have_history_here() -> bool {
        let is_out_of_reach = || LiveJobs::here().is_ok_and(|live| live.is_out_of_reach_here());
        agent::probe::Pending::start(SECONDS_AT_THE_START, is_out_of_reach).wait() != Ok(true)
    }

    /// Its commands print times as seconds since 1970.
    pub fn slurm(&mut self) -> Slurm<'_> {
        let slurm = match self {
            Self::Here => local_slurm(),
            Self::Controller(pool) => {
                let pool = RefCell::new(pool);
                Slurm::through(None, move |exec| {
                    on_a_controller(&mut pool.borrow_mut(), &exec).map_err(Fault::Agent)
                })
            }
        };
        // The second keeps a job array's list of tasks whole.
        slurm.with_env([("SLURM_TIME_FORMAT", "%s"), ("SLURM_BITSTR_LEN", "0")]).within(SECONDS)
    }

    /// Leaves a node alone that is out of service already. `limit` is shared with the health check.
    pub fn drain(&mut self, node: &str, reason: &str, limit: u32) -> Result<bool, Problem> {
        health::drain_for_alert(&self.slurm(), node, reason, limit)
    }

    /// With what the controller remembers of the nodes' hardware, where that can be read.
    pub fn history(&mut self, period: Period) -> Result<(jobs::History, Option<plan::Roster>), Problem> {
        // The history has a connection of its own, which must not be the one that finds a password wrong.
        self.slurm().version()?;
        let live = match &*self {
            Self::Here => LiveJobs::here(),
            Self::Controller(pool) => LiveJobs::connect(&pool.access.cluster, &pool.access.login),
        };
        let live = live.map_err(in_words)?;
        let options = ReadOptions { zone: live.zone.clone(), date_order: None, keeps_node_lists: true };
        Ok((live.read(period, options).map_err(in_words)?, live.roster))
    }
}

/// The one that answered last, else the primary, else the standby.
fn on_a_controller(pool: &mut ConnectionPool, exec: &Exec) -> Result<Output, Problem> {
    let cluster = pool.access.cluster.clone();
    let mut controllers: Vec<_> = [cluster.controller()].into_iter().chain(cluster.standby()).collect();
    controllers.sort_by_key(|node| !pool.holds(&node.name));
    let mut causes = Vec::new();
    for controller in controllers {
        for (node, answer) in pool.ask(&[controller], exec.clone())? {
            match answer {
                Ok(output) => return Ok(output),
                Err(fault) => causes.push(Problem::from(fault).context(node)),
            }
        }
    }
    Err(Problem::join(causes).unwrap_or_else(|| "no controller answers".into()))
}
