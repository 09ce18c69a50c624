//! `[backup]`.

use crate::{Cluster, Node};

#[derive(Debug, Clone, PartialEq)]
pub struct Backup {
    /// Indexes in `Cluster::nodes` of those that hold the controller's automatic copies. Never the controller.
    pub holders: Vec<usize>,
    /// The most that they take on each.
    pub max_bytes: u64,
}

impl Cluster {
    pub fn copy_holders(&self) -> impl Iterator<Item = &Node> {
        self.backup.holders.iter().map(|&position| &self.nodes[position])
    }
}
