//! A connected cluster: the connections to its nodes, its lock, its records and its Slurm.

mod connection;
pub mod key_holder;
pub mod ledger;
mod maintenance;
mod nodes;
pub mod proof_user;
pub mod reboot;
pub mod registration;
mod report;

pub use connection::{
    Access, Connection, Console, Selection, all_failures, check_silences, member_target, run, target,
    unreadable_self,
};
pub use ledger::{History, Outcome, Run, RunDetail, Undone, history};
pub use maintenance::{Window, cancel_window, list_windows, reserve_window};
pub use nodes::{drain, list_nodes, resume};
pub use reboot::reboot;
pub use report::{
    Error, Folded, NodeChange, NodeFailure, Plan, Report, Unproven, fold, folded_lines, folded_problems,
};
