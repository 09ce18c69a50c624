//! `serve` on the monitor nodes, the way by which it asks the others for their health, and Prometheus.

pub(super) mod key;
pub mod prometheus;
mod service;
pub(super) mod watched;

use platform::Software;
use protocol::{Bytes, expected::WatchSettings};
use spec::Cluster;

use crate::{NodePlan, Site, context::Context, derived::monitor::monitor_nodes};

pub use self::service::{CLUSTER_FILE, SLURM_SOCKET};

/// The name of the unit, and of the account on every node.
pub const NAME: &str = WatchSettings::MONITOR;

/// Made once for all nodes.
pub(crate) struct Files {
    key: key::Key,
    authorized_key: Bytes,
}

impl Files {
    /// `None` for a cluster without a monitor.
    pub fn new(cluster: &Cluster, site: &Site) -> Option<Self> {
        monitor_nodes(cluster).next()?;
        let key = key::Key::from_munge(&site.munge_key, b"beowright monitor key 1");
        Some(Self { authorized_key: watched::authorized_key(cluster, &key.public).into(), key })
    }
}

pub(crate) fn plan(plan: &mut NodePlan, at: &Context, files: Option<&Files>) {
    // Admins may have come to log in with it.
    plan.spare_packages(at.platform, &[Software::Sudo]);
    let Some(files) = files else { return };
    watched::plan(plan, at, &files.authorized_key);
    if at.node.roles.monitor {
        service::plan(plan, at, &files.key.private);
    }
    prometheus::plan(plan, at);
}

/// Changes with a secret file's content, and tells nothing of it. In a comment, it has `apply` restart whatever
/// reads that file.
fn fingerprint(at: &Context, file: &spec::SecretFile) -> String {
    let content = at.facts().map(|facts| facts.paths.content(&file.path.to_string_lossy()));
    match content {
        None => "not looked at".to_owned(),
        Some(None) => "missing".to_owned(),
        Some(Some(content)) => {
            let tag = key::derive(&at.site.munge_key, &[b"fingerprint ", &**content].concat());
            tag[..4].iter().map(|byte| format!("{byte:02x}")).collect()
        }
    }
}
