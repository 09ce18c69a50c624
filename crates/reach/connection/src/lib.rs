//! A connected cluster: the connections to its nodes, its lock, its records, its Slurm and the rolling drain.

mod client;
mod connection;
pub mod content;
pub mod drain;
mod key_holder;
pub mod ledger;
mod place;
pub mod proof_job;
pub mod reboot;
pub mod registration;
mod report;

pub use client::{JobsOf, LimitsOf, Slurm, SlurmError, SlurmErrorKind, SlurmResult, Window};
pub use connection::{
    Access, Connection, Console, Selection, all_failures, member_target, target, unreadable_self,
};
pub use key_holder::{Identity, KeyHolder};
pub use ledger::{Outcome, Run, RunDetail, Undone};
pub use place::{LocalCall, Place};
pub use report::{
    Error, Folded, NodeChange, NodeFailure, Plan, Report, SlurmUpgrade, Unproven, fold, folded_lines,
    folded_problems,
};
