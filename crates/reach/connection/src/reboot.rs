//! Reboots nodes and waits for them. The caller sees to it that they have no jobs.

use std::{collections::HashMap, time::Duration};

use nodeset::NodeName;
use plan::services::slurm::SLURMCTLD;
use protocol::{
    Problem, ResourceId, STATE_DIR, Subject,
    stored::PENDING_DIR,
    wire::{Exec, Lock, Look, Survey},
};
use spec::{Cluster, Node};

use crate::{Connection, Error, NodeFailure, SlurmResult, ledger::Ledger};

const POLL: Duration = Duration::from_secs(2);
/// A large server's firmware alone takes minutes.
const BOOT_LIMIT: Duration = Duration::from_secs(20 * 60);

/// What the others lack while this node is down.
pub fn missed(cluster: &Cluster, node: &Node) -> Option<&'static str> {
    let is_it = |position: usize| cluster.nodes[position].name == node.name;
    let serves =
        cluster.shares.iter().filter_map(|share| share.export.as_ref()).any(|export| is_it(export.server));
    let routes = cluster.networks.iter().filter_map(|network| network.nat()).any(|nat| is_it(nat.node));
    [
        (serves, "jobs on other nodes pause at its shares until it is back"),
        (node.roles.controller, "Slurm's commands may wait until it is back; jobs go on"),
        (routes || cluster.ssh.jump.as_ref() == Some(&node.name), "it is the other nodes' way in or out"),
        (node.roles.subnet_manager, "no InfiniBand port comes up while no subnet manager runs"),
    ]
    .into_iter()
    .find_map(|(holds, what)| holds.then_some(what))
}

fn boot_ids(connection: &Connection, nodes: &[NodeName]) -> HashMap<NodeName, String> {
    let ask = |node: &NodeName| (node.clone(), Exec::new(["cat", "/proc/sys/kernel/random/boot_id"], 10));
    let answers = connection.fleet.call_each(nodes.iter().map(ask));
    answers
        .into_iter()
        .filter_map(|(node, output)| Some((node, output.ok().filter(|output| output.succeeded())?.stdout)))
        .collect()
}

/// Jobs on other nodes outlive the controller's reboot only if slurmctld comes back with its queue and its files.
fn danger_to_the_queue(connection: &Connection) -> Result<Option<Problem>, Error> {
    if connection.slurm().jobs().answered()?.is_none_or(|jobs| jobs.is_empty()) {
        return Ok(None);
    }
    let room =
        Ledger::load(connection)?.roster().map(|roster| roster.state_dir.clone()).into_iter().collect();
    let restart = format!("{STATE_DIR}/{PENDING_DIR}/{SLURMCTLD}");
    let look = Look { stat: vec![restart.clone()], read: Vec::new() };
    let facts = connection.ask_controller(Survey { room, look, ..Survey::default() })?;
    let (cause, next) = match facts.full_folders.first() {
        Some(folder) => {
            (format!("slurmctld has no room to save its queue in {folder}"), "free some space there")
        }
        None if facts.paths.exists(&restart) => {
            ("an unfinished run has changed slurmctld's files".to_owned(), "finish it with `beowright apply`")
        }
        None => return Ok(None),
    };
    let cause = format!("{cause}, so rebooting {} could kill jobs", connection.controller);
    Ok(Some(Problem::new(
        cause,
        format!("{next}, and run this again; if it runs jobs, it stays drained until then"),
    )))
}

/// Returns the nodes that have come back from a reboot.
pub fn cycle(
    connection: &mut Connection,
    cluster: &Cluster,
    nodes: Vec<NodeName>,
) -> Result<Vec<NodeName>, Error> {
    if nodes.contains(&cluster.controller().name)
        && let Some(refusal) = danger_to_the_queue(connection)?
    {
        return Err(Error::on(&connection.controller, Subject::Refused, refusal));
    }
    connection.progress(&format!("rebooting {}", nodeset::fold(&nodes)));
    // The lock keeps a reboot out of a colleague's apply.
    let lock = Lock { holder: format!("reboot by {}", connection.access.admin) };
    let locked = connection.ask_each(nodes.into_iter().map(|node| (node, lock.clone())));
    let mut away: Vec<_> = locked.into_iter().map(|(node, ())| node).collect();
    let before = boot_ids(connection, &away);
    // The connection may end before the answer comes.
    for (node, output) in connection
        .fleet
        .call_each(away.iter().map(|node| (node.clone(), Exec::new(["systemctl", "reboot"], 30))))
    {
        if let Some(output) = output.ok().filter(|output| output.code.is_some_and(|code| code != 0)) {
            connection.drop_out(NodeFailure::new(
                &node,
                ResourceId::Machine,
                format!("it does not reboot: {}", output.complaint()),
            ));
        }
    }
    away.retain(|node| connection.is_in(node));
    let (began, mut back) = (connection.stopwatch(), Vec::new());
    while !away.is_empty() && began.elapsed() < BOOT_LIMIT {
        connection.sleep(POLL);
        connection.redial(&away)?;
        let now = boot_ids(connection, &away);
        back.extend(away.extract_if(.., |node| now.get(node).is_some_and(|id| Some(id) != before.get(node))));
    }
    for node in away {
        let message = Problem::new(
            format!("it is not back after {} minutes, and stays drained", BOOT_LIMIT.as_secs() / 60),
            "look at its console",
        );
        connection.drop_out(NodeFailure::new(&node, ResourceId::Machine, message));
    }
    if cluster.ssh.jump.as_ref().is_some_and(|jump| back.contains(jump)) {
        connection.redial(&connection.nodes())?;
    }
    connection.need_controller()?;
    Ok(back)
}
