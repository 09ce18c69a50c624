//! `lab down`. It finds everything by the lab's id, so it works with any state file or none.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::{
    cgroup::Group, error::Error, home::Home, image, node, simulation, state::Lab, switch, tool, user_dir,
};

#[derive(Debug, Clone, Serialize)]
pub struct DownReport {
    pub dir: PathBuf,
    /// False if there was no lab.
    pub removed: bool,
    pub nodes: Vec<String>,
}

/// Ends a lab's processes and removes its disks and files. The image and package caches stay.
pub fn down(dir: &Path) -> Result<DownReport, Error> {
    let dir = user_dir::resolve(dir)?;
    let home = Home::of(&dir);
    let group = Group::all_of(&home);
    let had_fabric = simulation::down(&dir)?;
    if !home.path.exists() && !user_dir::has_lab_files(&dir) && !group.exists() {
        return Ok(DownReport { dir, removed: had_fabric, nodes: Vec::new() });
    }
    tool::require_root()?;
    let _lock = home.lock()?;
    let layout = Lab::load(&home).ok().flatten().map(|lab| lab.layout).unwrap_or_default();
    node::power_off_all(&home)?;
    switch::remove(&home);
    image::discard_unfinished(&home)?;
    user_dir::clear(&dir)?;
    home.remove()?;
    group.await_reaping();
    Ok(DownReport { dir, removed: true, nodes: layout.nodes.into_iter().map(|node| node.name).collect() })
}
