//! Maintenance windows: reservations into which Slurm lets no job reach.

use protocol::{Problem, Subject};
use serde::Serialize;
use spec::Cluster;

use crate::{Access, Connection, Error, Selection};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Window {
    pub name: String,
    /// As a range.
    pub nodes: String,
    /// Seconds since 1970.
    pub start: i64,
    pub end: i64,
}

/// With times as seconds, whatever the controller's zone.
fn slurm(connection: &Connection, argv: &[&str]) -> Result<String, Error> {
    let failed = |why| Error::on(&connection.controller, Subject::Slurm, format!("Slurm refuses: {why}"));
    connection.slurm(&[&["env", "SLURM_TIME_FORMAT=%s"], argv].concat())?.map_err(failed)
}

fn parse(shown: &str) -> Vec<Window> {
    let window = |line: &str| {
        let value = |key: &str| line.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
        value("Flags")?.split(',').find(|flag| *flag == "MAINT")?;
        Some(Window {
            name: value("ReservationName")?.to_owned(),
            nodes: value("Nodes")?.to_owned(),
            start: value("StartTime")?.parse().ok()?,
            end: value("EndTime")?.parse().ok()?,
        })
    };
    shown.lines().filter_map(window).collect()
}

fn windows(connection: &Connection) -> Result<Vec<Window>, Error> {
    Ok(parse(&slurm(connection, &["scontrol", "--oneliner", "show", "reservation"])?))
}

pub fn list_windows(cluster: &Cluster, access: &Access) -> Result<Vec<Window>, Error> {
    windows(&Connection::to_slurm(cluster, access)?)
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
    // scontrol reads a time in the zone of its environment, and before 23.02 not as seconds.
    let when = jiff::Timestamp::from_second(start).map_err(|error| Error::usage(error.to_string()))?;
    let words = [
        format!("ReservationName={name}"),
        format!("StartTime={}", when.strftime("%Y-%m-%dT%H:%M:%S")),
        format!("Duration={minutes}"),
        format!("Nodes={nodes}"),
    ];
    let command = ["TZ=UTC", "scontrol", "create", "reservation", "Users=root", "Flags=MAINT,IGNORE_JOBS"];
    slurm(&connection, &command.into_iter().chain(words.iter().map(String::as_str)).collect::<Vec<_>>())?;
    let window = windows(&connection)?.into_iter().find(|window| window.name == name);
    let window = window.ok_or_else(|| {
        Error::on(&connection.controller, Subject::Slurm, "the new reservation is not listed")
    })?;

    let running = slurm(
        &connection,
        &["squeue", "--all", "--noheader", "--states=R,S", "--nodelist", &nodes, "--format=%i %e"],
    )?;
    let ends_late = |(_, end): &(&str, &str)| end.parse().map_or(true, |end: i64| end > window.start);
    let late: Vec<_> =
        running.lines().filter_map(|line| line.split_once(' ')).filter(ends_late).map(|(id, _)| id).collect();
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
    slurm(&connection, &["scontrol", "delete", &format!("ReservationName={name}")])?;
    windows(&connection)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_maintenance_reservations_are_windows() {
        let line = |flags| {
            format!(
                "ReservationName=a StartTime=10 EndTime=70 Duration=00:01:00 Nodes=n[1-2] Flags={flags} TRES=cpu=2\n"
            )
        };
        let window = Window { name: "a".into(), nodes: "n[1-2]".into(), start: 10, end: 70 };
        assert_eq!(
            parse(&(line("MAINT,IGNORE_JOBS") + &line("DAILY") + "No reservations in the system\n")),
            [window]
        );
    }
}
