//! How `serve` looks at a cluster, again and again.

mod lookout;
mod slurm_host;

pub use lookout::{Lookout, Way};
use plan::services::monitor::{self, Carried};
pub use plan::services::monitor::{CLUSTER_FILE, SLURM_SOCKET};
pub use slurm_host::SlurmHost;

pub use crate::job_history::local_environment;
use crate::{Error, Task};

/// What `apply` brings to the monitor nodes.
pub(crate) fn carried(task: &Task, program: Option<String>) -> Result<Carried, Error> {
    if monitor::nodes(task.cluster).next().is_none() {
        return Ok(Carried::default());
    }
    let read = |path: &std::path::PathBuf| {
        fabric::NameMap::read(path).map_err(|error| Error::Usage(error.to_string()))?;
        spec::read_text(path).map(Into::into).map_err(|error| Error::Usage(error.to_string()))
    };
    let node_name_map = task.cluster.infiniband.node_name_map.as_ref().map(read).transpose()?;
    Ok(Carried { text: task.text.to_owned(), node_name_map, program })
}

/// For a page or a log, where nothing is folded by node.
fn in_words(error: Error) -> String {
    match error {
        Error::Nodes { failures, .. } => {
            let lines = failures.iter().map(|failed| format!("{}: {}", failed.node, failed.failure.message));
            lines.collect::<Vec<_>>().join("\n")
        }
        other => other.to_string(),
    }
}
