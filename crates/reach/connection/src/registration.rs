//! Waits until Slurm knows each node.

use std::{collections::HashMap, time::Duration};

use nodeset::NodeName;
use plan::services::slurm::{SLURMCTLD, SLURMD};
use protocol::{
    Problem, ResourceId, Subject,
    wire::{Exec, LastWords},
};
use slurm::nodes::NodeStatus;

use crate::{Connection, Error, NodeFailure, Report, SlurmError, drain::by_a_person, folded_lines};

const LIMIT: Duration = Duration::from_secs(60);
/// A slurmd that was given up for dead reports again only after minutes, unless it is told to.
const NUDGE_AFTER: Duration = Duration::from_secs(8);

pub fn has_registered(status: &NodeStatus) -> bool {
    let is_set_aside = status.state == "future" || status.state == "down" && by_a_person(status).is_some();
    is_set_aside || status.registered && status.responding && !status.invalid && status.state != "unknown"
}

/// Returns the nodes that have registered. The others drop out, with their slurmd's last words.
pub fn wait(
    connection: &mut Connection,
    mut nodes: Vec<NodeName>,
    slurmd_log: Option<&str>,
    report: &mut Report,
) -> Result<Vec<(NodeName, NodeStatus)>, Error> {
    let (began, mut nudged, mut resumed, mut told) = (connection.stopwatch(), false, false, false);
    let mut known = loop {
        nodes.retain(|node| connection.is_in(node));
        let known = connection.slurm().nodes().map_err(|error| silent_controller(connection, error))?;
        let known: HashMap<_, _> = known.into_iter().map(|status| (status.name.clone(), status)).collect();
        let (ready, waiting): (Vec<_>, Vec<_>) =
            nodes.iter().partition(|node| known.get(node.as_str()).is_some_and(has_registered));

        // Slurm keeps a node out over a fault that has passed, such as a memory size that was corrected since.
        let is_held =
            |status: &NodeStatus| status.is_out() && status.reason.is_some() && by_a_person(status).is_none();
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
            connection.slurm().resume(&held)?;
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
                not_registered(connection, &node, status, slurmd_log),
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

fn silent_controller(connection: &Connection, error: SlurmError) -> Error {
    let why = match error.complaint() {
        Ok(why) => why,
        Err(lost) => return lost,
    };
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
    slurmd_log: Option<&str>,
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
                log_line(connection, node, SLURMD, slurmd_log.map(str::to_owned))
            ),
            "check that it and the controller reach each other's \
             Slurm ports, and that their clocks agree",
        ),
    }
}
