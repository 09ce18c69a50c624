//! Measures what the cluster delivers.
//!
//! Each benchmark takes a [`Site`](site::Site): idle nodes that Slurm holds for it, or that are reached over SSH
//! where no Slurm runs. It returns an [`Outcome`], whose figures a [`Baseline`] can keep.

mod allocation;
mod baseline;
mod launch;
mod meter;
mod mpi;
mod net;
mod rdma;
mod rounds;
mod scale;
mod site;

use std::time::Duration;

pub use baseline::Baseline;
use checks::bench::{Figure, below_baseline::Compared};
use connection::{Access, Selection};
pub use mpi::{AllReduce, MpiResults, mpi};
pub use net::{NetOptions, NetResults, net, quick_net};
pub use rdma::{RdmaOptions, RdmaResults, rdma};
pub use scale::{ScaleOptions, ScaleResults, scale};
use serde::Serialize;
use spec::Cluster;

/// Where, and as whom, to measure.
pub struct Request<'a> {
    pub cluster: &'a Cluster,
    pub selection: &'a Selection,
    pub access: &'a Access,
    /// For busy nodes, which are left out after that.
    pub wait: Duration,
    pub partition: Option<String>,
    pub user: Option<String>,
    /// A line for bash that puts Slurm and MPI on the `PATH`, such as `module load openmpi`.
    pub setup: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Outcome<Results> {
    #[serde(flatten)]
    pub results: Results,
    pub nodes: Vec<String>,
    /// Slurm's jobs that held them. Without any, they were reached over SSH.
    pub jobs: Vec<String>,
    #[serde(skip)]
    pub figures: Vec<Figure>,
    /// `None` without a baseline.
    pub comparison: Option<Vec<Compared>>,
    #[serde(flatten)]
    pub report: checks::Report,
}
