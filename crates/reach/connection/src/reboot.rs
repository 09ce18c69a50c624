//! Reboots nodes and waits for them: in which order, and what is done for those who use them.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use nodeset::NodeName;
use plan::services::slurm::SLURMCTLD;
use protocol::{
    Problem, ResourceId, STATE_DIR, Subject,
    stored::PENDING_DIR,
    update::{Boot, ExamineBoot},
    wire::{Exec, Lock, Look, Survey},
};
use spec::{Cluster, Node};

use crate::{Connection, Error, NodeFailure, SlurmResult, drain::Rollout, folded_lines, ledger::Ledger};

const POLL: Duration = Duration::from_secs(2);
/// A large server's firmware alone takes minutes.
const BOOT_LIMIT: Duration = Duration::from_secs(20 * 60);

/// For those who are logged in to save their work.
const NOTICE: Duration = Duration::from_secs(5 * 60);
/// The reservation that keeps jobs from starting while a file server is down.
pub const PAUSE: &str = "beowright-server-reboot";

fn serves_files(cluster: &Cluster, node: &NodeName) -> bool {
    let exports = cluster.shares.iter().filter_map(|share| share.export.as_ref());
    exports.map(|export| &cluster.nodes[export.server].name).any(|server| server == node)
}

/// What the others lack while this node is down.
pub fn missed(cluster: &Cluster, node: &Node) -> Option<&'static str> {
    let is_it = |position: usize| cluster.nodes[position].name == node.name;
    let serves = serves_files(cluster, &node.name);
    let routes = cluster.networks.iter().filter_map(|network| network.nat()).any(|nat| is_it(nat.node));
    [
        (serves, "jobs on other nodes pause at its shares until it is back"),
        (node.roles.controller, "Slurm's commands may wait until it is back; jobs go on"),
        (routes || cluster.ssh.jump.as_ref() == Some(&node.name), "it is the other nodes' way in or out"),
        (node.roles.subnet_manager, "no InfiniBand port comes up while no subnet manager runs"),
        (node.roles.login && !node.roles.compute, "its users are logged out"),
    ]
    .into_iter()
    .find_map(|(holds, what)| holds.then_some(what))
}

/// The groups of a rollout. Those that others rest on go last and alone, a standby before its master, and the
/// machine that this command runs on goes last of all.
pub fn in_order<'n>(
    cluster: &Cluster,
    nodes: impl Iterator<Item = &'n Node>,
    own: Option<&NodeName>,
) -> Vec<Vec<NodeName>> {
    let is_own = |node: &Node| Some(&node.name) == own;
    let (plain, mut servers): (Vec<_>, Vec<_>) =
        nodes.partition(|node| missed(cluster, node).is_none() && !is_own(node));
    let master = cluster.subnet_managers().next().map(|node| &node.name);
    servers.sort_by_key(|node| {
        (is_own(node), node.name == cluster.controller().name, Some(&node.name) == master)
    });
    let (workers, others): (Vec<_>, Vec<_>) = plain.into_iter().partition(|node| node.roles.compute);
    let groups = [workers, others].into_iter().chain(servers.into_iter().map(|node| vec![node]));
    groups.map(|group| group.into_iter().map(|node| node.name.clone()).collect()).collect()
}

pub fn examine(connection: &mut Connection, nodes: &[NodeName]) -> Vec<(NodeName, Boot)> {
    connection.ask_each(nodes.iter().map(|node| (node.clone(), ExamineBoot)))
}

/// The node that this command runs on, if it is among them.
pub fn own_machine(boots: &[(NodeName, Boot)]) -> Option<&NodeName> {
    let own = agent::hca::boot_id();
    boots.iter().find(|(_, boot)| boot.id == own).map(|(node, _)| node)
}

/// What a reboot of each would mean for others.
pub fn warnings(cluster: &Cluster, boots: &[(NodeName, Boot)], when: &str) -> Vec<String> {
    let nodes: HashMap<_, _> = cluster.nodes.iter().map(|node| (&node.name, node)).collect();
    let mut told = Vec::new();
    for (node, boot) in boots {
        let logins = (!boot.logins.is_empty()).then(|| {
            let minutes = NOTICE.as_secs() / 60;
            format!("those logged in ({}) get {minutes} minutes' notice", listed(&boot.logins))
        });
        let all = missed(cluster, nodes[node]).map(str::to_owned).into_iter().chain(logins);
        told.extend(all.map(|what| (node.clone(), format!("{when}{what}"))));
    }
    folded_lines(&told).collect()
}

fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(String::as_str).collect::<Vec<_>>().join(", ")
}

