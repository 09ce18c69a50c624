//! Evidence goes in and findings come out, with no I/O.

pub mod bench;
pub mod cluster;
pub mod fabric;
mod finding;
pub mod lint;
mod rule;

pub use finding::{Finding, Gap, Place, Report, Severity, Skipped, Variant};
pub use rule::{Family, Rule, check_silences, families, find_rule, manual};
