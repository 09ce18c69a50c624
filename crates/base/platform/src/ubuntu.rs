use protocol::LinkManager;
use slurm::Version;

use crate::{Paths, Platform, debian::DEBIAN_12};

pub const UBUNTU_20_04: Platform = Platform {
    name: "ubuntu-20.04",
    codename: "focal",
    slurm: Version::new(19, 5),
    paths: Paths { slurm_folder: "slurm-llnl", chrony_drop_ins: None, ..UBUNTU_22_04.paths },
    sshd_matches_in_drop_ins: false,
    boots_with_cgroup_v2: false,
    ..UBUNTU_22_04
};

pub const UBUNTU_22_04: Platform = Platform {
    name: "ubuntu-22.04",
    codename: "jammy",
    slurm: Version::new(21, 8),
    link_manager: LinkManager::Netplan,
    ..DEBIAN_12
};

pub const UBUNTU_24_04: Platform =
    Platform { name: "ubuntu-24.04", codename: "noble", slurm: Version::new(23, 11), ..UBUNTU_22_04 };
