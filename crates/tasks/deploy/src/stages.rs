//! What `apply` and `undo` do alike: run a stage on all nodes, and account for the result.

use connection::{Connection, Error, NodeChange, NodeFailure, Plan, Report, folded_lines};
use nodeset::NodeName;
use plan::{
    NodePlan, Refusal, Stage,
    services::slurm::{SLURMCTLD, SLURMD},
};
use protocol::{
    ResourceId, Subject,
    wire::{Converge, Leaving, Outcome},
};

pub fn refused(connection: &Connection, refusals: &[Refusal]) -> Result<(), Error> {
    if refusals.is_empty() {
        return Ok(());
    }
    let failures =
        refusals.iter().map(|refusal| NodeFailure::new(&connection.controller, Subject::Refused, refusal));
    Err(Error::Nodes {
        failures: connection.failures.iter().cloned().chain(failures).collect(),
        unreachable: connection.unreachable.clone(),
    })
}

pub fn restarts_slurm(plan: &Plan) -> bool {
    let daemons = [SLURMCTLD, SLURMD].map(ResourceId::service);
    plan.changes.iter().any(|planned| daemons.contains(&planned.change.resource))
}

/// `None` where the stage holds nothing for this node.
pub fn stage_call(run: &str, stage: Stage, plan: &NodePlan, leaving: &[Leaving]) -> Option<Converge> {
    let leaving = leaving
        .iter()
        .filter(|leaving| Stage::of_leaving(leaving) == stage)
        .map(|leaving| leaving.id.clone());
    let call = Converge { run: run.to_owned(), leaving: leaving.collect(), items: plan.items_of(stage) };
    (!call.items.is_empty() || !call.leaving.is_empty()).then_some(call)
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
