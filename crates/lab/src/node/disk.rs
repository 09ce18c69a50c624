//! A node's disk: its own changes, laid over the image.

use std::{
    fs,
    path::{Path, PathBuf},
};

use nix::mount::{MsFlags, mount};

use crate::{
    error::{Context, Error},
    home::Home,
    layout::{MachineConfig, Node},
    tool,
};

pub struct Disk {
    pub folder: PathBuf,
}

impl Disk {
    pub fn of(home: &Home, node: &Node) -> Self {
        Self { folder: home.nodes().join(&node.name) }
    }

    /// The host's folder behind the share at `mount_point`.
    pub fn share(home: &Home, mount_point: &str) -> PathBuf {
        home.shares().join(tool::digest(mount_point))
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join("console.log")
    }

    pub fn root(&self) -> PathBuf {
        self.folder.join("root")
    }

    pub fn create(&self, home: &Home, node: &Node) -> Result<(), Error> {
        let layers = ["changes", "work", "root"].map(|name| self.folder.join(name));
        let layers = layers.iter().filter(|_| node.machine.vm.is_none());
        for folder in [home.shares(), home.nodes(), self.folder.clone()].iter().chain(layers) {
            tool::create_dir(folder, 0o755)?;
        }
        node.machine.shares.iter().try_for_each(|path| tool::create_dir(&Self::share(home, path), 0o1777))
    }

    pub fn discard(&self) -> Result<(), Error> {
        tool::remove(&self.folder)
    }

    pub fn mount(&self, image: &Path) -> Result<(), Error> {
        let (image, folder) = (image.display(), self.folder.display());
        let options = format!("lowerdir={image},upperdir={folder}/changes,workdir={folder}/work");
        mount(Some("overlay"), &self.root(), Some("overlay"), MsFlags::empty(), Some(options.as_str()))
            .map_err(|error| {
                Error::failed(
                    format!("cannot mount an overlay in {folder}: {error}"),
                    "the kernel needs overlayfs, and that folder a file system such as ext4 or XFS",
                )
            })
    }

    /// Whether the disk was set up for exactly this node. Until it changes, the user's edits are left alone.
    pub fn is_installed(&self, node: &Node) -> bool {
        let record = fs::read(self.folder.join("installed.json")).unwrap_or_default();
        serde_json::from_slice::<MachineConfig>(&record).is_ok_and(|installed| installed == node.machine)
    }

    pub fn record_installed(&self, node: &Node) -> Result<(), Error> {
        let path = self.folder.join("installed.json");
        tool::replace_file(&path, serde_json::to_vec(&node.machine).at("write", &path)?)
    }

    /// `output` holds the node's public key, perhaps among what its login prints.
    pub fn record_host_key(&self, output: &str) -> Result<(), Error> {
        tool::replace_file(&self.folder.join("host_key"), output)
    }

    pub fn host_key(&self) -> Option<String> {
        let output = fs::read_to_string(self.folder.join("host_key")).ok()?;
        let key =
            output.lines().find_map(|line| line.strip_prefix("ssh-ed25519 "))?.split_whitespace().next()?;
        Some(format!("ssh-ed25519 {key}"))
    }
}
