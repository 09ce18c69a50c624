//! InfiniBand, spoken natively.
//!
//! A [`Session`] keeps a bounded number of management datagrams (MADs) in flight over a [`transport`]. On it
//! run [`discover`], the [`counters`], the forwarding [`tables`], the subnet [`managers`] and port [`control`].
//! What they return is plain data, in which a part that could not be read is marked and never zero.

pub mod control;
pub mod counters;
pub mod diff;
mod discovery;
mod error;
mod evidence;
pub mod formats;
pub mod generate;
mod mad;
pub mod managers;
mod session;
pub mod slurm_tree;
pub mod tables;
mod topology;
pub mod transport;

pub use discovery::{Depth, discover};
pub use error::Error;
pub use evidence::{Evidence, Observation, gather};
pub use formats::{NameMap, Snapshot};
pub use protocol::{
    Rate, Speed, Width,
    rdma::{Physical, PortState},
};
pub use session::{Access, Failure, Limits, Session};
pub use topology::*;
