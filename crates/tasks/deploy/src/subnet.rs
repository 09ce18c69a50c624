//! The subnet managers: whether ours may start, and starting them one at a time.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use connection::{Connection, Error, NodeFailure, Place, Report};
use nodeset::NodeName;
use plan::{Refusal, Roster, Stage, derived::rdma::opensm_release, services::opensm};
use protocol::{
    Facts, Problem, Subject,
    rdma::{FindManagers, FoundManager, FoundSubnets},
    wire::{Converge, Exec},
};
use spec::Node;
use text::printable;

use crate::{Task, stages::run_stage};

/// A sweep of ten thousand hosts takes a minute.
const READY_SECONDS: u64 = 600;

/// What stands in the way of our subnet managers.
#[derive(Default)]
pub struct Rivals {
    pub refusals: Vec<Refusal>,
    /// Why the fabric could not be asked.
    pub unasked: Vec<String>,
}

pub fn rivals(
    connection: &Connection,
    task: &Task,
    facts: &HashMap<NodeName, Arc<Facts>>,
    roster: &Roster,
) -> Rivals {
    let managers = task.cluster.subnet_managers().filter(|node| task.selection.has(node.name.as_str()));
    let (mut rivals, mut found) = (Rivals::default(), BTreeSet::new());
    for node in managers.filter(|node| connection.is_in(&node.name)) {
        let Some(facts) = facts.get(&node.name) else { continue };
        match look_from(connection, task, node, facts) {
            Ok(seen) => {
                found.extend(seen.managers);
                // The site has refused already what it could know without the fabric.
                let refusal = |speed| opensm_release::refusal(task.cluster, node, facts, speed);
                if refusal(opensm_release::known_speed(task.cluster, node, facts)).is_none() {
                    rivals.refusals.extend(refusal(seen.fastest));
                }
            }
            Err(why) => rivals.unasked.push(format!(
                "{} cannot ask the fabric for its subnet managers: {}",
                node.name,
                why.lines().next().unwrap_or_default()
            )),
        }
    }
    // One that is about to lose the role is still ours.
    let was_ours = |name: &NodeName| facts.get(name).is_some_and(|facts| opensm::is_claimed(facts));
    let managers: HashSet<_> = task.cluster.subnet_managers().map(|node| &node.name).collect();
    let ours =
        roster.members.iter().filter(|member| managers.contains(&member.name) || was_ours(&member.name));
    let ours: Vec<_> = ours.collect();
    let is_ours = |manager: &FoundManager| {
        // A simulator's GUIDs are its own, so there a host goes by its description.
        let name = manager.description.split(' ').next().filter(|_| task.simulator.is_some());
        ours.iter().any(|member| {
            member.adapters.port_guids.contains(&manager.port_guid) || name == Some(member.name.as_str())
        })
    };
    let has_master = found.iter().any(|manager| manager.is_master);
    let may_rule = |manager: &&FoundManager| manager.is_master || manager.priority.is_none() && !has_master;
    let foreign = found.iter().filter(may_rule).filter(|manager| !is_ours(manager));
    rivals.refusals.extend(foreign.filter_map(|manager| refusal(manager, task.cluster.infiniband.take_over)));
    rivals
}

fn look_from(
    connection: &Connection,
    task: &Task,
    node: &Node,
    facts: &Facts,
) -> Result<FoundSubnets, String> {
    let cabled = facts.rdma.managed_ports(&node.adapters.ports).filter(|(_, port)| port.has_link());
    let call = FindManagers {
        ports: cabled.map(|(adapter, port)| adapter.name_of(port)).collect(),
        simulator: task.simulator.map(str::to_owned),
    };
    let is_local = call.simulator.is_some() || call.ports.is_empty();
    let place = if is_local { Place::Here } else { Place::Node(&connection.fleet, &node.name) };
    place.call(call).map_err(|fault| fault.to_string()).flatten()
}

fn refusal(manager: &FoundManager, may_take_over: bool) -> Option<Refusal> {
    let FoundManager { port_guid, description, is_on_switch, priority, .. } = manager;
    let state = priority
        .map_or("does not answer".to_owned(), |priority| format!("is master, with priority {priority}"));
    let place = if *is_on_switch { "switch" } else { "adapter" };
    let cause = format!(
        "a subnet manager that is not ours {state}: on the {place} \"{}\" ({port_guid:#018x})",
        printable(description)
    );
    let next = match may_take_over {
        false => {
            "turn it off; or write take_over = true in [infiniband]; or keep it, and remove the role `subnet-manager`"
        }
        true if *priority == Some(opensm::HIGHEST_PRIORITY) => {
            "lower its priority or turn it off: none is higher"
        }
        true => return None,
    };
    Some(Refusal::new(cause, next))
}

/// Each is up before the next is touched, so the fabric always has one that works. New ones start in the order of
/// their priorities, since a handover can leave the fabric without a master for a while. Then the others
/// restart, the master last.
pub fn start_managers(
    connection: &mut Connection,
    task: &Task,
    facts: &HashMap<NodeName, Arc<Facts>>,
    mut calls: HashMap<NodeName, Converge>,
    report: &mut Report,
) -> Result<(), Error> {
    let mut failed: Option<&NodeName> = None;
    let managers = task.cluster.subnet_managers().map(|node| &node.name);
    let (old, new): (Vec<_>, Vec<_>) =
        managers.partition(|node| facts.get(*node).is_some_and(|facts| opensm::is_claimed(facts)));
    for node in new.into_iter().chain(old.into_iter().rev()) {
        let Some(call) = calls.remove(node).filter(|_| connection.is_in(node)) else {
            // An earlier run may have left it with its files, and not working.
            let is_relied_on =
                !calls.is_empty() && task.selection.has(node.as_str()) && connection.is_in(node);
            if is_relied_on && failed.is_none() && !is_ready(connection, task, node, report) {
                failed = Some(node);
            }
            continue;
        };
        if let Some(failed) = failed {
            let message = Problem::new(
                format!("it was left as it is, since that of {failed} failed"),
                "mend that one, and apply again",
            );
            connection.failures.push(NodeFailure::new(node, Subject::SubnetManager, message));
            continue;
        }
        let made = report.changes.len();
        run_stage(connection, Stage::SubnetManagers, vec![(node.clone(), call)], report)?;
        if !connection.is_in(node) || report.changes.len() > made && !is_ready(connection, task, node, report)
        {
            failed = Some(node);
        }
    }
    Ok(())
}

fn is_ready(connection: &mut Connection, task: &Task, node: &NodeName, report: &mut Report) -> bool {
    let ready = Exec::new([opensm::SCRIPT, "ready"], READY_SECONDS);
    let Some((_, output)) = connection.ask_each([(node.clone(), ready)]).pop() else { return false };
    if !output.succeeded() {
        let message = Problem::new(output.complaint(), "read /var/log/opensm.*.log on that node");
        connection.failures.push(NodeFailure::new(node, Subject::SubnetManager, message));
    } else if let Some(wanted) = task.cluster.infiniband.routing.first()
        && let Some(used) = output.stdout.lines().find(|used| used != wanted)
    {
        report.warnings.push(format!(
            "{node}: OpenSM routes with {used}, since {wanted} does not fit this fabric; its log says why"
        ));
    }
    output.succeeded()
}
