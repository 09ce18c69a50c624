//! Slurm's view of the nodes.

use protocol::{Problem, Subject};
use slurm::nodes::NodeStatus;
use spec::Cluster;

use crate::{Access, Connection, Error, Selection, registration};

pub fn selected(connection: &Connection, selection: &Selection) -> Result<Vec<NodeStatus>, Error> {
    let silent = |why| {
        Error::on(
            &connection.controller,
            Subject::Slurm,
            Problem::new(
                format!("Slurm does not answer: {why}"),
                "`beowright apply` sets it up and starts it",
            ),
        )
    };
    let mut nodes = registration::statuses(connection)?.map_err(silent)?;
    nodes.retain(|status| selection.has(&status.name));
    Ok(nodes)
}

pub fn list_nodes(
    cluster: &Cluster,
    selection: &Selection,
    access: &Access,
) -> Result<Vec<NodeStatus>, Error> {
    selected(&Connection::to_slurm(cluster, access)?, selection)
}

/// Running jobs go on, and no new one starts.
pub fn drain(
    cluster: &Cluster,
    selection: &Selection,
    reason: &str,
    access: &Access,
) -> Result<Vec<NodeStatus>, Error> {
    if reason.trim().is_empty() || reason.contains(char::is_control) {
        return Err(Error::usage("the reason must be one line of text"));
    }
    change(cluster, selection, access, "drain", Some(reason), |_| true)
}

pub fn resume(cluster: &Cluster, selection: &Selection, access: &Access) -> Result<Vec<NodeStatus>, Error> {
    // Slurm calls it an error to resume a node that is in service.
    change(cluster, selection, access, "resume", None, |status| {
        status.drain || status.state == "down" || status.reason.is_some()
    })
}

fn change(
    cluster: &Cluster,
    selection: &Selection,
    access: &Access,
    state: &str,
    reason: Option<&str>,
    needs_it: impl Fn(&NodeStatus) -> bool,
) -> Result<Vec<NodeStatus>, Error> {
    if let Some(node) = selection.nodes(cluster).find(|node| !node.roles.compute) {
        return Err(Error::Usage(Problem::new(
            format!("{} runs no jobs, so Slurm does not list it", node.name),
            "name only compute nodes",
        )));
    }
    let connection = Connection::to_slurm(cluster, access)?;
    let before = selected(&connection, selection)?;
    let known: std::collections::HashSet<_> = before.iter().map(|status| status.name.as_str()).collect();
    if let Some(node) = selection.nodes(cluster).find(|node| !known.contains(node.name.as_str())) {
        return Err(Error::on(
            &node.name,
            Subject::Slurm,
            Problem::new("Slurm does not know it yet", "`beowright apply` adds it"),
        ));
    }
    let names: Vec<_> = before.iter().filter(|status| needs_it(status)).map(|status| &status.name).collect();
    registration::set_state(&connection, &names, state, reason)?;
    selected(&connection, selection)
}
