//! The node's part of `hca`: ConnectX cards through sysfs and mstflint.

pub mod burn;
mod cable;
mod cards;
mod flash;
mod hindrance;
mod lifeline;
pub(crate) mod modes;
mod tools;

use std::path::Path;

pub use modes::set_modes;
use protocol::hca::{Cards, ListCards};
pub use tools::search_path;

use crate::{error::Result, files::text};

pub fn list(call: &ListCards) -> Result<Cards> {
    let burn = if is_root() { burn::state()? } else { None };
    let (cards, manager_units) =
        (cards::gather(call.depth, &call.ssh_addresses), hindrance::manager_units(Path::new("/")));
    Ok(Cards { cards, burn, boot_id: boot_id(), manager_units })
}

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

pub fn boot_id() -> String {
    text("/proc/sys/kernel/random/boot_id")
}
