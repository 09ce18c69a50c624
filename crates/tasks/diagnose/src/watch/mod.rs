//! How `serve` looks at a cluster, again and again.

mod lookout;
mod slurm_host;

use connection::Error;
pub use lookout::{Lookout, Way};
pub use plan::services::monitor::{CLUSTER_FILE, SLURM_SOCKET};
pub use slurm_host::SlurmHost;

pub use crate::job_history::local_environment;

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
