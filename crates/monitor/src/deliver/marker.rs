//! Tells standby monitors whether this one can deliver to a receiver.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::settings::TargetKind;

/// An empty file that exists while deliveries work. If it cannot be written, a standby sends too, and nothing is lost.
pub struct Marker(PathBuf);

impl Marker {
    /// A receiver counts as working until a delivery fails.
    pub fn new(folder: &Path, receiver: TargetKind) -> Self {
        let _ = fs::create_dir_all(folder);
        let marker = Self(folder.join(receiver.name()));
        marker.set(true);
        marker
    }

    pub fn set(&self, works: bool) {
        if works != self.0.exists() {
            let _ = if works { fs::write(&self.0, "") } else { fs::remove_file(&self.0) };
        }
    }
}

/// Also runs if the thread that delivers panics.
impl Drop for Marker {
    fn drop(&mut self) {
        self.set(false);
    }
}
