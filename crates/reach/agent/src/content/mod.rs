//! Large content on a node: what arrives from the admin's machine, and the hashes that spare reading it again.

pub mod hashes;
pub mod incoming;
pub mod kept;

use std::path::Path;

use nix::sys::statvfs::statvfs;
use protocol::Problem;
use text::size::in_words;

use crate::error::{At, Error, Result};

/// Slurm drains a node whose disk is full.
const SPARE_BYTES: u64 = 64 << 20;

/// Refuses unless the file system on which `path` lies, or will lie, can take `bytes` more.
pub fn need_room(path: &Path, bytes: u64) -> Result<()> {
    let Some(folder) = path.ancestors().find(|folder| folder.is_dir()).filter(|_| bytes > 0) else {
        return Ok(());
    };
    let found = statvfs(folder).at("look at", folder)?;
    let free = found.blocks_available().saturating_mul(found.fragment_size());
    // Some file systems count no blocks at all.
    if found.blocks() == 0 || free >= bytes + SPARE_BYTES.min(bytes) {
        return Ok(());
    }
    let (folder, free, bytes) = (folder.display(), in_words(free), in_words(bytes));
    let cause = format!("the disk would be full: {folder} has {free} free, and would have to take {bytes}");
    Err(Error::Refused(Problem::new(cause, "free some space there")))
}
