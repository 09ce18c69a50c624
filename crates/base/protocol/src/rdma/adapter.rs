//! RDMA devices and their ports, as the kernel shows them.

use std::{fmt, net::Ipv6Addr, str::FromStr};

use serde::{Deserialize, Serialize};

use super::PortState;
use crate::Rate;

/// One RDMA device. From ConnectX-4 on, each port of a card is a device of its own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adapter {
    /// Such as `mlx5_0`.
    pub name: String,
    /// `None` for one that is software.
    pub pci: Option<String>,
    pub node_guid: Option<u64>,
    /// The devices of one card share it.
    pub system_guid: Option<u64>,
    pub description: String,
    pub firmware: Option<String>,
    /// Mellanox's PSID.
    pub board_id: Option<String>,
    pub ports: Vec<Port>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    pub number: u8,
    pub layer: LinkLayer,
    #[serde(serialize_with = "PortState::as_displayed")]
    pub state: PortState,
    /// In the kernel's word, such as `LinkUp`, `Polling` or `Disabled`.
    pub physical_state: String,
    /// Of an InfiniBand link that is up.
    pub rate: Option<Rate>,
    /// The nominal rate of a link that is up, on either layer.
    pub megabits: Option<u64>,
    pub guid: Option<u64>,
    /// Those that a subnet manager has given.
    pub lid: Option<u16>,
    pub sm_lid: Option<u16>,
    /// A subnet manager runs on this port.
    pub has_manager: bool,
    /// The port allows none, and takes no subnet management requests from programs.
    #[serde(default)]
    pub is_manager_disabled: bool,
    /// Of the default partition, so it does not reach other limited members.
    #[serde(default)]
    pub is_limited_member: bool,
    /// Those in use.
    pub gids: Vec<Gid>,
    pub interfaces: Vec<Interface>,
}

/// A network interface on a port.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interface {
    pub name: String,
    pub mtu: Option<u32>,
    /// `None` on Ethernet.
    pub mode: Option<IpoibMode>,
    /// The driver lets it use connected mode.
    pub can_connect: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gid {
    pub index: u16,
    pub address: Ipv6Addr,
    /// `None` on InfiniBand.
    pub version: Option<RoceVersion>,
    pub interface: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LinkLayer {
    Infiniband,
    Ethernet,
}

/// What a port of a ConnectX card is set to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PortMode {
    Ib,
    Eth,
    /// It senses what is at the other end.
    Vpi,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IpoibMode {
    Datagram,
    Connected,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RoceVersion {
    V1,
    V2,
}

/// A port as UCX and NCCL name it: `mlx5_0:1`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PortName {
    pub adapter: String,
    pub number: u8,
}

impl Adapter {
    pub fn name_of(&self, port: &Port) -> PortName {
        PortName { adapter: self.name.clone(), number: port.number }
    }
}

impl Port {
    pub fn interface(&self, name: &str) -> Option<&Interface> {
        self.interfaces.iter().find(|interface| interface.name == name)
    }

    /// It has a cable, and something at the other end.
    pub fn has_link(&self) -> bool {
        self.state != PortState::Down
    }

    /// The newest that its GIDs show.
    pub fn roce_version(&self) -> Option<RoceVersion> {
        self.gids.iter().filter_map(|gid| gid.version).max()
    }
}

impl PortMode {
    pub const ALL: [Self; 3] = [Self::Ib, Self::Eth, Self::Vpi];
    pub const NAMES: [&str; 3] = ["ib", "eth", "vpi"];
}

impl RoceVersion {
    pub fn number(self) -> u8 {
        self as u8 + 1
    }
}

impl FromStr for PortName {
    type Err = ();

    /// Without a number, it is port 1. The name is safe in any command or file.
    fn from_str(text: &str) -> Result<Self, ()> {
        let (adapter, number) = text.split_once(':').unwrap_or((text, "1"));
        let is_plain = adapter.starts_with(|c: char| c.is_ascii_alphabetic())
            && adapter.len() < 64
            && adapter.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
        let number = number.parse().ok().filter(|&number| is_plain && number > 0).ok_or(())?;
        Ok(Self { adapter: adapter.to_owned(), number })
    }
}

impl fmt::Display for PortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.adapter, self.number)
    }
}

impl fmt::Display for PortMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize])
    }
}

impl fmt::Display for IpoibMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["datagram", "connected"][*self as usize])
    }
}

impl fmt::Display for LinkLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["InfiniBand", "Ethernet"][*self as usize])
    }
}
