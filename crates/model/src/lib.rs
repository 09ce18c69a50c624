//! Plain data that crosses the wire.

mod hardware;

pub use hardware::Hardware;
