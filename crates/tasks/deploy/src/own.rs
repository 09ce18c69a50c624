//! What the site's own files need of a run. A node is first told only their hashes, and says what it lacks.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use connection::{Connection, Error, Report, content::Delivery};
use nodeset::NodeName;
use plan::{Member, NodePlan, Stage, Subsystems};
use protocol::{
    Failure, Subject,
    wire::{Outcome, Preview, PreviewRevert},
};
use spec::Cluster;

use crate::{
    inspect::Work,
    stages::{run_stage, stage_call},
};

pub fn bad_file(error: spec::Error) -> Error {
    Error::usage(error.to_string())
}

/// Asks each node what its plan would change. Where own files differ, it asks again with their content and with
/// the units that they restart, which then stay in the plan.
pub fn preview(connection: &mut Connection, plans: &mut [(Member, NodePlan)]) -> HashMap<NodeName, Outcome> {
    let call = |(member, plan): &(Member, NodePlan)| {
        (member.name.clone(), Preview { items: plan.items(), spared: plan.spared.clone() })
    };
    let mut previews: HashMap<_, _> = connection.ask_each(plans.iter().map(call)).into_iter().collect();
    let mut again = Vec::new();
    for planned in plans {
        let Some(first) = previews.get(&planned.0.name).filter(|first| first.failure.is_none()) else {
            continue;
        };
        planned.1.restart_own(&first.due);
        if planned.1.bring(&first.lacks) || !first.due.is_empty() {
            previews.remove(&planned.0.name);
            again.push(call(planned));
        }
    }
    previews.extend(connection.ask_each(again));
    previews
}

/// An entry that none of its nodes can take is a fault of the cluster file, and nothing is changed. One that only
/// some cannot take is a failure of those nodes.
pub fn refuse_unfit(cluster: &Cluster, previews: &HashMap<NodeName, Outcome>) -> Result<(), Error> {
    let nodes = cluster.nodes.iter().enumerate();
    let asked: Vec<_> =
        nodes.filter_map(|(at, node)| Some((at, &node.name, &previews.get(&node.name)?.failure))).collect();
    let mut seen = HashSet::new();
    for (position, _, failure) in &asked {
        let Some(Failure { resource: resource @ Subject::Resource(id), message }) = failure else { continue };
        let Some(mention) = cluster.own.mention_of(id, *position).filter(|_| seen.insert(id)) else {
            continue;
        };
        let its_nodes: Vec<_> =
            asked.iter().filter(|(at, ..)| cluster.own.mention_of(id, *at).is_some()).collect();
        if its_nodes
            .iter()
            .all(|(.., failure)| failure.as_ref().is_some_and(|other| other.resource == *resource))
        {
            let cause = format!(
                "{id} on {}: {}",
                nodeset::fold(its_nodes.iter().map(|(_, name, _)| name)),
                message.cause
            );
            let next = message.next.clone().unwrap_or_else(|| "mend that there".to_owned());
            return Err(bad_file(cluster.own.error(mention, cause, next)));
        }
    }
    Ok(())
}

/// Sends the large files that the previews have asked for.
pub fn deliver(connection: &mut Connection, cluster: &Cluster, work: &[Work]) -> Result<Delivery, Error> {
    let sources: HashMap<_, _> =
        cluster.named_files.large.iter().filter_map(|file| Some((file.blob()?, file))).collect();
    let wanted = work.iter().flat_map(|work| {
        work.preview.lacks.iter().filter_map(|blob| Some((work.member.name.clone(), *sources.get(blob)?)))
    });
    let delivery = connection.deliver(wanted)?;
    connection.need_controller().map(|()| delivery)
}

/// The units that the restored files of an undo restart, by node.
#[derive(Default)]
pub struct Due(BTreeMap<NodeName, BTreeSet<String>>);

impl Due {
    /// Asks what the revert would change, with those restarts.
    pub fn preview(
        &mut self,
        connection: &mut Connection,
        nodes: &[NodeName],
        call: &PreviewRevert,
    ) -> Vec<(NodeName, Outcome)> {
        let mut outcomes = connection.ask_each(nodes.iter().map(|node| (node.clone(), call.clone())));
        let mut again = Vec::new();
        for (node, first) in &outcomes {
            let known = self.0.get(node);
            let new: Vec<_> = first
                .due
                .iter()
                .filter(|unit| known.is_none_or(|known| !known.contains(*unit)))
                .cloned()
                .collect();
            if !new.is_empty() {
                let then = call.then.iter().cloned().chain(restarts(&new).items()).collect();
                again.push((node.clone(), PreviewRevert { then, ..call.clone() }));
                self.0.entry(node.clone()).or_default().extend(new);
            }
        }
        let mut second: HashMap<_, _> = connection.ask_each(again).into_iter().collect();
        for (node, outcome) in &mut outcomes {
            second.remove(node).into_iter().for_each(|new| *outcome = new);
        }
        outcomes
    }

    pub fn teach(&self, subsystems: &mut Subsystems) {
        subsystems.learn(&restarts(&Vec::from_iter(self.0.values().flatten().cloned())));
    }

    /// Once all files are back.
    pub fn restart(&self, connection: &mut Connection, run: &str, report: &mut Report) -> Result<(), Error> {
        let call = |(node, units): (&NodeName, &BTreeSet<String>)| {
            let plan = restarts(&Vec::from_iter(units.iter().cloned()));
            Some((node.clone(), stage_call(run, Stage::OwnServices, &plan, &[])?))
        };
        run_stage(connection, Stage::OwnServices, self.0.iter().filter_map(call).collect(), report)
    }
}

fn restarts(units: &[String]) -> NodePlan {
    let mut plan = NodePlan::default();
    plan.restart_own(units);
    plan
}
