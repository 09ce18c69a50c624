//! What follows from the cluster file and from one node's facts alone. `site` needs these answers to settle the
//! whole cluster, and `services` needs the same ones to plan a node.

pub mod configless;
pub mod gpus;
pub mod monitor;
pub mod munge;
pub(crate) mod network;
pub mod options;
pub(crate) mod paths;
pub mod port_modes;
pub mod rdma;
pub mod shares;
pub mod slurm_state;
