//! Watches the daemons that a run has started, and helps slurmctld to a database that it has not met.

use std::collections::BTreeMap;

use connection::{
    Connection, Error, NodeFailure, Report, SlurmResult,
    drain::{LEAVING, by_a_person},
};
use nodeset::NodeName;
use plan::services::slurm::SLURMCTLD;
use protocol::{
    Action, ResourceId, Subject,
    wire::{Exec, FindDeaths, LastWords},
};
use slurm::nodes::NodeStatus;

/// Slurm's daemons write most of their complaints only to a file.
#[derive(Default)]
pub struct LogFiles(pub BTreeMap<&'static str, String>);

/// A daemon that the run started and that has died since is that node's first failure. Whatever else went
/// wrong there is likely to follow from it.
pub fn notice_deaths(connection: &mut Connection, logs: &LogFiles, report: &Report) {
    let mut started = BTreeMap::<_, BTreeMap<_, _>>::new();
    for made in report.changes.iter().filter(|made| connection.fleet.is_connected(&made.node)) {
        let ResourceId::Service(unit) = &made.change.resource else { continue };
        let units = started.entry(made.node.clone()).or_default();
        match made.change.action {
            Action::Start | Action::Restart => drop(units.insert(unit, logs.0.get(unit.as_str()).cloned())),
            Action::Stop => drop(units.remove(unit)),
            _ => {}
        }
    }
    let calls = started.into_iter().map(|(node, units)| {
        let units = units.into_iter().map(|(unit, log_file)| LastWords { unit: unit.to_owned(), log_file });
        (node, FindDeaths(units.collect()))
    });
    for (node, deaths) in connection.fleet.call_each(calls) {
        for failure in deaths.unwrap_or_default() {
            connection.blame(NodeFailure { node: node.clone(), failure });
        }
    }
}

/// slurmctld opens its port before it reads its state and meets the database, and may die of either.
pub fn await_controller(connection: &mut Connection, logs: &LogFiles, report: &Report) -> Result<(), Error> {
    // The question returns only once slurmctld has read its state. Its answer is of no use: the compute nodes
    // restart next, so they are asked for again when they register.
    connection.slurm().nodes().answered()?;
    notice_deaths(connection, logs, report);
    connection.need_controller()
}

/// From 24.11 on, slurmctld keeps a cluster id after the name in this file, and refuses a database that has
/// another. Given the name alone, it takes the database's id.
const DROP_CLUSTER_ID: &str = r#"cd "$1" && grep -qs '|' clustername || exit 0
printf %s "$(cut -d '|' -f 1 clustername)" >.clustername.new && mv .clustername.new clustername"#;

/// Lets slurmctld join a database that it has not worked with: a first one, or one that was made anew.
/// Returns whether it is to join one.
pub fn introduce_database(
    connection: &Connection,
    (cluster, state_dir): (&str, &str),
    has_worked_with_it: bool,
) -> Result<bool, Error> {
    // Without an id, slurmctld would wait for the database for ever.
    let Some(is_listed) = connection.slurm().database_has_cluster(cluster).answered()? else {
        return Ok(false);
    };
    if has_worked_with_it && is_listed {
        return Ok(false);
    }
    let exec = Exec {
        user: Some("slurm".to_owned()),
        ..Exec::new(["sh", "-c", DROP_CLUSTER_ID, "sh", state_dir], 30)
    };
    let output = connection.ask_controller(exec)?;
    let failed = |why| {
        Error::on(
            &connection.controller,
            Subject::Slurm,
            format!("cannot write {state_dir}/clustername: {why}"),
        )
    };
    if output.succeeded() { Ok(true) } else { Err(failed(output.complaint())) }
}

/// A standby reads the cluster id only at its start, and cannot take over without it while the database is away.
pub fn tell_standby_the_id(connection: &mut Connection, standby: &NodeName) {
    connection.ask_each([(standby.clone(), Exec::new(["systemctl", "try-restart", SLURMCTLD], 120))]);
}

/// For the standby's sake. Where this fails, Slurm's own checkpoint follows within five minutes.
pub fn save_partitions(connection: &Connection) -> Result<(), Error> {
    connection.slurm().save_partitions().answered().map(drop)
}

/// So that no job starts where it must not: a node that someone has set down would come back when it registers
/// anew, and one that leaves would lose its job. Returns the nodes drained for leaving.
pub fn drain_before_restart(
    connection: &Connection,
    is_leaving: impl Fn(&str) -> bool,
) -> Result<Vec<String>, Error> {
    let slurm = connection.slurm();
    let mut open = slurm.nodes().answered()?.unwrap_or_default();
    open.retain(|status| !status.drain);
    let leaves = |status: &NodeStatus| !status.is_out() && is_leaving(&status.name);
    LEAVING.hold(&slurm, open.iter().filter(|status| by_a_person(status).is_some() || leaves(status)))?;
    Ok(open.into_iter().filter(leaves).map(|status| status.name).collect())
}
