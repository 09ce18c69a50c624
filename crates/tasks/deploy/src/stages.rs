//! What `apply` and `undo` do alike: go through the stages, run each on all nodes, and account for the result.

use std::ops::RangeBounds;

use connection::{Connection, Error, NodeChange, NodeFailure, Plan, Report, folded_lines};
use nodeset::NodeName;
use plan::{
    NodePlan, Refusal, Stage,
    services::slurm::{SLURMCTLD, SLURMD},
};
use protocol::{
    Effect, ResourceId, Subject,
    wire::{Converge, Leaving, Outcome},
};

use crate::{
    daemons::{self, LogFiles},
    guard::Guard,
};

#[derive(PartialEq, Eq)]
pub enum Next {
    GoOn,
    /// The nodes have turned out to differ from what the plan took them for.
    Replan,
}

/// An apply or an undo that is under way.
pub trait Staged<'c> {
    /// Most stages need only [`run_stage`].
    fn make(&mut self, stage: Stage) -> Result<Next, Error>;

    fn state(&mut self) -> RunState<'_, 'c>;

    /// In the order of [`Stage`]. The guard has the last word before a controller starts, and no compute node
    /// is touched until slurmctld has shown that it lives.
    fn go_through(&mut self, stages: impl RangeBounds<Stage>) -> Result<Next, Error> {
        for stage in Stage::ALL.into_iter().filter(|stage| stages.contains(stage)) {
            if stage == Stage::Standby {
                let RunState { connection, guard, .. } = self.state();
                refused(connection, guard.last_look(connection)?.as_slice())?;
            }
            if self.make(stage)? == Next::Replan {
                return Ok(Next::Replan);
            }
            let RunState { connection, guard, logs, report } = self.state();
            if stage == Stage::Controller && guard.starts_controller() {
                daemons::await_controller(connection, &logs, report)?;
            }
        }
        Ok(Next::GoOn)
    }
}

pub struct RunState<'a, 'c> {
    pub connection: &'a mut Connection<'c>,
    pub guard: &'a Guard,
    pub logs: LogFiles,
    pub report: &'a Report,
}

pub fn refused(connection: &Connection, refusals: &[Refusal]) -> Result<(), Error> {
    if refusals.is_empty() { Ok(()) } else { Err(refusal_of(connection, refusals)) }
}

pub fn refusal_of(connection: &Connection, refusals: &[Refusal]) -> Error {
    let failures =
        refusals.iter().map(|refusal| NodeFailure::new(&connection.controller, Subject::Refused, refusal));
    Error::Nodes {
        failures: connection.failures.iter().cloned().chain(failures).collect(),
        unreachable: connection.unreachable.clone(),
    }
}

pub fn restarts_slurm(plan: &Plan) -> bool {
    let daemons = [SLURMCTLD, SLURMD].map(ResourceId::service);
    let restarts = [SLURMCTLD, SLURMD].map(|unit| Effect::Restarts(unit.to_owned()));
    plan.changes.iter().map(|planned| &planned.change).any(|change| {
        daemons.contains(&change.resource) || restarts.iter().any(|restart| change.effects.contains(restart))
    })
}

/// `None` where the stage holds nothing for this node.
pub fn stage_call(run: &str, stage: Stage, plan: &NodePlan, leaving: &[Leaving]) -> Option<Converge> {
    let leaving = leaving
        .iter()
        .filter(|leaving| Stage::of_leaving(leaving) == stage)
        .map(|leaving| leaving.id.clone());
    let run = if stage == Stage::OwnPrograms { protocol::own::programs_journal(run) } else { run.to_owned() };
    let call = Converge { run, leaving: leaving.collect(), items: plan.items_of(stage) };
    (!call.items.is_empty() || !call.leaving.is_empty()).then_some(call)
}

/// Restarts, on each of `nodes`, those daemons of this stage whose files have changed.
pub fn refresh(
    connection: &mut Connection,
    run: &str,
    stage: Stage,
    nodes: &[NodeName],
    report: &mut Report,
) -> Result<(), Error> {
    let Some(call) = stage_call(run, stage, &NodePlan::refreshment(), &[]) else { return Ok(()) };
    run_stage(connection, stage, nodes.iter().map(|node| (node.clone(), call.clone())).collect(), report)
}

pub fn run_stage(
    connection: &mut Connection,
    stage: Stage,
    calls: Vec<(NodeName, Converge)>,
    report: &mut Report,
) -> Result<(), Error> {
    if calls.is_empty() {
        return Ok(());
    }
    connection.progress(stage.in_words());
    let outcomes = connection.ask_each(calls);
    take_outcomes(connection, outcomes, report);
    connection.need_controller()
}

pub fn take_outcomes(connection: &mut Connection, outcomes: Vec<(NodeName, Outcome)>, report: &mut Report) {
    let mut kept = Vec::new();
    for (node, outcome) in outcomes {
        report
            .changes
            .extend(outcome.changes.into_iter().map(|change| NodeChange { node: node.clone(), change }));
        kept.extend(outcome.kept.into_iter().map(|text| (node.clone(), text)));
        if let Some(failure) = outcome.failure {
            connection.drop_out(NodeFailure { node, failure });
        }
    }
    report.warnings.extend(folded_lines(&kept));
}
