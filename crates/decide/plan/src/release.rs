//! What differs between distributions. A new release is a new row.

use protocol::{LinkManager, Os};
use slurm::Version;

#[derive(Debug, PartialEq, Eq)]
pub struct Release {
    pub name: &'static str,
    pub codename: &'static str,
    /// What its archive holds. An installed Slurm counts instead.
    pub slurm: Version,
    /// Slurm's folder under `/etc`, `/var/lib` and `/var/log`.
    pub slurm_folder: &'static str,
    /// Open MPI 5 starts its ranks through PRRTE, which reads this file of its own.
    pub prrte_params: Option<&'static str>,
    pub chrony_reads_drop_ins: bool,
    /// OpenSSH before 8.4 ignores `Match` in an included file.
    pub sshd_matches_in_drop_ins: bool,
    pub boots_with_cgroup_v2: bool,
}

const fn recent(name: &'static str, codename: &'static str, slurm: Version) -> Release {
    Release {
        name,
        codename,
        slurm,
        slurm_folder: "slurm",
        prrte_params: None,
        chrony_reads_drop_ins: true,
        sshd_matches_in_drop_ins: true,
        boots_with_cgroup_v2: true,
    }
}

pub static RELEASES: [Release; 5] = [
    recent("debian-12", "bookworm", Version::new(22, 5)),
    Release {
        prrte_params: Some("/etc/openmpi/prte-mca-params.conf"),
        ..recent("debian-13", "trixie", Version::new(24, 11))
    },
    Release {
        slurm_folder: "slurm-llnl",
        chrony_reads_drop_ins: false,
        sshd_matches_in_drop_ins: false,
        boots_with_cgroup_v2: false,
        ..recent("ubuntu-20.04", "focal", Version::new(19, 5))
    },
    recent("ubuntu-22.04", "jammy", Version::new(21, 8)),
    recent("ubuntu-24.04", "noble", Version::new(23, 11)),
];

impl Release {
    pub fn named(name: &str) -> Option<&'static Self> {
        RELEASES.iter().find(|release| release.name == name)
    }

    pub fn of(os: &Os) -> Option<&'static Self> {
        RELEASES.iter().find(|release| release.codename == os.codename)
    }

    /// What its installer sets up on a server.
    pub fn link_manager(&self) -> LinkManager {
        if self.name.starts_with("ubuntu") { LinkManager::Netplan } else { LinkManager::Ifupdown }
    }

    pub fn slurm_state(&self, daemon: &str) -> String {
        format!("/var/lib/{}/{daemon}", self.slurm_folder)
    }

    pub fn slurm_conf(&self) -> String {
        self.slurm_file("slurm.conf")
    }

    pub fn slurm_file(&self, name: &str) -> String {
        format!("/etc/{}/{name}", self.slurm_folder)
    }
}
