//! Maintenance windows: reservations into which Slurm lets no job reach.

use connection::{Access, Connection, Error, Selection, SlurmError, SlurmResult, Window};
use protocol::{Problem, Subject};
use spec::Cluster;

fn refuses(why: Problem) -> Problem {
    why.context("Slurm refuses")
}

fn windows(connection: &Connection) -> Result<Vec<Window>, SlurmError> {
    connection.slurm().windows().explain(refuses)
}

pub fn list_windows(cluster: &Cluster, access: &Access) -> Result<Vec<Window>, Error> {
    Ok(windows(&Connection::to_slurm(cluster, access)?)?)
}

/// Returns the new window, and what stands in its way.
pub fn reserve_window(
    cluster: &Cluster,
    selection: &Selection,
    start: i64,
    minutes: u32,
    access: &Access,
) -> Result<(Window, Vec<String>), Error> {
    let nodes =
        nodeset::fold(selection.nodes(cluster).filter(|node| node.roles.compute).map(|node| &node.name));
    if nodes.is_empty() {
        return Err(Error::Usage(Problem::new("none of those nodes runs jobs", "name compute nodes")));
    }
    let connection = Connection::to_slurm(cluster, access)?;
    let taken = windows(&connection)?;
    let name = (1..)
        .map(|number| format!("maintenance-{number}"))
        .find(|name| taken.iter().all(|window| window.name != *name));
    let name = name.unwrap_or_default();
    let when = jiff::Timestamp::from_second(start).map_err(|error| Error::usage(error.to_string()))?;
    connection.slurm().create_window(&name, &nodes, when, minutes).explain(refuses)?;
    let window = windows(&connection)?.into_iter().find(|window| window.name == name);
    let window = window.ok_or_else(|| {
        Error::on(&connection.controller, Subject::Slurm, "the new reservation is not listed")
    })?;

    let running = connection.slurm().job_ends(&nodes).explain(refuses)?.into_iter();
    let late: Vec<_> =
        running.filter(|(_, end)| end.is_none_or(|end| end > window.start)).map(|(id, _)| id).collect();
    let endless = cluster
        .slurm
        .partitions
        .iter()
        .filter(|partition| partition.default_minutes.or(partition.max_minutes).is_none());
    let mut warnings: Vec<_> = endless
        .map(|partition| {
            format!(
                "in partition {}, a job without --time has no limit, so it waits until after the window",
                partition.name
            )
        })
        .collect();
    warnings.extend(
        (!late.is_empty())
            .then(|| format!("these jobs may still run when the window opens: {}", late.join(", "))),
    );
    Ok((window, warnings))
}

/// Returns the windows that are left.
pub fn cancel_window(cluster: &Cluster, name: &str, access: &Access) -> Result<Vec<Window>, Error> {
    let connection = Connection::to_slurm(cluster, access)?;
    if windows(&connection)?.iter().all(|window| window.name != name) {
        return Err(Error::Usage(Problem::new(
            format!("there is no maintenance window {name:?}"),
            "`beowright node maintenance` lists them",
        )));
    }
    connection.slurm().delete_window(name).explain(refuses)?;
    Ok(windows(&connection)?)
}
