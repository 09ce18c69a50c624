//! A lab's state file.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    error::{Context, Error},
    home::Home,
    layout::{Accelerator, Layout, Node},
    packages::{Mirror, Release},
    tool, user_dir,
};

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
        Self::load(&home)?.ok_or_else(|| {
            Error::input(
                format!("there is no lab in {}", dir.display()),
                "run `beowright lab up`, or name the lab's folder with --dir",
            )
        })
    }

    pub fn load(home: &Home) -> Result<Option<Self>, Error> {
        let path = home.state_file();
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.at("read", &path)?,
        };
        match serde_json::from_slice::<Self>(&bytes) {
            Ok(lab) if lab.version == VERSION => Ok(Some(lab)),
            _ => Err(Error::failed(
                format!("{} is damaged, or from another version of beowright", path.display()),
                "run `beowright lab down`, then `beowright lab up`",
            )),
        }
    }

    pub fn load_existing(home: &Home) -> Result<Self, Error> {
        Self::load(home)?.ok_or("it was taken down").at("use the lab in", &home.path)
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
