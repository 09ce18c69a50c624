//! What `apply` and `undo` do alike: run a stage on all nodes, and account for the result.

use std::collections::HashSet;

use model::{
    Resource,
    wire::{Converge, Outcome},
};
use nodeset::NodeName;
use plan::{
    NodePlan, Refusal, Stage,
    services::slurm::{SLURMCTLD, SLURMD},
};

use crate::{Error, NodeChange, NodeFailure, Plan, Report, connection::Connection, report::folded_lines};

pub fn refused(connection: &Connection, refusals: &[Refusal]) -> Result<(), Error> {
    if refusals.is_empty() {
        return Ok(());
    }
    let failures =
        refusals.iter().map(|refusal| NodeFailure::new(&connection.controller, "refused", refusal));
    Err(Error::Nodes {
        failures: connection.failures.iter().cloned().chain(failures).collect(),
        unreachable: connection.unreachable.clone(),
    })
}

pub fn restarts_slurm(plan: &Plan) -> bool {
    let daemons = [SLURMCTLD, SLURMD].map(Resource::service_id);
    plan.changes.iter().any(|planned| daemons.contains(&planned.change.resource))
}

pub fn all_failures(connection: &Connection, error: Option<Error>) -> Result<Vec<NodeFailure>, Error> {
    let more = match error {
        Some(Error::Nodes { failures, .. }) => failures,
        Some(other) => return Err(other),
        None => Vec::new(),
    };
    let mut seen = HashSet::new();
    Ok(connection
        .failures
        .iter()
        .cloned()
        .chain(more)
        .filter(|new| seen.insert((new.node.clone(), new.failure.clone())))
        .collect())
}

/// Each node comes with its plan, and with the resources that it gives back.
pub fn run_stage<'p>(
    connection: &mut Connection,
    run: &str,
    stage: Stage,
    plans: impl Iterator<Item = (&'p NodeName, &'p NodePlan, &'p [String])>,
    report: &mut Report,
) -> Result<(), Error> {
    let call = |(node, plan, leaving): (&NodeName, &NodePlan, &[String])| {
        let leaving = if stage == Stage::Files { leaving.to_vec() } else { Vec::new() };
        (node.clone(), Converge { run: run.to_owned(), leaving, items: plan.items_of(stage) })
    };
    let calls: Vec<_> =
        plans.map(call).filter(|(_, call)| !call.items.is_empty() || !call.leaving.is_empty()).collect();
    if calls.is_empty() {
        return Ok(());
    }
    connection.progress(match stage {
        Stage::Base => "names, users and packages",
        Stage::Files => "files and helper services",
        Stage::Controller => "the controller",
        Stage::Workers => "the compute nodes",
    });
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
