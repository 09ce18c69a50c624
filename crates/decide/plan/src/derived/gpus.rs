//! Where a node's GPU driver and its `gres.conf` come from.

use protocol::Facts;
use spec::{Cluster, Node, SlurmDefaults};

use crate::template::managed;

pub(crate) const GRES_CONF: &str = "gres.conf";

/// Those of the file that may bring NVIDIA's driver.
pub(crate) fn nvidia_packages<'a>(cluster: &'a Cluster, node: &'a Node) -> impl Iterator<Item = &'a str> {
    cluster
        .packages_of(node)
        .map(String::as_str)
        .filter(|name| name.starts_with("nvidia-") || name.starts_with("cuda"))
}

/// It has GPUs without a driver, and the file's packages may yet bring one.
pub fn awaits_gpu_driver(cluster: &Cluster, node: &Node, facts: &Facts) -> bool {
    facts.gpu_cards as usize > facts.gpus.len()
        && nvidia_packages(cluster, node).any(|name| !facts.packages.contains_key(name))
}

/// Whether the node has a `gres.conf` of the site's making, which nothing in the cluster file replaces.
pub(crate) fn keeps_own_gres(cluster: &Cluster, node: &Node, facts: &Facts) -> bool {
    let present = crate::installed_slurm::content_in_use(facts, GRES_CONF);
    cluster.slurm.defaults == SlurmDefaults::Slurm
        && node.gres.is_none()
        && present.is_some_and(|text| !text.text().starts_with(&managed("")))
}
