//! Waits until Slurm knows each node, and respects what people have done to nodes.

use std::{collections::HashMap, time::Duration};

use nodeset::NodeName;
use plan::services::slurm::{SLURMCTLD, SLURMD};
use protocol::{
    Problem, ResourceId, Subject,
    wire::{Exec, LastWords},
};
use slurm::{
    nodes::{self, NodeStatus, Reason},
    queue::{self, Job},
};

use crate::{Connection, Error, NodeFailure, Report, folded_lines};

const LIMIT: Duration = Duration::from_secs(60);
/// A slurmd that was given up for dead reports again only after minutes, unless it is told to.
const NUDGE_AFTER: Duration = Duration::from_secs(8);
const LEAVING: &str = "Beowright is removing this node";

pub fn statuses(connection: &Connection) -> Result<Result<Vec<NodeStatus>, String>, Error> {
    Ok(connection
        .slurm(nodes::COMMAND)?
        .and_then(|text| nodes::parse(&text).map_err(|error| error.to_string())))
}

pub fn jobs(connection: &Connection) -> Result<Result<Vec<Job>, String>, Error> {
    Ok(connection
        .slurm(queue::COMMAND)?
        .and_then(|text| queue::parse(&text).map_err(|error| error.to_string())))
}

pub fn state_command<S: AsRef<str>>(nodes: &[S], state: &str, reason: Option<&str>) -> Vec<String> {
    let words = [format!("NodeName={}", nodeset::fold(nodes)), format!("State={state}")];
    // scontrol takes one pair of quotes off a reason.
    let reason = reason.map(|text| format!("Reason=\"{text}\""));
    ["scontrol", "update"].map(String::from).into_iter().chain(words).chain(reason).collect()
}

pub fn set_state<S: AsRef<str>>(
    connection: &Connection,
    nodes: &[S],
    state: &str,
    reason: Option<&str>,
) -> Result<(), Error> {
    if nodes.is_empty() {
        return Ok(());
    }
    let words = state_command(nodes, state, reason);
    let argv: Vec<_> = words.iter().map(String::as_str).collect();
    let failed = |why| {
        Error::on(
            &connection.controller,
            Subject::Slurm,
            format!("cannot {state} {}: {why}", nodeset::fold(nodes)),
        )
    };
    connection.slurm(&argv)?.map(drop).map_err(failed)
}

pub fn by_a_person(status: &NodeStatus) -> Option<&Reason> {
    let is_out = status.drain || status.state == "down";
    status.reason.as_ref().filter(|reason| is_out && !reason.is_slurms_own() && reason.text != LEAVING)
}

/// Before a restart, so that no job starts where it must not. Returns the nodes drained for leaving.
pub fn close_doors(connection: &Connection, is_leaving: impl Fn(&str) -> bool) -> Result<Vec<String>, Error> {
    let open: Vec<_> =
        statuses(connection)?.unwrap_or_default().into_iter().filter(|status| !status.drain).collect();
    for status in &open {
        // Registering anew would bring back a node that someone has set down. A drain outlasts that.
        if let Some(reason) = by_a_person(status) {
            set_state(connection, &[&status.name], "drain", Some(&reason.text))?;
        }
    }
    let leaving: Vec<_> = open
        .into_iter()
        .filter(|status| status.state != "down" && is_leaving(&status.name))
        .map(|status| status.name)
        .collect();
    set_state(connection, &leaving, "drain", Some(LEAVING))?;
    Ok(leaving)
}

/// A standby takes the partitions from the saved state, which a restart leaves as it was for minutes.
/// Setting anything, even to its own value, has it saved at once.
pub fn save_partitions(connection: &Connection) -> Result<(), Error> {
    let shown =
        connection.slurm(&["scontrol", "--all", "--oneliner", "show", "partition"])?.unwrap_or_default();
    let word = |key: &str| shown.split_whitespace().find(|word| word.starts_with(key));
    if let Some((name, state)) = word("PartitionName=").zip(word("State=")) {
        // Where this fails, Slurm's own checkpoint follows within five minutes.
        let _ = connection.slurm(&["scontrol", "update", name, state])?;
    }
    Ok(())
}

pub fn reopen(connection: &Connection, nodes: &[String]) -> Result<(), Error> {
    set_state(connection, nodes, "resume", None)
}

fn has_registered(status: &NodeStatus) -> bool {
    let is_set_aside = status.state == "future" || status.state == "down" && by_a_person(status).is_some();
    is_set_aside || status.registered && status.responding && !status.invalid && status.state != "unknown"
}

/// What is known of the nodes beyond Slurm's word.
#[derive(Default)]
pub struct Background<'a> {
    pub slurmd_log: Option<String>,
    /// They have less hardware than `slurm.conf` says. Before 21.08, Slurm shows that only as a drain.
    pub shrunk: &'a [NodeName],
}

