//! Where the nodes' software comes from: the host's apt source, through a cache.

mod cache;
pub mod image;
mod mirror;
pub mod relay;
mod release;
mod vm_image;

use std::path::{Path, PathBuf};

pub use mirror::Mirror;
pub use release::Release;
pub use vm_image::VmImage;

use crate::{error::Error, tool};

const CACHE: &str = "/var/cache/beowright";

fn cache_folder(name: &str, mode: u32) -> Result<PathBuf, Error> {
    let folder = Path::new(CACHE).join(name);
    tool::create_dir(Path::new(CACHE), 0o755)?;
    tool::create_dir(&folder, mode)?;
    Ok(folder)
}
