//! Keeps a node out of service while it lacks a program that every job needs.

use connection::{
    Error,
    registration::{self, by_a_person, set_state},
};
use protocol::Subject;
use slurm::nodes::{NodeStatus, Reason};

use super::Attempt;

/// The start of the reason, by which a later run knows the drain as ours.
const MARK: &str = "Beowright waits for a program: ";

#[derive(Debug, PartialEq)]
enum Move {
    Drain(String),
    Resume,
}

/// `held` is the reason for which someone keeps the node out. Only our own is ever lifted or replaced.
fn next_move(held: Option<&Reason>, fault: Option<&str>) -> Option<Move> {
    match (held, fault) {
        (None, Some(fault)) => Some(Move::Drain(format!("{MARK}{fault}"))),
        (Some(reason), None) if reason.text.starts_with(MARK) => Some(Move::Resume),
        _ => None,
    }
}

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
        let statuses: Vec<NodeStatus> = registration::statuses(connection)?.unwrap_or_default();
        for node in task.selection.nodes(task.cluster).map(|node| &node.name) {
            let Some(status) = statuses.iter().find(|status| status.name == node.as_str()) else { continue };
            let mut failures = connection.failures.iter();
            let failed =
                failures.find(|failed| failed.node == *node && failed.failure.resource == Subject::Programs);
            let fault = failed.map(|failed| failed.failure.message.headline());
            match next_move(by_a_person(status), fault) {
                Some(Move::Drain(reason)) => set_state(connection, &[&status.name], "drain", Some(&reason))?,
                // One that does not answer was not looked at.
                Some(Move::Resume) if may_resume && connection.is_in(node) && !status.invalid => {
                    set_state(connection, &[&status.name], "resume", None)?;
                    self.report.warnings.push(format!("{node}: resumed, since it lacks no program any more"));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_drain_is_lifted() {
        let reason = |text: &str| Reason { text: text.to_owned(), user: None, time: None };
        let fault = Some("the Prolog /p is missing");
        let Some(Move::Drain(ours)) = next_move(None, fault) else { panic!("it is not drained") };
        assert_eq!(next_move(Some(&reason(&ours)), fault), None);
        assert_eq!(next_move(Some(&reason(&ours)), None), Some(Move::Resume));
        assert_eq!(next_move(Some(&reason("fan")), fault), None);
        assert_eq!(next_move(Some(&reason("fan")), None), None);
    }
}
