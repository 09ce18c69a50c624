//! Keeps a node out of service while it lacks a program that every job needs.

use connection::{
    Error, SlurmResult,
    drain::{Drain, by_a_person},
};
use protocol::Subject;

use super::Attempt;

const UNFIT: Drain = Drain::new("Beowright waits for a program");

impl Attempt<'_, '_> {
    /// Before such a node gets the `slurm.conf` that names the program.
    pub(super) fn drain_unfit(&mut self) -> Result<(), Error> {
        let has_any =
            self.connection.failures.iter().any(|failed| failed.failure.resource == Subject::Programs);
        if has_any && self.seen.guard.controller_runs { self.move_nodes(false) } else { Ok(()) }
    }

    /// Once Slurm runs with its new files.
    pub(super) fn settle_unfit(&mut self) -> Result<(), Error> {
        self.move_nodes(true)
    }

    fn move_nodes(&mut self, may_resume: bool) -> Result<(), Error> {
        let (task, connection) = (self.task, &*self.connection);
        let slurm = connection.slurm();
        let statuses = slurm.nodes().answered()?.unwrap_or_default();
        for node in task.selection.nodes(task.cluster).map(|node| &node.name) {
            let Some(status) = statuses.iter().find(|status| status.name == node.as_str()) else { continue };
            let mut failures = connection.failures.iter();
            let failed =
                failures.find(|failed| failed.node == *node && failed.failure.resource == Subject::Programs);
            let fault = failed.map(|failed| failed.failure.message.headline());
            match fault {
                Some(fault) if by_a_person(status).is_none() => UNFIT.hold_for(&slurm, status, fault)?,
                // One that does not answer was not looked at.
                None if may_resume && UNFIT.is_on(status) && connection.is_in(node) && !status.invalid => {
                    UNFIT.lift(&slurm, [status])?;
                    self.report.warnings.push(format!("{node}: resumed, since it lacks no program any more"));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
