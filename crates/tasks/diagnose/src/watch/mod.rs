//! How `serve` looks at a cluster, again and again.

mod pool;
mod slurm_host;

use connection::Error;
pub use plan::services::monitor::{CLUSTER_FILE, SLURM_SOCKET};
pub use pool::{ClusterAccess, ConnectionPool};
use protocol::Problem;
pub use slurm_host::SlurmHost;

pub use crate::job_history::local_environment;

/// For a page or a log, where nothing is folded by node.
fn in_words(error: Error) -> Problem {
    match error {
        Error::Nodes { failures, .. } => {
            let each = failures.into_iter().map(|failed| failed.failure.message.context(failed.node));
            Problem::join(each).unwrap_or_else(|| "a node failed".into())
        }
        Error::Usage(problem) | Error::Failed(problem) => problem,
    }
}
