//! Takes nodes out of Slurm's service and puts them back. A person's drain is never replaced or lifted.

mod batches;
mod rolling;
#[cfg(test)]
mod tests;

pub use batches::batch_size;
pub use rolling::{Rollout, Standing, Work};
use slurm::nodes::{NodeStatus, Reason};

use crate::{Slurm, SlurmError};

/// For a node that is no longer in the cluster file. If it stays after all, the next apply resumes it.
pub const LEAVING: Drain = Drain::new("Beowright is removing this node");
/// For a node that still has the old Slurm. The apply that finds it with the new one resumes it.
pub const UPGRADING: Drain = Drain::new("Beowright is upgrading Slurm; `apply` finishes that");

/// One purpose for which nodes are drained.
#[derive(Clone, Copy)]
pub struct Drain {
    /// The start of the reason, by which a later run knows the drain as its own.
    mark: &'static str,
    replaces: fn(&Reason) -> bool,
}

/// Why the node is drained or down.
fn reason_for_being_out(status: &NodeStatus) -> Option<&Reason> {
    status.reason.as_ref().filter(|_| status.is_out())
}

fn is_a_persons(reason: &Reason) -> bool {
    !reason.is_slurms_own() && ![LEAVING.mark, UPGRADING.mark].contains(&reason.text.as_str())
}

/// A drain by the health check, or by another command of ours, counts as a person's.
pub fn by_a_person(status: &NodeStatus) -> Option<&Reason> {
    reason_for_being_out(status).filter(|reason| is_a_persons(reason))
}

impl Drain {
    /// It replaces the reasons that Slurm itself gives.
    pub const fn new(mark: &'static str) -> Self {
        Self { mark, replaces: |reason| !is_a_persons(reason) }
    }

    /// It replaces these reasons instead.
    pub const fn replacing(self, replaces: fn(&Reason) -> bool) -> Self {
        Self { replaces, ..self }
    }

    pub fn is_on(self, status: &NodeStatus) -> bool {
        reason_for_being_out(status).is_some_and(|reason| reason.text.starts_with(self.mark))
    }

    /// Drains them all. Someone else's reason stays.
    pub fn hold<'s>(
        self,
        slurm: &Slurm,
        statuses: impl IntoIterator<Item = &'s NodeStatus>,
    ) -> Result<(), SlurmError> {
        let mut ours = Vec::new();
        for status in statuses {
            match reason_for_being_out(status)
                .filter(|reason| !self.is_on(status) && !(self.replaces)(reason))
            {
                None => ours.push(&status.name),
                // A node that is only down comes back when it registers anew. A drain outlasts that.
                Some(theirs) if !status.drain => slurm.drain(&[&status.name], &theirs.text)?,
                Some(_) => {}
            }
        }
        slurm.drain(&ours, self.mark)
    }

    /// Drains it so that `sinfo -R` shows `detail`, unless someone else keeps it out.
    pub fn hold_for(self, slurm: &Slurm, status: &NodeStatus, detail: &str) -> Result<(), SlurmError> {
        match self.stays_out_for(status) {
            Some(_) => Ok(()),
            None => slurm.drain(&[&status.name], &format!("{}: {detail}", self.mark)),
        }
    }

    /// Resumes them, but for those that someone else keeps out.
    pub fn lift<'s>(
        self,
        slurm: &Slurm,
        statuses: impl IntoIterator<Item = &'s NodeStatus>,
    ) -> Result<(), SlurmError> {
        let ours =
            statuses.into_iter().filter(|status| status.is_out() && self.stays_out_for(status).is_none());
        slurm.resume(&ours.map(|status| &status.name).collect::<Vec<_>>())
    }

    fn stays_out_for(self, status: &NodeStatus) -> Option<&Reason> {
        let may_lift = |reason| self.is_on(status) || (self.replaces)(reason) && !is_a_persons(reason);
        reason_for_being_out(status).filter(|reason| !may_lift(reason))
    }
}
