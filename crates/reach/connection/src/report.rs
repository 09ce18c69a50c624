//! What the operations return. The field names are those of `--json`.

use std::{collections::HashMap, hash::Hash};

use nodeset::NodeName;
use plan::{Refusal, Subsystem, Subsystems};
use platform::Platform;
use protocol::{Change, Failure, Problem, Subject, Warnings};
use serde::{Deserialize, Serialize, Serializer};

use crate::Run;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Bad usage or input.
    #[error("{0}")]
    Usage(Problem),
    /// A node that nothing can be done without, and any others that failed with it.
    #[error("a node failed")]
    Nodes { failures: Vec<NodeFailure>, unreachable: Vec<NodeName> },
    #[error("{0}")]
    Failed(Problem),
}

impl Error {
    pub fn usage(problem: impl Into<Problem>) -> Self {
        Self::Usage(problem.into())
    }

    pub fn failed(problem: impl Into<Problem>) -> Self {
        Self::Failed(problem.into())
    }

    pub fn on(node: &NodeName, resource: impl Into<Subject>, message: impl Into<Problem>) -> Self {
        Self::Nodes { failures: vec![NodeFailure::new(node, resource, message)], unreachable: Vec::new() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct NodeChange {
    pub node: NodeName,
    #[serde(flatten)]
    pub change: Change,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeFailure {
    pub node: NodeName,
    #[serde(flatten)]
    pub failure: Failure,
}

impl NodeFailure {
    pub fn new(node: &NodeName, resource: impl Into<Subject>, message: impl Into<Problem>) -> Self {
        Self { node: node.clone(), failure: Failure::new(resource, message) }
    }
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Plan {
    /// Removals come first.
    pub changes: Vec<NodeChange>,
    pub unreachable: Vec<NodeName>,
    /// Why a node is unreachable, or cannot be worked on.
    pub failures: Vec<NodeFailure>,
    pub removed_nodes: Vec<NodeName>,
    /// While there is one, nothing is changed.
    #[serde(serialize_with = "in_parts")]
    pub refusals: Vec<Refusal>,
    pub warnings: Warnings,
    pub last_run: Option<Run>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<SlurmUpgrade>,
    /// What each changed resource is for.
    #[serde(skip)]
    pub subsystems: Subsystems,
}

/// What a plan does to take Slurm to another release, in order.
#[derive(Debug, Clone, Serialize)]
pub struct SlurmUpgrade {
    pub from: slurm::Version,
    pub to: slurm::Version,
    pub steps: Vec<String>,
}

/// Unlike other problems, a refusal has its two parts as fields in JSON.
fn in_parts<S: Serializer>(refusals: &[Refusal], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Parts<'a> {
        cause: &'a str,
        next: Option<&'a str>,
    }
    serializer.collect_seq(
        refusals.iter().map(|refusal| Parts { cause: &refusal.cause, next: refusal.next.as_deref() }),
    )
}

impl Plan {
    pub fn add_changes(&mut self, node: &NodeName, changes: &[Change]) {
        self.changes
            .extend(changes.iter().map(|change| NodeChange { node: node.clone(), change: change.clone() }));
    }

    /// Looks in these cluster files for the resources that today's no longer has.
    pub fn learn_subsystems<'a>(
        &mut self,
        files: impl Iterator<Item = &'a str>,
        platform: &'static Platform,
    ) {
        for file in files {
            let is_unknown =
                |planned: &NodeChange| self.subsystems.of(&planned.change.resource) == Subsystem::Other;
            if self.changes.iter().any(is_unknown) {
                self.subsystems.learn_file(file, platform);
            }
        }
    }

    pub fn put_removals_first(&mut self) {
        self.changes.sort_by_key(|planned| !planned.change.action.takes_away());
    }
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Report {
    /// `None` where there was nothing to change.
    pub run: Option<String>,
    pub changes: Vec<NodeChange>,
    /// Planned, and no longer needed when their turn came. Like `unplanned`, it is told where no node failed midway.
    pub unneeded: Vec<NodeChange>,
    /// Those of `changes` that the plan did not have.
    pub unplanned: Vec<NodeChange>,
    pub failures: Vec<NodeFailure>,
    pub warnings: Warnings,
    /// Nodes on which the proof job ran.
    pub proven: Vec<NodeName>,
    pub unproven: Vec<Unproven>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Unproven {
    pub node: NodeName,
    pub reason: String,
}

/// One thing, and the nodes that share it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Folded<T> {
    /// As a range.
    pub nodes: String,
    #[serde(flatten)]
    pub what: T,
}

/// In the order of first appearance.
pub fn fold<'a, T: Eq + Hash + Clone>(pairs: impl IntoIterator<Item = (&'a NodeName, T)>) -> Vec<Folded<T>> {
    let (mut positions, mut groups) = (HashMap::new(), Vec::<(T, Vec<&NodeName>)>::new());
    for (node, what) in pairs {
        let position = *positions.entry(what.clone()).or_insert_with(|| {
            groups.push((what, Vec::new()));
            groups.len() - 1
        });
        groups[position].1.push(node);
    }
    groups.into_iter().map(|(what, nodes)| Folded { nodes: nodeset::fold(nodes), what }).collect()
}

/// Says each text once, after the nodes that it holds for.
pub fn folded_lines(pairs: &[(NodeName, String)]) -> impl Iterator<Item = String> {
    let groups = fold(pairs.iter().map(|(node, text)| (node, text)));
    groups.into_iter().map(|group| format!("{}: {}", group.nodes, group.what))
}

/// The same for problems.
pub fn folded_problems(pairs: &[(NodeName, Problem)]) -> impl Iterator<Item = Problem> {
    let groups = fold(pairs.iter().map(|(node, problem)| (node, problem)));
    groups.into_iter().map(|group| group.what.clone().context(group.nodes))
}
