//! One module for each thing that a node needs.

pub(crate) mod clock;
pub(crate) mod hosts;
pub mod mpi;
pub mod munge;
pub(crate) mod power;
pub mod slurm;
pub mod slurm_conf;
pub(crate) mod ssh_trust;

/// Puts the notice on a file that is wholly ours.
fn managed(body: &str) -> String {
    format!("# Written by Beowright. `apply` undoes edits here: change the cluster file instead.\n{body}")
}
