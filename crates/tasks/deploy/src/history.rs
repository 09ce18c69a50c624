//! The runs that the controller has recorded.

use connection::{
    Access, Connection, Error, Run, RunDetail, Selection,
    ledger::{Ledger, Record},
};
use protocol::Problem;
use serde::Serialize;
use spec::Cluster;

#[derive(Debug, Serialize)]
pub struct History {
    /// Oldest first.
    pub runs: Vec<Run>,
    /// Of the run that was asked for.
    #[serde(flatten)]
    pub detail: Option<RunDetail>,
    /// The cluster file that was applied last.
    pub file: Option<String>,
}

pub fn history(
    cluster: &Cluster,
    selection: &Selection,
    run: Option<&str>,
    access: &Access,
) -> Result<History, Error> {
    let connection = Connection::to_controller(cluster, access)?;
    let Ledger { mut runs, updates, applied, .. } = Ledger::load(&connection)?;
    for update in updates {
        runs.insert(
            runs.iter().rposition(|run| run.started <= update.started).map_or(0, |before| before + 1),
            update,
        );
    }
    let touches = |run: &Run| {
        selection.is_all()
            || nodeset::expand(&run.nodes).is_ok_and(|nodes| nodes.iter().any(|node| selection.has(node)))
    };
    runs.retain(|listed| run.map_or_else(|| touches(listed), |id| listed.id == id));
    let detail = match run {
        Some(id) if runs.is_empty() => return Err(no_such_run(id)),
        Some(id) => Some(Record::load(&connection, id)?.detail),
        None => None,
    };
    Ok(History { runs, detail, file: applied.map(|applied| applied.file) })
}

pub fn no_such_run(id: &str) -> Error {
    Error::Usage(Problem::new(format!("there is no run {id:?}"), "`beowright history` lists them"))
}
