//! Logical volumes, mounts, and state that changes its folder.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

/// A logical volume with a file system, of at least this size.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Volume {
    pub group: String,
    pub name: String,
    pub bytes: u64,
}

impl Volume {
    pub fn device(&self) -> String {
        format!("/dev/{}/{}", self.group, self.name)
    }

    /// The name under which the kernel lists its mount.
    pub fn mapped_device(&self) -> String {
        format!("/dev/mapper/{}-{}", self.group.replace('-', "--"), self.name.replace('-', "--"))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct VolumeGroup {
    pub name: String,
    pub free_bytes: u64,
    /// Sizes round up to this.
    pub extent_bytes: u64,
    /// Name and bytes.
    pub volumes: Vec<(String, u64)>,
}

impl VolumeGroup {
    pub fn size_of(&self, volume: &str) -> Option<u64> {
        self.volumes.iter().find(|(name, _)| name == volume).map(|&(_, bytes)| bytes)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    pub source: String,
    pub path: String,
    pub kind: String,
}

impl Mount {
    /// The folder of one of systemd's mount units, which is named after it.
    pub fn point_of(unit: &str) -> Option<PathBuf> {
        let escaped = unit.strip_suffix(".mount")?.replace('-', "/");
        let mut pieces = escaped.split("\\x");
        let mut path = Vec::from(pieces.next()?);
        for piece in pieces {
            let (byte, rest) = piece.split_at_checked(2)?;
            path.push(u8::from_str_radix(byte, 16).ok()?);
            path.extend(rest.bytes());
        }
        Some(PathBuf::from("/").join(String::from_utf8(path).ok()?))
    }

    pub fn is_remote(&self) -> bool {
        ["nfs", "nfs4", "cifs", "lustre", "beegfs", "ceph", "gpfs", "fuse.glusterfs"]
            .contains(&self.kind.as_str())
    }

    /// It only stands for the mount that the first access will bring.
    pub fn is_trigger(&self) -> bool {
        self.kind == "autofs"
    }
}

/// What a mount keeps its files from doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct MountLimits {
    pub nosuid: bool,
    pub nodev: bool,
}

impl MountLimits {
    pub const CLOSED: Self = Self { nosuid: true, nodev: true };
}

impl fmt::Display for MountLimits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let no = |holds| if holds { "no" } else { "" };
        write!(f, "{}suid,{}dev", no(self.nosuid), no(self.nodev))
    }
}

/// A daemon's saved state, copied to another folder while the daemon is stopped. The daemon's own resource must
/// follow, and starts it again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateMove {
    pub unit: String,
    /// The daemon's account, which does the copying. Files of others are left out.
    pub owner: String,
    pub from: String,
    pub to: String,
    /// The daemon writes this file whenever it stops, so its age tells which folder it used last.
    pub witness: String,
    /// Its other files and folders, where they exist.
    pub names: Vec<String>,
}

impl StateMove {
    pub fn reversed(&self) -> Self {
        Self { from: self.to.clone(), to: self.from.clone(), ..self.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_unit_tells_its_folder() {
        let units =
            [r"mnt-data\x2daura.mount", r"\x2ea-b.c-\xc3\xa9_\x2b.mount", "srv.automount", r"\x2.mount"];
        assert_eq!(
            units.map(Mount::point_of),
            [Some("/mnt/data-aura".into()), Some("/.a/b.c/é_+".into()), None, None]
        );
    }
}
