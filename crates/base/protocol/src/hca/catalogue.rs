//! What is known of each ConnectX chip, and the cards that an inventory shows.

use super::{Card, CardPort, Kind, ModeStore};
use crate::rdma::{Adapter, Inventory, LinkLayer, MELLANOX, PciDevice, Port, PortMode};

struct Chip {
    /// A virtual function's is the next number.
    device_id: u16,
    name: &'static str,
    /// The newest firmware that we know of.
    last_release: Option<&'static str>,
    has_infiniband: bool,
}

const fn chip(
    device_id: u16,
    name: &'static str,
    last_release: Option<&'static str>,
    has_infiniband: bool,
) -> Chip {
    Chip { device_id, name, last_release, has_infiniband }
}

const CONNECTX_3: u16 = 0x1003;
const CONNECTX_3_PRO: u16 = 0x1007;
const CHIPS: [Chip; 15] = [
    chip(CONNECTX_3, "ConnectX-3", Some("2.42.5000"), true),
    chip(CONNECTX_3_PRO, "ConnectX-3 Pro", Some("2.42.5000"), true),
    chip(0x1011, "Connect-IB", None, true),
    chip(0x1013, "ConnectX-4", Some("12.28.4704"), true),
    chip(0x1015, "ConnectX-4 Lx", Some("14.32.1908"), false),
    chip(0x1017, "ConnectX-5", None, true),
    chip(0x1019, "ConnectX-5 Ex", None, true),
    chip(0x101b, "ConnectX-6", None, true),
    chip(0x101d, "ConnectX-6 Dx", None, false),
    chip(0x101f, "ConnectX-6 Lx", None, false),
    chip(0x1021, "ConnectX-7", None, true),
    chip(0x1023, "ConnectX-8", None, true),
    chip(0xa2d2, "BlueField", None, true),
    chip(0xa2d6, "BlueField-2", None, true),
    chip(0xa2dc, "BlueField-3", None, true),
];
/// From ConnectX-6 Dx on, all virtual functions have this id.
const ANY_VIRTUAL_FUNCTION: u16 = 0x101e;
const PCI_CLASS_ETHERNET: u32 = 0x0200;
const PCI_CLASS_INFINIBAND: u32 = 0x0207;

pub fn is_oem_psid(psid: &str) -> bool {
    !psid.starts_with("MT_") && !psid.starts_with("NVD")
}

const OEMS: [(&str, &str); 10] = [
    ("CIS", "Cisco"),
    ("DEL", "Dell"),
    ("FJT", "Fujitsu"),
    ("HP", "HPE"),
    ("HUA", "Huawei"),
    ("IBM", "IBM"),
    ("ISL", "Isilon"),
    ("LNV", "Lenovo"),
    ("ORC", "Oracle"),
    ("SM", "Supermicro"),
];

impl Card {
    /// As far as the inventory tells. Virtual functions that this machine made are left out.
    pub fn all(inventory: &Inventory) -> Vec<Self> {
        let adapters_of = |function: &PciDevice| {
            let address = Some(function.address.clone());
            inventory.adapters.iter().find(move |adapter| adapter.pci == address)
        };
        let mut functions: Vec<_> = inventory.devices.iter().filter(|device| !device.is_virtual).collect();
        functions.retain(|device| device.is_mellanox_adapter() || adapters_of(device).is_some());
        functions.sort_by_key(|device| &device.address);
        let mut cards = Vec::new();
        for slot in functions.chunk_by(|a, b| a.slot() == b.slot() && a.device == b.device) {
            let mut card = Self::of_function(slot[0]);
            for function in slot {
                card.add(Some(function), adapters_of(function));
            }
            cards.push(card);
        }
        for adapter in inventory.adapters.iter().filter(|adapter| adapter.pci.is_none()) {
            let mut card =
                Self { address: adapter.name.clone(), model: "software".to_owned(), ..Self::default() };
            card.add(None, Some(adapter));
            cards.push(card);
        }
        cards
    }

    /// A card that found no firmware shows its chip's hardware id, as a memory controller.
    pub fn in_recovery(address: &str) -> Self {
        let model = "ConnectX in flash recovery".to_owned();
        Self { address: address.to_owned(), model, kind: Kind::Recovery, ..Self::default() }
    }