/// Returns the nodes that have registered. The others drop out, with their slurmd's last words.
pub fn wait(
    connection: &mut Connection,
    mut nodes: Vec<NodeName>,
    background: &Background,
    report: &mut Report,
) -> Result<Vec<(NodeName, NodeStatus)>, Error> {
    let (began, mut nudged, mut resumed, mut told) = (connection.stopwatch(), false, false, false);
    let mut known = loop {
        nodes.retain(|node| connection.is_in(node));
        let known = statuses(connection)?.map_err(|why| silent_controller(connection, &why))?;
        let mut known: HashMap<_, _> =
            known.into_iter().map(|status| (status.name.clone(), status)).collect();
        for node in background.shrunk {
            if let Some(status) = known.get_mut(node.as_str()) {
                status.invalid |= status.reason.as_ref().is_some_and(Reason::is_hardware_mismatch);
            }
        }
        let (ready, waiting): (Vec<_>, Vec<_>) =
            nodes.iter().partition(|node| known.get(node.as_str()).is_some_and(has_registered));

        // Slurm keeps a node out over a fault that has passed, such as a memory size that was corrected since.
        let is_held = |status: &NodeStatus| {
            (status.drain || status.state == "down")
                && status.reason.is_some()
                && by_a_person(status).is_none()
        };
        let held: Vec<_> = ready.into_iter().filter(|node| is_held(&known[node.as_str()])).collect();
        let is_hopeless = |node: &&NodeName| {
            nudged
                && began.elapsed() > 2 * NUDGE_AFTER
                && known.get(node.as_str()).is_none_or(|status| status.invalid)
        };
        if waiting.iter().all(is_hopeless) || began.elapsed() > LIMIT {
            if held.is_empty() || std::mem::replace(&mut resumed, true) {
                break known;
            }
            set_state(connection, &held, "resume", None)?;
            report.warnings.push(format!(
                "{}: resumed, since what Slurm held against it has passed",
                nodeset::fold(&held)
            ));
        } else if began.elapsed() > NUDGE_AFTER && !std::mem::replace(&mut nudged, true) {
            connection.ask_each(
                waiting.iter().map(|&node| (node.clone(), Exec::new(["systemctl", "restart", SLURMD], 60))),
            );
        } else if !std::mem::replace(&mut told, true) {
            connection.progress(&format!("waiting for {} to register", nodeset::fold(&waiting)));
        }
        connection.sleep(Duration::from_millis(250));
    };

    let (mut registered, mut drains) = (Vec::new(), Vec::new());
    for node in nodes {
        match known.remove(node.as_str()) {
            Some(status) if has_registered(&status) => {
                drains.extend(by_a_person(&status).map(|reason| {
                    let who = reason.user.as_deref().unwrap_or("someone");
                    (node.clone(), format!("it stays drained, as {who} left it: {}", reason.text))
                }));
                registered.push((node, status));
            }
            status => connection.drop_out(NodeFailure::new(
                &node,
                Subject::Registration,
                not_registered(connection, &node, status, background),
            )),
        }
    }
    report.warnings.extend(folded_lines(&drains));
    Ok(registered)
}

fn log_line(connection: &Connection, node: &NodeName, unit: &str, log_file: Option<String>) -> String {
    let words = connection.fleet.call(node, LastWords { unit: unit.to_owned(), log_file }).ok().flatten();
    words.map(|words| format!("\n  log: {words}")).unwrap_or_default()
}

fn silent_controller(connection: &Connection, why: &str) -> Error {
    let log = log_line(connection, &connection.controller, SLURMCTLD, None);
    let next = "read `journalctl -u slurmctld` there; `beowright undo` goes back to the last settings";
    Error::on(
        &connection.controller,
        ResourceId::service("slurmctld"),
        Problem::new(format!("slurmctld does not answer: {why}{log}"), next),
    )
}

fn not_registered(
    connection: &Connection,
    node: &NodeName,
    status: Option<NodeStatus>,
    background: &Background,
) -> Problem {
    match status {
        None => Problem::new("the running slurmctld does not know it", "restart slurmctld"),
        Some(NodeStatus { invalid: true, reason, .. }) => Problem::new(
            format!(
                "Slurm rejects it: {}",
                reason.map_or_else(|| "it has less than slurm.conf says".to_owned(), |reason| reason.text)
            ),
            "repair the node, or declare the `hardware` that it has",
        ),
        Some(_) => Problem::new(
            format!(
                "it has not registered with Slurm after {} s{}",
                LIMIT.as_secs(),
                log_line(connection, node, SLURMD, background.slurmd_log.clone())
            ),
            "check that it and the controller reach each other's \
             Slurm ports, and that their clocks agree",
        ),
    }
}
