//! Evidence goes in and findings come out, with no I/O.

pub mod bench;
pub mod cluster;
pub mod fabric;
mod finding;
pub mod lint;
mod rule;

pub use finding::{Finding, Place, Report, Severity, Skipped};
pub use rule::{Family, Rule, families, find_rule, manual};
