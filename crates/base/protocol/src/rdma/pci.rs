//! Devices on the PCI bus.

use std::fmt;

use serde::{Deserialize, Serialize};

pub const MELLANOX: u16 = 0x15b3;
pub const NVIDIA: u16 = 0x10de;

/// One function of a card.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PciDevice {
    /// Such as `0000:3b:00.1`.
    pub address: String,
    pub vendor: u16,
    pub device: u16,
    pub class: u32,
    pub driver: Option<String>,
    /// A virtual function of SR-IOV.
    pub is_virtual: bool,
    pub numa_node: Option<u32>,
    /// Its host bridge, such as `pci0000:3a`, and then each bridge down to it.
    pub upstream: Vec<String>,
    pub link: Option<PciLink>,
    /// The best that the device itself can do.
    pub max_link: Option<PciLink>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct PciLink {
    pub width: u32,
    /// Of one lane, each second.
    pub megatransfers: u32,
}

/// What lies between two devices, from near to far.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Distance {
    Switch,
    Switches,
    HostBridge,
    NumaNode,
    /// The interconnect between NUMA nodes.
    Machine,
}

impl PciDevice {
    pub fn is_gpu(&self) -> bool {
        self.vendor == NVIDIA && self.class >> 16 == 0x03
    }

    /// nForce chipsets, whose ids are lower, have bridges of the same class.
    pub fn is_nvswitch(&self) -> bool {
        self.vendor == NVIDIA && self.class >> 8 == 0x0680 && self.device >= 0x1ac2
    }

    /// Not one of that maker's bridges or management functions.
    pub fn is_mellanox_adapter(&self) -> bool {
        self.vendor == MELLANOX && (self.class >> 16 == 0x02 || self.class >> 8 == 0x0c06)
    }

    /// Its driver is mlx4, and not mlx5.
    pub fn is_before_connectx_4(&self) -> bool {
        self.vendor == MELLANOX && matches!(self.device, 0x1002..=0x1010 | 0x6340..=0x676e)
    }

    /// ConnectX-3 Pro was the first to have it.
    pub fn lacks_roce_v2(&self) -> bool {
        self.is_before_connectx_4() && self.device != 0x1007
    }

    /// The address less the function, which the functions of one card share.
    pub fn slot(&self) -> &str {
        self.address.rsplit_once('.').map_or(&self.address, |(slot, _)| slot)
    }

    /// The upstream port of the PCIe switch that it hangs on. Above that are the host bridge and a root port.
    pub fn switch(&self) -> Option<&str> {
        let at = self.upstream.len().checked_sub(2).filter(|&at| at >= 2)?;
        Some(&self.upstream[at])
    }

    pub fn distance_to(&self, other: &Self) -> Distance {
        let shared = self.upstream.iter().zip(&other.upstream).take_while(|(ours, theirs)| ours == theirs);
        match shared.count() {
            2.. if self.switch() == other.switch() => Distance::Switch,
            2.. => Distance::Switches,
            _ if self.numa_node != other.numa_node => Distance::Machine,
            1 => Distance::HostBridge,
            0 => Distance::NumaNode,
        }
    }
}

impl PciLink {
    pub fn generation(self) -> u32 {
        1 + [5_000, 8_000, 16_000, 32_000, 64_000]
            .iter()
            .filter(|&&least| self.megatransfers >= least)
            .count() as u32
    }

    /// In each direction, after the line code and before the headers of packets.
    pub fn bytes_per_second(self) -> u64 {
        let (data, sent) = match self.generation() {
            ..=2 => (8, 10),
            3..=5 => (128, 130),
            _ => (242, 256),
        };
        u64::from(self.width).saturating_mul(u64::from(self.megatransfers)).saturating_mul(125_000 * data)
            / sent
    }
}

impl fmt::Display for PciLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PCIe {}.0 x{}", self.generation(), self.width)
    }
}

impl fmt::Display for Distance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Switch => "same PCIe switch",
            Self::Switches => "across PCIe switches",
            Self::HostBridge => "same host bridge",
            Self::NumaNode => "same NUMA node",
            Self::Machine => "another NUMA node",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_carries_less_than_it_signals() {
        let link = |width, megatransfers| PciLink { width, megatransfers };
        let told = [link(8, 5_000), link(8, 8_000), link(16, 16_000)]
            .map(|link| format!("{link}: {}", link.bytes_per_second() / 1_000_000));
        assert_eq!(told, ["PCIe 2.0 x8: 4000", "PCIe 3.0 x8: 7876", "PCIe 4.0 x16: 31507"]);
    }
}
