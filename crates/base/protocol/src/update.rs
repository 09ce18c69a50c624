//! Newer packages for a node, and the reboot that they may need.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::Problem;

/// The start of the reason for which `update` drains a node.
pub const DRAIN_MARK: &str = "Beowright is updating this node";

/// Asks the node's sources. It changes nothing there.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FindUpdates;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Updates {
    pub offer: Offer,
    /// Why it needs a reboot already.
    pub reboot: Option<String>,
    /// The package manager was cut off, or a package's script has failed.
    pub is_half_installed: bool,
    /// An update has begun here and has not passed. These are the faults that the node had before it.
    pub unfinished: Option<BTreeSet<String>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Offer {
    pub packages: Vec<PackageUpdate>,
    /// Newer, but on hold, or to be had only by removing another package.
    pub held_back: Vec<String>,
    /// It is not among the packages.
    pub other_slurm: Option<OtherSlurm>,
    /// The sources hold another release of the operating system, so no package is offered.
    pub is_other_system: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PackageUpdate {
    pub name: String,
    /// `None` for a package that comes in new.
    pub from: Option<String>,
    pub to: String,
}

impl PackageUpdate {
    /// The name without an architecture.
    pub fn package(&self) -> &str {
        self.name.split(':').next().unwrap_or_default()
    }
}

/// The release of Slurm that a node has, and another that its sources would bring.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OtherSlurm {
    pub installed: String,
    pub offered: String,
}

/// Finishes what was cut off, and installs exactly these versions. The node counts as unfinished until [`EndUpdate`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Upgrade {
    pub packages: Vec<PackageUpdate>,
    /// For [`Updates::unfinished`], unless that is set already.
    pub known_faults: BTreeSet<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Upgraded {
    pub installed: Vec<PackageUpdate>,
    /// A new kernel that lacked a driver, and the packages that followed it.
    pub removed: Vec<String>,
    /// Our files that a package had changed.
    pub restored: Vec<String>,
    pub failure: Option<Problem>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct EndUpdate;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ExamineBoot;

/// What speaks for a reboot, and what against it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Boot {
    pub id: String,
    /// Why it needs one.
    pub due: Option<String>,
    /// The kernel that it would boot lacks a driver.
    pub unfit: Option<Problem>,
    /// Who is logged in, other than root and the login of this run.
    pub logins: BTreeSet<String>,
    /// Who runs `srun` or `salloc` here. Their jobs would die with this node, wherever they run.
    pub interactive: BTreeSet<String>,
}
