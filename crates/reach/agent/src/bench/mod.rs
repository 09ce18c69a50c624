//! The node's part of `bench`.

mod port;
mod tether;
mod traffic;

pub use port::find_port;
pub use tether::{hold, release, scratch, start_server, stop_server, timed};
pub use traffic::{listen, measure};
