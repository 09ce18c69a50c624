//! What the cluster file says of the InfiniBand fabric.

use std::path::PathBuf;

use model::Rate;
use slurm::topology::Tree;

use crate::{Cluster, Error, Node, read_text};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Infiniband {
    pub link: Option<Rate>,
    /// Its own key, else `link`.
    pub switch_link: Option<Rate>,
    /// Absolute, but not known to exist.
    pub node_name_map: Option<PathBuf>,
    pub topology_conf: Option<PathBuf>,
    /// That file's switches, over exactly the compute nodes. Only `Source::load` fills it in.
    pub topology: Option<Tree>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeLink {
    /// As `[infiniband]` says, if it does.
    Usual,
    Own(Rate),
    /// The node is not on the fabric.
    Absent,
}

impl Cluster {
    /// What a node's InfiniBand links should run at.
    pub fn link_of(&self, node: &Node) -> Option<Rate> {
        match node.link {
            NodeLink::Own(rate) => Some(rate),
            NodeLink::Usual | NodeLink::Absent => self.infiniband.link,
        }
    }

    pub fn compute_names(&self) -> Vec<&str> {
        self.nodes.iter().filter(|node| node.roles.compute).map(|node| node.name.as_str()).collect()
    }

    pub(crate) fn load_topology(&mut self) -> Result<(), Error> {
        let Some(path) = &self.infiniband.topology_conf else { return Ok(()) };
        let tree = Tree::parse(&read_text(path)?).map_err(|bad| {
            Error::of_file(path, bad, "correct it, or write it anew with `beowright fabric topology-conf`")
        })?;
        let (tree, unplaced) = tree.fitted(&self.compute_names());
        if !unplaced.is_empty() {
            self.notes.push(format!(
                "{} lacks {}, so Slurm takes that for a leaf of its own; `beowright fabric topology-conf` writes the file anew",
                path.display(),
                nodeset::fold(unplaced)
            ));
        }
        self.infiniband.topology = Some(tree);
        Ok(())
    }
}
