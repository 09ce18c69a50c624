//! Adapters as cards: what `hca` asks of a node. A card may show as several PCI functions and RDMA devices.

mod catalogue;
mod firmware;
mod hindrance;
mod mode;

use std::{fmt, net::IpAddr};

pub use catalogue::is_oem_psid;
pub use firmware::*;
pub use hindrance::*;
pub use mode::*;
use serde::{Deserialize, Serialize};

use crate::rdma::{PciLink, PortMode, PortState, version_numbers};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ListCards {
    pub depth: Depth,
    /// Beside the one that this connection came in at.
    pub ssh_addresses: Vec<IpAddr>,
}

/// Each has all of the one before, and takes longer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Depth {
    Sysfs,
    /// The flash, and the modes of the next boot.
    Settings,
    Cables,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Cards {
    pub cards: Vec<Card>,
    /// One that runs, or was not seen through.
    pub burn: Option<BurnState>,
    pub boot_id: String,
    /// The services of OpenSM that run. A reset stops them for its time.
    pub manager_units: Vec<String>,
}

impl Cards {
    /// Those whose flash this machine can write.
    pub fn physical(&self) -> impl Iterator<Item = &Card> {
        self.cards.iter().filter(|card| card.is_physical())
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// ConnectX-3.
    Mlx4,
    /// ConnectX-4 and later.
    Mlx5,
    /// As a virtual machine sees one. Its card belongs to the host.
    VirtualFunction,
    /// A card that found no firmware to boot from.
    Recovery,
    /// Soft-RoCE, or another maker's.
    #[default]
    Other,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Card {
    /// Of its first PCI function, or the device's name where there is no bus.
    pub address: String,
    pub model: String,
    pub kind: Kind,
    pub driver: Option<String>,
    /// Of the whole card.
    pub guid: Option<u64>,
    /// These two are what the driver found when it started.
    pub psid: Option<String>,
    pub firmware: Option<String>,
    pub flash: Option<Image>,
    /// The newest firmware that we know for its chip.
    pub last_release: Option<String>,
    pub pcie: Option<PciLink>,
    pub pcie_most: Option<PciLink>,
    pub roce_versions: Vec<u8>,
    pub mode_store: ModeStore,
    pub ports: Vec<CardPort>,
    /// Why mstflint told nothing.
    pub unreadable: Vec<String>,
    /// The kernel is locked down, and mstflint lacks its own module.
    pub is_locked_out: bool,
    pub no_reset: Option<NoReset>,
}

impl Card {
    pub fn name(&self) -> String {
        format!("the {} at {}", self.model, self.address)
    }

    pub fn is_physical(&self) -> bool {
        matches!(self.kind, Kind::Mlx4 | Kind::Mlx5)
    }

    pub fn flash_psid(&self) -> Option<&String> {
        self.flash.as_ref().map(|flash| &flash.psid).or(self.psid.as_ref())
    }

    pub fn running_version(&self) -> Option<&String> {
        let flash = self.flash.as_ref();
        let told = flash.and_then(|flash| flash.running.as_ref()).or(self.firmware.as_ref());
        told.or(flash.map(|flash| &flash.version))
    }

    /// What the flash holds, where that is not what runs.
    pub fn pending_version(&self) -> Option<&String> {
        self.flash.as_ref().filter(|flash| !self.runs(flash)).map(|flash| &flash.version)
    }

    /// It is on the flash too.
    pub fn runs(&self, image: &Image) -> bool {
        self.flash.as_ref().is_some_and(|flash| flash.is_same_as(image))
            && self.psid.as_ref().is_none_or(|psid| *psid == image.psid)
            && self
                .running_version()
                .is_some_and(|runs| version_numbers(runs) == version_numbers(&image.version))
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct CardPort {
    /// As on the bracket. From ConnectX-4 on, each is port 1 of a device of its own.
    pub number: u8,
    /// Of its PCI function.
    pub address: String,
    pub device: Option<String>,
    pub interfaces: Vec<String>,
    /// As it runs, so never VPI.
    pub mode: Option<PortMode>,
    pub next_mode: Option<PortMode>,
    #[serde(serialize_with = "PortState::as_displayed")]
    pub state: Option<PortState>,
    /// Such as `4x FDR` or `40 Gb/s`.
    pub rate: Option<String>,
    /// Bytes a second.
    pub speed: Option<u64>,
    pub cable: Option<Cable>,
    pub carries_ssh: bool,
}

impl CardPort {
    /// By its PCI address, an interface or its RDMA device, which udev names `ib…` or `roce…` by the mode.
    pub fn is_called(&self, name: &str) -> bool {
        let place = |name: &str| name.trim_start_matches("ib").trim_start_matches("roce").to_owned();
        [Some(self.address.as_str()), self.address.strip_prefix("0000:")]
            .contains(&Some(&name.to_ascii_lowercase()))
            || self.device.as_ref().is_some_and(|device| place(device) == place(name))
            || self.interfaces.iter().any(|interface| interface == name)
    }

    pub fn is_active(&self) -> bool {
        self.state == Some(PortState::Active)
    }

    /// The next boot's, where that is known to be another.
    pub fn pending_mode(&self) -> Option<PortMode> {
        self.next_mode.filter(|&next| next != PortMode::Vpi && self.mode.is_some_and(|now| now != next))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cable {
    pub vendor: Option<String>,
    pub part: String,
    pub serial: Option<String>,
    pub kind: Option<String>,
    pub metres: Option<f64>,
}

impl fmt::Display for Cable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.vendor.iter().try_for_each(|vendor| write!(f, "{vendor} "))?;
        f.write_str(&self.part)?;
        self.kind.iter().try_for_each(|kind| write!(f, ", {kind}"))?;
        self.metres.iter().try_for_each(|metres| write!(f, ", {metres} m"))
    }
}