/// Logs in anew where a connection has ended while the node waited for its turn.
pub fn reconnect(connection: &mut Connection, nodes: &[NodeName]) -> Result<(), Error> {
    let look = Look::default();
    let answers = connection.fleet.call_each(nodes.iter().map(|node| (node.clone(), look.clone())));
    let lost: Vec<_> =
        answers.into_iter().filter(|(_, answer)| answer.is_err()).map(|(node, _)| node).collect();
    for (node, fault) in connection.redial(&lost)? {
        connection.drop_for(&node, fault);
    }
    connection.need_controller()
}

/// Reboots nodes of a rollout once that harms nobody. Returns those that have come back.
pub fn when_free(
    connection: &mut Connection,
    cluster: &Cluster,
    rollout: &Rollout,
    nodes: &[NodeName],
) -> Result<Vec<NodeName>, Error> {
    let mut boots = wait_for_people(connection, nodes);
    for (node, boot) in boots.extract_if(.., |(_, boot)| boot.unfit.is_some()) {
        boot.unfit
            .into_iter()
            .for_each(|why| connection.drop_out(NodeFailure::new(&node, ResourceId::Machine, why)));
    }
    let nodes: Vec<_> = boots.iter().map(|(node, _)| node.clone()).collect();
    if nodes.is_empty() {
        return Ok(nodes);
    }
    rollout.wait_for_all(&connection.slurm(), &nodes)?;
    // A job that runs only waits for its files, but one that starts would time out, and its node be drained for that.
    let pauses = nodes.iter().any(|node| serves_files(cluster, node)) && own_machine(&boots).is_none();
    if pauses {
        // A run that was killed may have left it.
        connection.slurm().unreserve(PAUSE)?;
        connection.slurm().reserve(PAUSE, "ALL", "root", (BOOT_LIMIT + NOTICE).as_secs() / 60)?;
    }
    let back = cycle(connection, cluster, nodes);
    if let Ok(back) = &back {
        // sshd answers before the other services do.
        let booted = Exec::new(["systemctl", "is-system-running", "--wait"], 300);
        connection.fleet.call_each(back.iter().map(|node| (node.clone(), booted.clone())));
        rollout.wait_for_controller(&connection.slurm());
    }
    let ended = if pauses { connection.slurm().unreserve(PAUSE) } else { Ok(()) };
    back.and_then(|back| Ok(ended.map(|()| back)?))
}

/// An interactive job ends with the node that it was started from, so it is waited for like any other.
fn wait_for_people(connection: &mut Connection, nodes: &[NodeName]) -> Vec<(NodeName, Boot)> {
    let (began, mut told) = (connection.stopwatch(), HashSet::new());
    let minutes = NOTICE.as_secs() / 60;
    loop {
        let boots = examine(connection, nodes);
        let mut is_waiting = false;
        for (node, boot) in boots.iter().filter(|(_, boot)| boot.unfit.is_none()) {
            let what = if !boot.interactive.is_empty() {
                format!("the srun or salloc of {} to end", listed(&boot.interactive))
            } else if !boot.logins.is_empty() && began.elapsed() < NOTICE {
                format!("{} to log out, for up to {minutes} minutes", listed(&boot.logins))
            } else {
                continue;
            };
            is_waiting = true;
            if told.insert(node.clone()) {
                connection.progress(&format!("{node}: waiting for {what}"));
                let notice = format!(
                    "{node} reboots in {minutes} minutes, or later if srun or salloc still runs here. \
                     Save your work and log out. Batch jobs go on."
                );
                let _ = connection.fleet.call(node, Exec::new(["wall", &notice], 30));
            }
        }
        if !is_waiting {
            return boots;
        }
        connection.sleep((began.elapsed() / 4).clamp(POLL, 5 * POLL));
    }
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
pub fn danger_to_the_queue(connection: &Connection, doing: &str) -> Result<Option<Problem>, Error> {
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
    let cause = format!("{cause}, so {doing} {} could kill jobs", connection.controller);
    Ok(Some(Problem::new(
        cause,
        format!("{next}, and run this again; if it runs jobs, it stays drained until then"),
    )))
}

/// Returns the nodes that have come back from a reboot. The caller sees to it that they have no jobs.
pub fn cycle(
    connection: &mut Connection,
    cluster: &Cluster,
    nodes: Vec<NodeName>,
) -> Result<Vec<NodeName>, Error> {
    if nodes.contains(&cluster.controller().name)
        && let Some(refusal) = danger_to_the_queue(connection, "rebooting")?
    {
        return Err(Error::on(&connection.controller, Subject::Refused, refusal));
    }
    connection.progress(&format!("rebooting {}", nodeset::fold(&nodes)));
    // The lock keeps a reboot out of a colleague's apply.
    let lock = Lock { holder: format!("reboot by {}", connection.access.admin) };
    let unlocked = nodes.iter().filter(|node| !connection.holds_lock_of(node));
    connection.ask_each(unlocked.map(|node| (node.clone(), lock.clone())).collect::<Vec<_>>());
    let mut away: Vec<_> = nodes.into_iter().filter(|node| connection.is_in(node)).collect();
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
