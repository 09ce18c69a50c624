//! Slurm's file and output formats, and what differs between its releases. No I/O.

pub mod accounting;
mod conf;
pub mod configless;
mod error;
pub mod gres;
pub mod impact;
pub mod nodes;
pub mod options;
pub mod queue;
pub mod queue_detail;
mod quote;
pub mod records;
mod state_header;
mod time;
pub mod topology;
mod version;
mod window;

pub use conf::{Conf, ConfNode, ConfPartition, Dialect, Flaw, Setting, Settings, Stray, Survey};
pub use error::{Error, Place};
pub use quote::{quote, unquotable};
pub use state_header::StateHeader;
pub use time::{format_minutes, parse_minutes};
pub use version::Version;
pub use window::Step;

/// The same cases on every run, so that a failure can be repeated.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(6817);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
