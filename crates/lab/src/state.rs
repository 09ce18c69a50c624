//! What a lab remembers, and where.

use std::{
    fs::{self, File},
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
};

use serde::{Deserialize, Serialize};

use crate::{
    error::{Context, Error},
    layout::{Layout, Node},
    node::Accelerator,
    packages::{Mirror, Release},
    tool, user_dir,
};

const LABS: &str = "/var/lib/beowright-lab";
const VERSION: u32 = 3;

#[derive(Debug, Serialize, Deserialize)]
pub struct Lab {
    version: u32,
    /// The user's folder, resolved.
    pub dir: PathBuf,
    pub release: Release,
    pub mirror: Mirror,
    /// The lower layer of every disk. Unset until it is built.
    pub image: Option<PathBuf>,
    /// For virtual machines, once there is an image to try it with.
    pub accelerator: Option<Accelerator>,
    pub layout: Layout,
    /// Its containers' image has the toolchain, as that of virtual machines always does.
    #[serde(default)]
    pub preinstalled: bool,
}

impl Lab {
    pub fn new(dir: PathBuf, release: Release, mirror: Mirror, layout: Layout) -> Self {
        Self {
            version: VERSION,
            dir,
            release,
            mirror,
            image: None,
            accelerator: None,
            layout,
            preinstalled: false,
        }
    }

    pub fn in_dir(dir: &Path) -> Result<Self, Error> {
        let home = Home::of(&user_dir::resolve(dir)?);
        if home.path.exists() {
            tool::require_root()?;
        }
        home.load()?.ok_or_else(|| {
            Error::input(
                format!("there is no lab in {}", dir.display()),
                "run `beowright lab up`, or name the lab's folder with --dir",
            )
        })
    }

    pub fn home(&self) -> Home {
        Home::of(&self.dir)
    }

    pub fn node(&self, name: &str) -> Result<&Node, Error> {
        let nodes = &self.layout.nodes;
        self.layout.node(name).ok_or_else(|| {
            let names: Vec<&str> = nodes.iter().map(|node| node.name.as_str()).collect();
            Error::input(
                format!("the lab in {} has no node {name:?}", self.dir.display()),
                format!("name one of {}", names.join(", ")),
            )
        })
    }

    pub fn save(&self) -> Result<(), Error> {
        let path = self.home().state_file();
        tool::replace_file(&path, serde_json::to_vec_pretty(self).at("write", &path)?)
    }
}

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

    fn state_file(&self) -> PathBuf {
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

    pub fn load(&self) -> Result<Option<Lab>, Error> {
        let path = self.state_file();
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.at("read", &path)?,
        };
        match serde_json::from_slice::<Lab>(&bytes) {
            Ok(lab) if lab.version == VERSION => Ok(Some(lab)),
            _ => Err(Error::failed(
                format!("{} is damaged, or from another version of beowright", path.display()),
                "run `beowright lab down`, then `beowright lab up`",
            )),
        }
    }

    pub fn load_existing(&self) -> Result<Lab, Error> {
        self.load()?.ok_or("it was taken down").at("use the lab in", &self.path)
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
