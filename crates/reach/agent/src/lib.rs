//! What runs on a node: it gathers facts, runs probes, changes resources and keeps the journal.
//!
//! It decides nothing: it knows how to drive apt, systemd, LVM and the like, but not what a cluster needs.

mod accounting;
mod accounts;
mod bench;
mod converge;
mod describe;
mod error;
mod facts;
mod files;
mod gpus;
mod groups;
mod hangup;
mod hardware;
pub mod hca;
mod installed_slurm;
mod job_steps;
mod journal;
mod link;
mod link_manager;
mod lock;
pub mod logs;
mod machine;
mod mounts;
mod name_servers;
mod package_manager;
mod part;
mod presence;
pub mod probe;
mod process;
mod procfs;
pub mod rdma;
mod reclaim;
mod secrets;
mod serve;
mod state_move;
mod step;
mod systemd;
mod trial;
mod volume;

pub use serve::{Probes, serve, serve_narrowly};

/// What the probes of `check` borrow.
pub mod tools {
    pub use crate::{
        accounts::Accounts,
        facts::{hostname, login, os, text},
        hardware::discover as discover_hardware,
        mounts::parse_with_options as parse_mounts,
        process::execute,
        systemd::listens,
        trial::reverted,
    };
}
pub use trial::conduct as conduct_trial;
