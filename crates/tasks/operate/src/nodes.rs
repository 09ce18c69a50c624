//! `node list`, `node drain` and `node resume`.

use connection::{Access, Connection, Error, Selection, Slurm, SlurmError, SlurmResult};
use protocol::{Problem, Subject};
use slurm::nodes::NodeStatus;
use spec::Cluster;

pub fn selected(connection: &Connection, selection: &Selection) -> Result<Vec<NodeStatus>, Error> {
    let mut nodes = connection.slurm().nodes().explain(|why| {
        Problem::new(format!("Slurm does not answer: {why}"), "`beowright apply` sets it up and starts it")
    })?;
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
    change(cluster, selection, access, |_| true, |slurm, names| slurm.drain(names, reason))
}

pub fn resume(cluster: &Cluster, selection: &Selection, access: &Access) -> Result<Vec<NodeStatus>, Error> {
    let needs_it = |status: &NodeStatus| status.is_out() || status.reason.is_some();
    change(cluster, selection, access, needs_it, |slurm, names| slurm.resume(names))
}

fn change(
    cluster: &Cluster,
    selection: &Selection,
    access: &Access,
    needs_it: impl Fn(&NodeStatus) -> bool,
    set: impl FnOnce(&Slurm, &[&String]) -> Result<(), SlurmError>,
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
    set(&connection.slurm(), &names)?;
    selected(&connection, selection)
}
