//! A copy of Slurm's folder still names its includes by their place on the cluster.

use std::path::{Component, Path, PathBuf};

/// Where else to look for `included`: each trailing part of its path, longest first, in the folder of `conf`.
pub fn places(conf: &Path, included: &Path) -> Vec<PathBuf> {
    let folder = conf.parent().unwrap_or(Path::new(""));
    let parts: Vec<Component> = included.components().collect();
    let first = parts.iter().rposition(|part| !matches!(part, Component::Normal(_))).map_or(0, |at| at + 1);
    (first..parts.len()).map(|from| folder.join(parts[from..].iter().collect::<PathBuf>())).collect()
}
