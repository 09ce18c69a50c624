//! A cluster file after validation. Every text in it is safe to write into a config file.

use std::{net::Ipv4Addr, path::PathBuf, sync::Arc};

use ipnet::Ipv4Net;
use model::Hardware;
use nodeset::NodeName;

#[derive(Debug, Clone, PartialEq)]
pub struct Cluster {
    pub name: String,
    pub packages: Vec<String>,
    pub ssh: Ssh,
    /// Never empty.
    pub networks: Vec<Network>,
    /// Index in `networks` of the one that carries SSH, Slurm and MPI.
    pub(crate) main_network: usize,
    /// In written order.
    pub nodes: Vec<Node>,
    pub(crate) controller: usize,
    pub shares: Vec<Share>,
    pub users: Vec<User>,
    pub slurm: Slurm,
}

impl Cluster {
    pub fn controller(&self) -> &Node {
        &self.nodes[self.controller]
    }

    pub fn main_network(&self) -> &Network {
        &self.networks[self.main_network]
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Ssh {
    pub user: Option<String>,
    /// Absolute, but not known to exist.
    pub config: Option<PathBuf>,
    /// A node of this cluster.
    pub jump: Option<NodeName>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Network {
    pub name: String,
    pub subnet: Ipv4Net,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    pub name: NodeName,
    pub roles: Roles,
    /// On the main network.
    pub address: Ipv4Addr,
    /// On the other networks, by index in `Cluster::networks`.
    pub other_addresses: Vec<(usize, Ipv4Addr)>,
    pub ssh_host: Option<String>,
    pub hardware: Option<Hardware>,
    /// More words for the node's `NodeName=` line.
    pub options: Arc<[SlurmOption]>,
}

/// At least one is set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Roles {
    pub controller: bool,
    pub compute: bool,
    pub login: bool,
}

/// A folder that all nodes share already.
#[derive(Debug, Clone, PartialEq)]
pub struct Share {
    pub name: String,
    pub path: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct User {
    pub name: String,
    pub uid: Option<u32>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Slurm {
    pub state_dir: Option<String>,
    /// In written order.
    pub options: Vec<SlurmOption>,
    /// Never empty: a file without partitions gets `main`, with every compute node.
    pub partitions: Vec<Partition>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Partition {
    pub name: String,
    /// Indexes in `Cluster::nodes`, all of compute nodes.
    pub nodes: Vec<usize>,
    /// Set on exactly one partition: the first, unless the file names another.
    pub default: bool,
    /// `None` is no limit.
    pub max_minutes: Option<u32>,
    pub memory_per_cpu_mib: Option<u64>,
    pub options: Vec<SlurmOption>,
}

/// A `slurm.conf` option that passes through.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SlurmOption {
    /// In Slurm's own spelling.
    pub key: String,
    /// Without quotes; `slurm::quote` makes it safe to write.
    pub value: String,
}
