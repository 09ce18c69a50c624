//! What runs on a node: it gathers facts, runs probes, changes resources and keeps the journal.
//!
//! It knows nothing about Slurm or any other service.

mod accounts;
mod agent;
mod apt;
mod converge;
mod describe;
mod error;
mod facts;
mod files;
mod hardware;
mod journal;
mod lock;
mod machine;
mod part;
mod process;
mod step;
mod systemd;

pub use agent::serve;
