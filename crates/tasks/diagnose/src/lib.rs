//! Gathers evidence of a cluster, for `check`, the health check, `topology`, `jobs` and the monitor.

pub mod check;
mod health;
mod job_history;
mod topology;
pub mod watch;

pub use health::check_health;
pub use job_history::LiveJobs;
pub use topology::{NodeLayout, layouts};
