//! Reboots nodes once their jobs have ended, and puts them back into service.
//!
//! Slurm's own `scontrol reboot` knows only compute nodes, and would take a file server down beside its clients.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use nodeset::NodeName;
use protocol::{
    Action, Change, Problem, ResourceId, Subject,
    wire::{Exec, Lock},
};
use slurm::nodes::NodeStatus;
use spec::{Cluster, Node};

use crate::{
    Access, Connection, Error, NodeFailure, Plan, Report, Selection, all_failures,
    nodes::selected,
    registration::{self, by_a_person, set_state},
    target,
};

const REASON: &str = "Beowright is rebooting this node";
const POLL: Duration = Duration::from_secs(2);
/// A large server's firmware alone takes minutes.
const BOOT_LIMIT: Duration = Duration::from_secs(20 * 60);
const SLURM_LIMIT: Duration = Duration::from_secs(180);

fn restart() -> Change {
    Change::new(ResourceId::Machine, Action::Restart, "once its jobs have ended\n")
}

pub fn reboot(cluster: &Cluster, selection: &Selection, access: &Access) -> Result<Report, Error> {
    let mut connection = Connection::to_slurm(cluster, access)?;
    connection.reach(&selection.nodes(cluster).map(|node| target(cluster, node)).collect::<Vec<_>>())?;
    let nodes: Vec<_> = selection.nodes(cluster).filter(|node| connection.is_in(&node.name)).collect();
    let mut plan = Plan { failures: connection.failures.clone(), ..Plan::default() };
    nodes.iter().for_each(|node| plan.add_changes(&node.name, &[restart()]));
    plan.warnings
        .extend(nodes.iter().filter_map(|node| Some(format!("{}: {}", node.name, missed(cluster, node)?))));
    let statuses = selected(&connection, selection)?;
    if !nodes.is_empty() {
        access.console.confirm(&plan)?;
    }

    let mut report = Report::default();
    let is_theirs =
        |status: &&NodeStatus| by_a_person(status).is_some_and(|reason| !reason.text.starts_with(REASON));
    let theirs: HashSet<_> = statuses.iter().filter(is_theirs).map(|status| status.name.as_str()).collect();
    let ours: HashSet<_> =
        statuses.iter().map(|status| status.name.as_str()).filter(|name| !theirs.contains(name)).collect();
    let drained: Vec<_> =
        nodes.iter().map(|node| &node.name).filter(|name| ours.contains(name.as_str())).collect();
    set_state(&connection, &drained, "drain", Some(REASON))?;

    // Those that others rest on go last and alone, the standby before the primary.
    let (plain, mut pillars): (Vec<_>, Vec<_>) =
        nodes.into_iter().partition(|node| missed(cluster, node).is_none());
    let master = cluster.subnet_managers().next().map(|node| &node.name);
    pillars.sort_by_key(|node| (node.name == cluster.controller().name, Some(&node.name) == master));
    let mut groups = [plain].into_iter().chain(pillars.into_iter().map(|node| vec![node]));
    let outcome =
        groups.try_for_each(|group| reboot_group(&mut connection, cluster, group, &ours, &mut report));
    report.failures = all_failures(&connection, outcome.err())?;
    Ok(report)
}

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

fn reboot_group(
    connection: &mut Connection,
    cluster: &Cluster,
    mut waiting: Vec<&Node>,
    ours: &HashSet<&str>,
    report: &mut Report,
) -> Result<(), Error> {
    let mut told = false;
    while !waiting.is_empty() {
        // A suspended job holds no CPUs, so only the queue tells.
        let jobs = registration::jobs(connection)?.map_err(|why| {
            Error::on(
                &connection.controller,
                Subject::Slurm,
                Problem::new(
                    format!("the queue cannot be read: {why}"),
                    "run this again; the nodes stay drained",
                ),
            )
        })?;
        let busy: HashSet<_> = jobs
            .iter()
            .filter(|job| job.holds_nodes())
            .flat_map(|job| &job.nodes)
            .map(String::as_str)
            .collect();
        let idle: Vec<_> = waiting.extract_if(.., |node| !busy.contains(node.name.as_str())).collect();
        if idle.is_empty() {
            if !std::mem::replace(&mut told, true) {
                connection.progress(&format!(
                    "waiting for the jobs on {}",
                    nodeset::fold(waiting.iter().map(|node| &node.name))
                ));
            }
            connection.sleep(POLL);
            continue;
        }
        let back = cycle(connection, cluster, idle.iter().map(|node| node.name.clone()).collect())?;
        report
            .changes
            .extend(back.iter().map(|node| crate::NodeChange { node: node.clone(), change: restart() }));
        let workers = idle.iter().filter(|node| node.roles.compute && connection.is_in(&node.name));
        put_back(connection, workers.map(|node| node.name.clone()).collect(), ours, report)?;
    }
    Ok(())
}

fn boot_ids(connection: &Connection, nodes: &[NodeName]) -> HashMap<NodeName, String> {
    let ask = |node: &NodeName| (node.clone(), Exec::new(["cat", "/proc/sys/kernel/random/boot_id"], 10));
    let answers = connection.fleet.call_each(nodes.iter().map(ask));
    answers
        .into_iter()
        .filter_map(|(node, output)| Some((node, output.ok().filter(|output| output.succeeded())?.stdout)))
        .collect()
}

/// Returns the nodes that have come back from a reboot.
pub fn cycle(
    connection: &mut Connection,
    cluster: &Cluster,
    nodes: Vec<NodeName>,
) -> Result<Vec<NodeName>, Error> {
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

fn put_back(
    connection: &mut Connection,
    nodes: Vec<NodeName>,
    ours: &HashSet<&str>,
    report: &mut Report,
) -> Result<(), Error> {
    let began = connection.stopwatch();
    while registration::statuses(connection)?.is_err() && began.elapsed() < SLURM_LIMIT {
        connection.sleep(POLL);
    }
    let drained: Vec<_> = nodes.iter().filter(|node| ours.contains(node.as_str())).collect();
    set_state(connection, &drained, "resume", None)?;
    registration::wait(connection, nodes, &Default::default(), report).map(drop)
}
