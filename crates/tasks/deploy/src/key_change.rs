//! A new munge key. Nodes take it up one by one, and meanwhile they do not believe each other, so no job may run.

use std::collections::{HashMap, HashSet};

use connection::{Connection, Error, Plan, ledger};
use nodeset::NodeName;
use plan::{
    Refusal,
    derived::munge::{self, KEY, MUNGE, SLURM_KEY, SLURM_KEY_SET},
};
use protocol::{
    Bytes, Effect,
    wire::{Look, PreviewRevert},
};
use spec::Cluster;

use crate::{Task, guard::Guard, inspect::Findings};

const CLAUSE: &str = "the munge key changes";

/// The key that the controller shares with its nodes is to go. Repairing one node's key is no such change.
pub fn is_planned(cluster: &Cluster, found: &Findings) -> bool {
    let key_of = |name: &NodeName| found.facts.get(name).and_then(|facts| munge::key_of(cluster, facts));
    let head = &cluster.controller().name;
    let Some(present) = key_of(head).filter(|present| **present != found.site.munge_key) else {
        return false;
    };
    let is_elsewhere = |key| found.facts.keys().any(|name| name != head && key_of(name) == Some(key));
    is_elsewhere(present) || !is_elsewhere(&found.site.munge_key)
}

pub fn guard_apply(task: &Task, found: &Findings, guard: &mut Guard) -> Option<Refusal> {
    if task.new_munge_key && munge::key_set_of(&found.facts[&task.cluster.controller().name]).is_some() {
        let cause = format!("Slurm takes its keys from {SLURM_KEY_SET}, which is the site's own");
        return Some(Refusal::new(cause, "change that file on the controller, and apply"));
    }
    if !is_planned(task.cluster, found) {
        return None;
    }
    let nodes = task.cluster.nodes.iter().map(|node| &node.name);
    guard.mind_running_jobs(CLAUSE, nodes.clone());
    let behind: Vec<_> = nodes.filter(|name| !task.selection.has(name.as_str())).collect();
    let cause = format!("-w would leave {} with a different munge key", nodeset::fold(&behind));
    (!behind.is_empty()).then(|| Refusal::new(cause, "apply without -w"))
}

/// A run that was cut off may have written a new key, which munged takes up only when this run restarts it.
pub fn guard_unfinished(cluster: &Cluster, plan: &Plan, guard: &mut Guard) {
    let restart = Effect::Restarts(MUNGE.to_owned());
    let restarts = plan.changes.iter().filter(|planned| planned.change.effects.contains(&restart));
    let mut waiting: HashSet<_> = restarts.map(|planned| &planned.node).collect();
    for planned in plan.changes.iter().filter(|planned| planned.change.resource.is_file(KEY)) {
        waiting.remove(&planned.node);
    }
    let hits_all = waiting.contains(&cluster.controller().name);
    let nodes = cluster.nodes.iter().map(|node| &node.name);
    guard.mind_running_jobs(CLAUSE, nodes.filter(|name| hits_all || waiting.contains(name)));
}

/// The keys that an undo would put back.
pub struct Restored(HashMap<NodeName, Bytes>);

impl Restored {
    pub fn foresee(connection: &mut Connection, cluster: &Cluster, undone: &str, plan: &Plan) -> Self {
        let path = &munge::key_path(cluster);
        let nodes = || {
            plan.changes
                .iter()
                .filter(|planned| planned.change.resource.is_file(path))
                .map(|planned| &planned.node)
        };
        let look = Look { stat: Vec::new(), read: vec![path.clone()] };
        let present: HashMap<_, _> =
            connection.ask_each(nodes().map(|node| (node.clone(), look.clone()))).into_iter().collect();
        // A Slurm outside `/usr` gets its key back in its own folder.
        let name = if path == KEY { KEY } else { SLURM_KEY };
        let peek = PreviewRevert { undone: undone.to_owned(), then: Vec::new(), peek: vec![name.to_owned()] };
        let previews = connection.ask_each(nodes().map(|node| (node.clone(), peek.clone())));
        let differing = previews.into_iter().filter_map(|(node, mut outcome)| {
            let key = outcome.peeked.remove(name)?;
            (*present.get(&node)?.content(path)? != key).then_some((node, key))
        });
        Self(differing.collect())
    }

    pub fn guard(&self, cluster: &Cluster, guard: &mut Guard) {
        let hits_all = self.0.contains_key(&cluster.controller().name);
        let nodes = cluster.nodes.iter().map(|node| &node.name);
        guard.mind_running_jobs(CLAUSE, nodes.filter(|name| hits_all || self.0.contains_key(*name)));
    }

    /// Where the whole cluster goes back to one key, the next apply must not change it again.
    pub fn keep(&self, connection: &Connection, cluster: &Cluster) -> Result<(), Error> {
        let Some(key) = self.0.get(&connection.controller) else { return Ok(()) };
        if self.0.values().filter(|own| *own == key).count() < cluster.nodes.len().min(2)
            || !plan::is_usable_key(key)
        {
            return Ok(());
        }
        ledger::keep_munge_key(connection, Some(key))
    }
}
