//! What the cluster file says of the InfiniBand fabric.

use std::{collections::BTreeSet, path::PathBuf};

use protocol::{
    Rate,
    rdma::{PortMode, PortName},
};
use slurm::topology::Tree;

use crate::{Cluster, Error, NetworkKind, Node, read_text};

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
    /// `None` where the file does not say.
    pub driver: Option<Driver>,
    pub gpudirect: bool,
    /// OpenSM's engines, in the order in which it is to try them.
    pub routing: Vec<String>,
    /// Our subnet managers may displace a master that is not ours.
    pub take_over: bool,
    pub qos: Vec<QosLevel>,
    pub partitions: Vec<FabricPartition>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Driver {
    Distribution,
    /// The archive is for nodes that lack it. Its path is absolute, but not known to exist.
    Ofed {
        archive: Option<PathBuf>,
    },
}

/// No two have the same service level.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QosLevel {
    pub name: String,
    pub service_level: u8,
    pub weight: u8,
    /// Indexes in `Cluster::nodes`; `None` is all of them.
    pub nodes: Option<BTreeSet<usize>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FabricPartition {
    pub name: String,
    /// Without the bit of full membership.
    pub key: u16,
    /// Indexes in `Cluster::nodes`; `None` is every port of the fabric.
    pub nodes: Option<BTreeSet<usize>>,
    /// These reach only the full members.
    pub limited_nodes: BTreeSet<usize>,
}

impl FabricPartition {
    pub const DEFAULT_KEY: u16 = 0x7fff;
}

impl QosLevel {
    /// One packet of 4096 bytes a turn.
    pub const DEFAULT_WEIGHT: u8 = 64;
}

/// What a group of nodes declares of its adapters.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Adapters {
    /// They must be up, as must those that carry an IPoIB or RoCE network. Any other is a spare.
    pub ports: Vec<PortName>,
    pub modes: Vec<CardModes>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CardModes {
    /// An RDMA device's name or a PCI address. `None` is every card, and then stands alone.
    pub adapter: Option<String>,
    /// Of ports 1 and 2.
    pub modes: [PortMode; 2],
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

    /// Whether the file asks for more of InfiniBand than to check it.
    pub fn sets_up_infiniband(&self) -> bool {
        let has =
            |is_kind: fn(&NetworkKind) -> bool| self.networks.iter().any(|network| is_kind(&network.kind));
        let Infiniband { driver, gpudirect, qos, .. } = &self.infiniband;
        has(|kind| matches!(kind, NetworkKind::Ipoib(_)))
            || self.nodes.iter().any(|node| node.roles.subnet_manager)
            || !qos.is_empty()
            || ((driver.is_some() || *gpudirect) && !has(|kind| matches!(kind, NetworkKind::Roce(_))))
    }

    /// In the order of their priorities, the highest first.
    pub fn subnet_managers(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.roles.subnet_manager)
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
