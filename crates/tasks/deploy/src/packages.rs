//! The cluster file's packages must exist before anything is changed for them.

use std::{collections::HashSet, path::Path};

use connection::{Connection, NodeChange, Plan, folded_lines};
use plan::Refusal;
use platform::Platform;
use protocol::{Action, ResourceId, wire::FindPackages};
use spec::Cluster;

/// Refuses those that no source has. Returns where it cannot tell, as before a gateway is set up.
pub fn look_up(connection: &Connection, cluster: &Cluster, plan: &mut Plan) -> Vec<String> {
    let installs = |planned: &&NodeChange| {
        planned.change.resource == ResourceId::Packages && planned.change.action == Action::Install
    };
    let folders = Platform::distinct(|platform| platform.packaging.settings);
    let new_sources = plan.changes.iter().filter(|planned| {
        matches!(&planned.change.resource, ResourceId::File(path) if folders.iter().any(|folder| Path::new(path).starts_with(folder)))
    });
    let new_sources: HashSet<_> = new_sources.map(|planned| &planned.node).collect();
    let nodes = plan.changes.iter().filter(installs).map(|planned| &planned.node);
    let nodes = nodes
        .filter(|node| !cluster.packages.is_empty() && connection.is_in(node) && !new_sources.contains(node));
    let manager = Platform::distinct(|platform| platform.packaging.manager).join(" or ");
    let call = FindPackages { names: cluster.packages.clone() };
    let (mut missing, mut unknown) = (Vec::new(), Vec::new());
    for (node, answer) in connection.fleet.call_each(nodes.map(|node| (node.clone(), call.clone()))) {
        match answer.unwrap_or_else(|fault| Err(fault.to_string())) {
            Ok(names) => missing.extend(
                names
                    .iter()
                    .map(|name| (node.clone(), format!("{manager} has no package {name} to install"))),
            ),
            Err(why) => unknown
                .push((node, format!("{manager} cannot tell whether the file's packages exist: {why}"))),
        }
    }
    let next =
        &format!("correct that name in `packages`, or give those nodes the {manager} source that has it");
    plan.refusals.extend(folded_lines(&missing).map(|cause| Refusal::new(cause, next)));
    folded_lines(&unknown).collect()
}
