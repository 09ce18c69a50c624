//! Work that a change calls for, such as a restart, and that the next run does if this one is killed first.

use std::{collections::BTreeSet, fs, path::PathBuf};

use crate::{
    error::{At, Result, if_present},
    files,
};

/// Each piece of work is an empty file. A restart has the name of its unit.
pub struct Pending {
    names: BTreeSet<String>,
    /// `None` in a preview.
    folder: Option<PathBuf>,
}

impl Pending {
    pub fn read(folder: PathBuf) -> Result<Self> {
        let entries = if_present(fs::read_dir(&folder)).at("read", &folder)?.into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        Ok(Self { names, folder: Some(folder) })
    }

    /// From now on, nothing is written.
    pub fn only_imagine(&mut self) {
        self.folder = None;
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// The rest of each name that starts so.
    pub fn after(&self, start: &str) -> Vec<String> {
        self.names.iter().filter_map(|name| name.strip_prefix(start)).map(str::to_owned).collect()
    }

    pub fn add(&mut self, name: &str) -> Result<()> {
        let (true, Some(folder)) = (self.names.insert(name.to_owned()), &self.folder) else { return Ok(()) };
        let path = folder.join(name);
        files::make_parents(&path, 0o700)?;
        fs::write(&path, "").at("write", &path)?;
        files::sync_parent(&path)
    }

    pub fn clear(&mut self, name: &str) -> Result<()> {
        let (true, Some(folder)) = (self.names.remove(name), &self.folder) else { return Ok(()) };
        files::remove(&folder.join(name))
    }
}