    fn of_function(function: &PciDevice) -> Self {
        let id = function.device;
        let chip =
            |id| CHIPS.iter().find(|chip| chip.device_id == id).filter(|_| function.vendor == MELLANOX);
        let (model, kind) = match (chip(id), chip(id.wrapping_sub(1))) {
            (Some(chip), _) => {
                (chip.name.to_owned(), if id <= CONNECTX_3_PRO { Kind::Mlx4 } else { Kind::Mlx5 })
            }
            (_, Some(_)) if id == ANY_VIRTUAL_FUNCTION => {
                ("ConnectX virtual function".to_owned(), Kind::VirtualFunction)
            }
            (_, Some(chip)) => (format!("{} virtual function", chip.name), Kind::VirtualFunction),
            _ if function.driver.as_deref() == Some("mlx5_core") => {
                (format!("ConnectX {id:04x}"), Kind::Mlx5)
            }
            _ => (format!("device {:04x}:{id:04x}", function.vendor), Kind::Other),
        };
        Self {
            address: function.address.clone(),
            model,
            kind,
            driver: function.driver.clone(),
            last_release: chip(id).and_then(|chip| chip.last_release.map(str::to_owned)),
            pcie: function.link,
            pcie_most: function.max_link,
            roce_versions: match (kind, id) {
                (Kind::Mlx4, CONNECTX_3) => vec![1],
                (Kind::Mlx4 | Kind::Mlx5, _) if id != 0x1011 => vec![1, 2],
                _ => Vec::new(),
            },
            mode_store: if chip(id).is_some_and(|chip| !chip.has_infiniband) {
                ModeStore::Fixed
            } else {
                ModeStore::Unknown
            },
            ..Self::default()
        }
    }

    fn add(&mut self, function: Option<&PciDevice>, adapter: Option<&Adapter>) {
        let address = function.map_or(&self.address, |function| &function.address).clone();
        let own_number = function
            .filter(|_| self.kind != Kind::Mlx4)
            .and_then(|function| function.address.rsplit('.').next()?.parse::<u8>().ok()?.checked_add(1));
        let Some(adapter) = adapter else {
            // The firmware gives a function the class of its mode, which so is known without a driver.
            let mode = function.and_then(|function| match function.class >> 8 {
                PCI_CLASS_ETHERNET => Some(PortMode::Eth),
                PCI_CLASS_INFINIBAND => Some(PortMode::Ib),
                _ => None,
            });
            self.ports.extend(own_number.map(|number| CardPort {
                number,
                address,
                mode,
                ..CardPort::default()
            }));
            return;
        };
        self.guid = self.guid.or(adapter.system_guid.filter(|&guid| guid != 0));
        self.psid = self.psid.take().or(adapter.board_id.clone());
        self.firmware = self.firmware.take().or(adapter.firmware.clone());
        // A function that holds the ports of others, as in a bond, keeps only its own.
        let own_number = own_number.filter(|_| self.kind == Kind::Mlx5 || adapter.ports.len() == 1);
        for port in adapter.ports.iter().take(if own_number.is_some() { 1 } else { usize::MAX }) {
            self.ports.push(card_port(own_number.unwrap_or(port.number), &address, adapter, port));
            if !self.is_physical() {
                self.roce_versions.extend(port.gids.iter().filter_map(|gid| Some(gid.version?.number())));
            }
        }
        self.roce_versions.sort_unstable();
        self.roce_versions.dedup();
    }

    pub fn is_oem(&self) -> Option<bool> {
        self.flash_psid().map(|psid| is_oem_psid(psid))
    }

    pub fn oem_name(&self) -> Option<&'static str> {
        let psid = self.flash_psid()?;
        OEMS.iter().find(|(prefix, _)| psid.starts_with(prefix)).map(|(_, name)| *name)
    }
}

fn card_port(number: u8, address: &str, adapter: &Adapter, port: &Port) -> CardPort {
    // The kernel makes up a rate for a port in software.
    let megabits = port.megabits.filter(|_| adapter.pci.is_some());
    CardPort {
        number,
        address: address.to_owned(),
        device: Some(adapter.name.clone()),
        interfaces: port.interfaces.iter().map(|interface| interface.name.clone()).collect(),
        mode: Some(if port.layer == LinkLayer::Ethernet { PortMode::Eth } else { PortMode::Ib }),
        state: Some(port.state),
        rate: port
            .rate
            .map(|rate| rate.to_string())
            .or(megabits.map(|rate| format!("{} Gb/s", rate as f64 / 1e3))),
        speed: port
            .rate
            .map(|rate| rate.bytes_per_second())
            .or(megabits.map(|rate| rate.saturating_mul(125_000))),
        ..CardPort::default()
    }
}
