//! Checks the folders that the file says all nodes share.

use std::{collections::HashMap, sync::Arc};

use connection::{Connection, NodeFailure, Report};
use nodeset::NodeName;
use plan::{
    Refusal,
    derived::shares::{exported_clients, exports_file},
};
use protocol::{
    Facts, PathInfo, Problem, Subject,
    wire::{Exec, Output},
};
use spec::Share;

use crate::Task;

const NEXT: &str = "mount it: a share without `server` is checked, not managed";

fn resource(share: &Share) -> Subject {
    Subject::Share(share.path.clone())
}

/// A share that is only Slurm's state concerns the controllers alone.
fn users_of<'a>(task: &'a Task, share: &Share) -> impl Iterator<Item = &'a NodeName> {
    let is_state = task.cluster.slurm.state_dir.as_ref() == Some(&share.path);
    task.selection
        .nodes(task.cluster)
        .filter(move |node| node.roles.controller || !is_state)
        .map(|node| &node.name)
}

pub fn missing(task: &Task, facts: &HashMap<NodeName, Arc<Facts>>) -> Vec<NodeFailure> {
    let mut failures = Vec::new();
    for share in task.cluster.shares.iter().filter(|share| share.export.is_none()) {
        for (node, facts) in users_of(task, share).filter_map(|node| facts.get_key_value(node)) {
            let cause = match facts.paths.get(&share.path) {
                PathInfo::Folder => continue,
                PathInfo::Unknown(why) => why,
                PathInfo::Missing | PathInfo::File { .. } => "there is no such folder",
            };
            failures.push(NodeFailure::new(node, resource(share), Problem::new(cause, NEXT)));
        }
    }
    failures
}

/// With `-w`, a node can mount only what its server exports to it already.
pub fn unexported(task: &Task, facts: &HashMap<NodeName, Arc<Facts>>) -> Vec<Refusal> {
    let refusal = |share: &Share| {
        let server = &task.cluster.nodes[share.export.as_ref()?.server].name;
        let paths = &facts.get(server).filter(|_| !task.selection.has(server.as_str()))?.paths;
        let clients =
            exported_clients(&paths.content(&exports_file(share)).cloned().unwrap_or_default().text());
        let nodes = task.selection.nodes(task.cluster);
        let shut_out = nodes.filter(|node| !clients.iter().any(|client| client.contains(&node.address)));
        let names: Vec<_> = shut_out.map(|node| &node.name).collect();
        let cause = format!(
            "-w leaves out {server}, which does not export {} to {} yet",
            share.path,
            nodeset::fold(&names)
        );
        (!names.is_empty()).then(|| Refusal::new(cause, format!("add {server} to -w, or apply without it")))
    };
    task.cluster.shares.iter().filter_map(refusal).collect()
}

/// What the controller writes must appear on the others. Returns whether no node failed.
pub fn probe(connection: &mut Connection, task: &Task, report: &mut Report) -> bool {
    let head = connection.controller.clone();
    // Root is often nobody on a share.
    let people = task.cluster.users.iter().take(3).map(|user| user.name.as_str());
    let users: Vec<_> =
        [None].into_iter().chain(people.chain(["slurm"]).map(|name| Some(name.to_owned()))).collect();
    let mut passed = true;
    // One that we serve has shown itself by mounting.
    for share in task.cluster.shares.iter().filter(|share| share.export.is_none()) {
        let resource = resource(share);
        let has_failed = |node: &NodeName| {
            connection.failures.iter().any(|known| known.node == *node && known.failure.resource == resource)
        };
        let (missing, readers): (Vec<_>, Vec<_>) = users_of(task, share).cloned().partition(has_failed);
        let readers: Vec<_> =
            readers.into_iter().filter(|node| *node != head && connection.is_in(node)).collect();
        passed &= missing.is_empty();
        if readers.is_empty() || missing.contains(&head) {
            continue;
        }
        let (blind, shut_out) = try_share(connection, share, &users, readers.clone());
        if !shut_out.is_empty() {
            let nodes = nodeset::fold(&shut_out);
            report.warnings.push(format!(
                "whether {nodes} share {} is unknown: neither root nor a listed user has access",
                share.path
            ));
        }
        passed &= blind.is_empty();
        if blind.len() > 1 && blind == readers && task.selection.has(head.as_str()) {
            let cause = format!(
                "it is not shared: what is written there does not appear on {}",
                nodeset::fold(&blind)
            );
            connection.failures.push(NodeFailure::new(&head, resource.clone(), Problem::new(cause, NEXT)));
        } else {
            let message = Problem::new(
                format!("it is not shared: what is written on {head} does not appear there"),
                NEXT,
            );
            connection
                .failures
                .extend(blind.iter().map(|node| NodeFailure::new(node, resource.clone(), &message)));
        }
    }
    passed
}

/// Returns the readers that do not see the probe, and those that could not look.
fn try_share(
    connection: &mut Connection,
    share: &Share,
    users: &[Option<String>],
    mut readers: Vec<NodeName>,
) -> (Vec<NodeName>, Vec<NodeName>) {
    let probe = format!("{}/.beowright-probe-{:016x}", share.path, getrandom::u64().unwrap_or(0));
    let exec = |user: &Option<String>, program| Exec {
        user: user.clone(),
        ..Exec::new([program, "--", &probe], 15)
    };
    let works = |connection: &Connection, exec| {
        connection.fleet.call(&connection.controller, exec).is_ok_and(|output: Output| output.succeeded())
    };
    let Some(writer) = users.iter().find(|user| works(connection, exec(user, "mkdir"))) else {
        return (Vec::new(), readers);
    };
    let mut blind = Vec::new();
    for user in users {
        for (node, output) in connection
            .ask_each(std::mem::take(&mut readers).into_iter().map(|node| (node, exec(user, "stat"))))
        {
            match output.succeeded() {
                true => {}
                false if output.stderr.contains("Permission denied") => readers.push(node),
                false => blind.push(node),
            }
        }
    }
    works(connection, exec(writer, "rmdir"));
    (blind, readers)
}
