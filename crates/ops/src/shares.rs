//! Checks the folders that the file says all nodes share.

use std::collections::HashMap;

use model::{Facts, PathInfo, wire::Exec};
use nodeset::NodeName;
use spec::Share;

use crate::{NodeFailure, Report, Task, connection::Connection};

const NEXT: &str = "next: mount it: a share without `server` is checked, not managed";

fn resource(share: &Share) -> String {
    format!("share {}", share.path)
}

pub fn missing(task: &Task, facts: &HashMap<NodeName, Facts>) -> Vec<NodeFailure> {
    let mut failures = Vec::new();
    for (node, facts) in task.selection.nodes(task.cluster).filter_map(|node| facts.get_key_value(&node.name))
    {
        for share in &task.cluster.shares {
            let cause = match facts.sight.get(&share.path) {
                PathInfo::Folder => continue,
                PathInfo::Unknown(why) => why,
                PathInfo::Missing | PathInfo::File { .. } => "there is no such folder",
            };
            failures.push(NodeFailure::new(node, &resource(share), format!("{cause}\n  {NEXT}")));
        }
    }
    failures
}

/// A file written on the controller must appear on the others. Returns whether every node was seen to pass.
pub fn probe(connection: &mut Connection, task: &Task, report: &mut Report) -> bool {
    let mut passed = true;
    for share in &task.cluster.shares {
        let resource = resource(share);
        let failed = connection.failures.iter().filter(|known| known.failure.resource == resource);
        let failed: Vec<_> = failed.map(|known| known.node.clone()).collect();
        let head = connection.controller.clone();
        let readers = task.selection.nodes(task.cluster).map(|node| node.name.clone());
        let readers: Vec<_> = readers
            .filter(|node| *node != head && connection.is_in(node) && !failed.contains(node))
            .collect();
        passed &= failed.is_empty();
        if readers.is_empty() || failed.contains(&head) {
            continue;
        }

        let file = format!("{}/.beowright-probe-{:016x}", share.path, getrandom::u64().unwrap_or(0));
        let as_user =
            |user: &Option<String>, argv: &[&str]| Exec { user: user.clone(), ..Exec::new(argv, 15) };
        // Root is often nobody on a share.
        let mut writers =
            [None].into_iter().chain(task.cluster.users.iter().take(3).map(|user| Some(user.name.clone())));
        let wrote = |user: &Option<String>| {
            connection
                .fleet
                .call(&head, as_user(user, &["mkdir", "--", &file]))
                .is_ok_and(|output| output.succeeded())
        };
        let Some(user) = writers.find(wrote) else {
            report.warnings.push(format!(
                "{} is on every node, but whether it is shared is unknown: nobody may write to it on {head}",
                share.path
            ));
            continue;
        };
        let seen = connection
            .ask_each(readers.iter().map(|node| (node.clone(), as_user(&user, &["test", "-d", &file]))));
        let _ = connection.fleet.call(&head, as_user(&user, &["rmdir", "--", &file]));

        let blind: Vec<_> =
            seen.into_iter().filter(|(_, output)| !output.succeeded()).map(|(node, _)| node).collect();
        passed &= blind.is_empty();
        if blind.len() == readers.len() {
            let cause = format!(
                "it is not shared: what is written there does not appear on {}",
                nodeset::fold(&blind)
            );
            connection.failures.push(NodeFailure::new(&head, &resource, format!("{cause}\n  {NEXT}")));
        } else {
            let message =
                format!("it is not shared: what is written on {head} does not appear there\n  {NEXT}");
            connection.failures.extend(blind.iter().map(|node| NodeFailure::new(node, &resource, &message)));
        }
    }
    passed
}
