//! The cluster file.

mod cluster;

pub use cluster::*;
