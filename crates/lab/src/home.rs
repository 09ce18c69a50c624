//! Where a lab keeps its files on this machine.

use std::{
    fs::{self, File},
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{
    error::{Context, Error},
    tool,
};

const LABS: &str = "/var/lib/beowright-lab";

/// The folder of one lab's state and disks.
///
/// Its name follows from the user's folder alone, so a lab is still found after that folder was deleted.
#[derive(Debug, Clone)]
pub struct Home {
    pub id: String,
    pub path: PathBuf,
}

impl Home {
    pub fn of(resolved_dir: &Path) -> Self {
        let id = tool::digest(resolved_dir.as_os_str().as_encoded_bytes());
        Self { path: Path::new(LABS).join(&id), id }
    }

    pub fn with_id(id: &str) -> Result<Self, Error> {
        if id.len() != 12 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Error::input(format!("{id:?} is not the id of a lab"), "run `beowright lab up`"));
        }
        Ok(Self { id: id.into(), path: Path::new(LABS).join(id) })
    }

    pub fn all() -> impl Iterator<Item = Self> {
        tool::entries(Path::new(LABS)).filter_map(|entry| Self::with_id(entry.file_name().to_str()?).ok())
    }

    pub fn state_file(&self) -> PathBuf {
        self.path.join("state.json")
    }

    /// The lab's own copy of this program, which outlives a rebuild or an upgrade.
    pub fn program(&self) -> PathBuf {
        self.path.join("beowright")
    }

    pub fn internal(&self, verb: &str) -> Command {
        let mut command = Command::new(self.program());
        command.args(["lab-internal", verb]).current_dir("/");
        command
    }

    pub fn private_key(&self) -> PathBuf {
        self.path.join("id_ed25519")
    }

    pub fn switch(&self) -> PathBuf {
        self.path.join("switch")
    }

    pub fn nodes(&self) -> PathBuf {
        self.path.join("nodes")
    }

    pub fn shares(&self) -> PathBuf {
        self.path.join("shares")
    }

    /// Creates the folder if need be, and waits until no other command works on this lab.
    pub fn lock(&self) -> Result<File, Error> {
        loop {
            tool::create_dir(Path::new(LABS), 0o755)?;
            let created = tool::create_dir(&self.path, 0o700);
            // A `lab down` may remove either folder at any moment until we hold the lock.
            if !Path::new(LABS).exists() {
                continue;
            }
            created?;
            let folder = match File::open(&self.path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                opened => opened.at("open", &self.path)?,
            };
            folder.lock().at("lock", &self.path)?;
            if folder.metadata().at("read", &self.path)?.nlink() > 0 && self.path.exists() {
                return Ok(folder);
            }
        }
    }

    pub fn remove(&self) -> Result<(), Error> {
        tool::remove(&self.path)?;
        // This fails, as it should, while other labs exist.
        let _ = fs::remove_dir(LABS);
        Ok(())
    }
}
