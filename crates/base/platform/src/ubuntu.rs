use protocol::LinkManager;
use slurm::Version;

use crate::{Platform, debian::DEBIAN_12};

/// Its own Slurm is too old, so it needs `[slurm] source`.
pub const UBUNTU_22_04: Platform = Platform {
    name: "ubuntu-22.04",
    codename: "jammy",
    slurm: Version::new(21, 8),
    link_manager: LinkManager::Netplan,
    ..DEBIAN_12
};

pub const UBUNTU_24_04: Platform =
    Platform { name: "ubuntu-24.04", codename: "noble", slurm: Version::new(23, 11), ..UBUNTU_22_04 };
