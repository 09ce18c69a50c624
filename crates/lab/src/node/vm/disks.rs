//! A virtual machine's files. All of its disks are sparse.

use std::{
    fs::{self, File},
    path::PathBuf,
};

use super::qemu;
use crate::{
    error::{Context, Error},
    home::Home,
    image::VmImage,
    layout::{Node, Vm, VolumeGroup},
    node::Disk,
    tool,
};

pub struct Disks {
    folder: PathBuf,
}

impl Disks {
    pub fn of(home: &Home, node: &Node) -> Self {
        Self { folder: Disk::of(home, node).folder }
    }

    /// The node's own changes, laid over the image.
    pub fn system(&self) -> PathBuf {
        self.folder.join("system.qcow2")
    }

    pub fn of_group(&self, group: &VolumeGroup) -> PathBuf {
        self.folder.join(qemu::disk_serial(group)).with_extension("raw")
    }

    pub fn boot_script(&self) -> PathBuf {
        self.folder.join("boot.sh")
    }

    /// Creates what is missing, and enlarges what is too small.
    pub fn provide(&self, vm: &Vm, image: &VmImage) -> Result<(), Error> {
        let system = self.system();
        if !system.exists() {
            let (mut create, draft) = (tool::command("qemu-img"), tool::draft_of(&system));
            create.args(["create", "-f", "qcow2", "-F", "raw", "-b"]).arg(&image.disk).arg(&draft);
            tool::output(&mut create, "create a node's disk")?;
            fs::rename(&draft, &system).at("create", &system)?;
        }
        vm.volume_groups.iter().try_for_each(|group| self.provide_group(group))
    }

    fn provide_group(&self, group: &VolumeGroup) -> Result<(), Error> {
        let path = self.of_group(group);
        let file = File::options().append(true).create(true).open(&path).at("create", &path)?;
        if file.metadata().at("read", &path)?.len() >= group.bytes {
            return Ok(());
        }
        file.set_len(group.bytes).map_err(|error| {
            Error::failed(
                format!("cannot make a disk of {} GiB for {}: {error}", group.bytes >> 30, group.name),
                "run `beowright lab down`, and practise with a smaller `lvm.size`",
            )
        })
    }
}
