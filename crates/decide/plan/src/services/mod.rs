//! One module for each thing that a node needs.

pub(crate) mod accounting;
pub(crate) mod clock;
pub(crate) mod confinement;
pub(crate) mod dhcp;
pub mod exports;
pub(crate) mod guide;
pub(crate) mod health;
pub(crate) mod hosts;
pub(crate) mod interfaces;
pub(crate) mod kernel_headers;
pub(crate) mod logind;
pub mod monitor;
pub mod mpi;
pub mod munge;
pub(crate) mod nat;
pub(crate) mod node_access;
pub mod opensm;
mod option_merge;
pub(crate) mod option_refusals;
pub mod partitions;
pub mod port_modes;
pub(crate) mod power;
pub mod rdma;
pub mod shares;
pub mod slurm;
pub mod slurm_conf;
pub(crate) mod ssh_trust;
pub(crate) mod state_move;
pub(crate) mod thunderbolt;
pub(crate) mod topology;
pub(crate) mod users;

/// Puts the notice on a file that is wholly ours.
pub(crate) fn managed(body: &str) -> String {
    format!(
        "{} `apply` undoes edits here: change the cluster file instead.\n{body}",
        protocol::MANAGED_NOTICE
    )
}

/// The same, after the line with `#!`.
pub(crate) fn managed_script(script: &str) -> String {
    script.replacen('\n', &format!("\n{}", managed("")), 1)
}
