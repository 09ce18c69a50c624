//! Error and traffic counters.

mod abilities;
mod counter;
mod sweep;
mod sweeper;

pub use counter::{Counter, Counters};
pub use sweep::{Change, Reading, Sweep};
pub use sweeper::{Sweeper, all_ports};
