//! Plain data that crosses the wire between the admin's machine and a node.

mod bytes;
mod change;
mod facts;
mod hardware;
mod resource;
pub mod stored;
mod text;
pub mod wire;

pub use bytes::Bytes;
pub use change::{Action, Change, Failure};
pub use facts::{Facts, GroupEntry, Os, PathInfo, Sight, UnitState, UserEntry};
pub use hardware::Hardware;
pub use resource::{
    Account, AccountKind, BLOCK_BEGIN, BLOCK_END, Directory, FileState, Item, Packages, Permissions, Place,
    Resource, Service, Wanted, marked,
};
pub use text::{printable, unified_diff};

/// Where a node keeps the binary and its journal, and the controller its ledger.
pub const STATE_DIR: &str = "/var/lib/beowright";
