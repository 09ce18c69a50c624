//! The order of steps in each operation.

mod apply;
pub mod bench;
pub mod check;
mod connection;
mod culprits;
mod daemons;
mod departure;
mod devices;
mod guard;
pub mod hca;
mod health;
mod init;
mod inspect;
mod job_history;
mod key_change;
mod leavers;
mod ledger;
mod maintenance;
mod network;
mod nodes;
mod ofed;
mod packages;
mod programs;
mod proof;
mod proof_user;
mod reboot;
mod recovery;
mod registration;
mod render;
mod report;
mod saved_state;
mod shares;
mod stages;
mod subnet;
mod topology;
mod undo;
mod vault;
pub mod watch;

pub use apply::apply;
pub use connection::{Access, Console, Selection, run};
pub use health::check_health;
pub use init::{from_machines, resolver};
pub use inspect::plan;
pub use job_history::LiveJobs;
pub use ledger::{History, Outcome, Run, RunDetail, Undone, history};
pub use maintenance::{Window, cancel_window, list_windows, reserve_window};
pub use nodes::{drain, list_nodes, resume};
pub use reboot::reboot;
pub use render::{Rendered, render, render_assumed};
pub use report::{Error, Folded, NodeChange, NodeFailure, Plan, Report, Unproven, fold};
pub use topology::{NodeLayout, layouts};
pub use undo::undo;

/// What `plan`, `apply` and `undo` work on.
pub struct Task<'a> {
    pub cluster: &'a spec::Cluster,
    /// The cluster file as written. The controller keeps the last one applied.
    pub text: &'a str,
    pub selection: &'a Selection,
    pub consent: Consent,
    /// Gives the cluster a new munge key.
    pub new_munge_key: bool,
    /// An ibsim's socket, to ask for subnet managers in place of the nodes' fabric.
    pub simulator: Option<&'a str>,
}

/// What the admin has agreed to beyond the plan.
#[derive(Debug, Clone, Copy, Default)]
pub struct Consent {
    /// Takes the queue for empty where it cannot be asked for.
    pub assume_no_jobs: bool,
    /// Starts slurmctld although it kills running jobs that its saved state lacks.
    pub abandon_jobs: bool,
    /// Ends the jobs and processes of removed users.
    pub evict: bool,
}
