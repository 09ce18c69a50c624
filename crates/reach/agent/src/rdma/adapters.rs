//! `/sys/class/infiniband`, and the network interfaces on its ports.

use std::{net::Ipv6Addr, path::Path};

use protocol::{
    Rate,
    rdma::{Adapter, Gid, Interface, IpoibMode, LinkLayer, Port, PortName, PortState, RoceVersion},
};

use super::{attribute, buses::is_address, children, hexadecimal, linked_name};

/// The kernel fills the table from its start, so a longer gap is its end.
const GID_GAP: u16 = 8;
const IS_MANAGER: u32 = 1 << 1;
const IS_MANAGER_DISABLED: u32 = 1 << 10;
const LIMITED_DEFAULT_KEY: u16 = 0x7fff;
const INFINIBAND_TYPE: &str = "32";
/// In the first byte of an IPoIB interface's address.
const SUPPORTS_CONNECTED: u8 = 0x80;

/// A network interface, and what ties it to a port.
struct Candidate {
    interface: Interface,
    pci: Option<String>,
    port: Option<u8>,
    /// Of its port, where it is IPoIB.
    guid: Option<u64>,
}

pub fn read(root: &Path) -> Vec<Adapter> {
    let mut found = children(root.join("sys/class/infiniband"));
    // These names go into scripts and settings.
    found.retain(|(name, _)| !name.contains(':') && name.parse::<PortName>().is_ok());
    if found.is_empty() {
        return Vec::new();
    }
    let nets = children(root.join("sys/class/net"));
    let candidates: Vec<_> = nets.into_iter().map(|(name, folder)| candidate(name, &folder)).collect();
    found.into_iter().map(|(name, folder)| adapter(name, &folder, &candidates)).collect()
}

fn adapter(name: String, folder: &Path, candidates: &[Candidate]) -> Adapter {
    let pci = linked_name(folder.join("device")).filter(|name| is_address(name));
    let parent = attribute(folder, "parent");
    let ports = children(folder.join("ports")).into_iter().filter_map(|(number, folder)| {
        let mut port = port(number.parse().ok()?, &folder);
        let carries = |candidate: &&Candidate| match port.layer {
            LinkLayer::Infiniband => candidate.guid.is_some() && candidate.guid == port.guid,
            LinkLayer::Ethernet => {
                let name = Some(&candidate.interface.name);
                let is_on_function = pci.is_some() && candidate.pci == pci && candidate.guid.is_none();
                (is_on_function && candidate.port.unwrap_or(1) == port.number)
                    || parent.as_ref() == name
                    || port.gids.iter().any(|gid| gid.interface.as_ref() == name)
            }
        };
        port.interfaces = candidates.iter().filter(carries).map(|found| found.interface.clone()).collect();
        Some(port)
    });
    Adapter {
        name,
        ports: ports.collect(),
        node_guid: hexadecimal(folder, "node_guid"),
        system_guid: hexadecimal(folder, "sys_image_guid"),
        description: attribute(folder, "node_desc").unwrap_or_default(),
        firmware: attribute(folder, "fw_ver"),
        board_id: attribute(folder, "board_id"),
        pci,
    }
}

fn port(number: u8, folder: &Path) -> Port {
    // Each is a number and its word, as in `4: ACTIVE`.
    let numbered = |name| {
        let text = attribute(folder, name)?;
        let (number, word) = text.split_once(':')?;
        Some((number.parse::<u8>().ok()?, word.trim().to_owned()))
    };
    let state = numbered("state").map_or(PortState::Down, |(code, _)| PortState::from_code(code));
    let layer = match attribute(folder, "link_layer").as_deref() {
        Some("Ethernet") => LinkLayer::Ethernet,
        _ => LinkLayer::Infiniband,
    };
    let is_infiniband = layer == LinkLayer::Infiniband;
    let rate = attribute(folder, "rate").filter(|_| state != PortState::Down).unwrap_or_default();
    let lid = |name| hexadecimal(folder, name).filter(|lid| is_infiniband && (1..0xc000).contains(lid));
    let gids = gids(folder, layer);
    let capabilities: u32 = hexadecimal(folder, "cap_mask").unwrap_or_default();
    Port {
        number,
        layer,
        state,
        physical_state: numbered("phys_state").map(|(_, word)| word).unwrap_or_default(),
        rate: lanes(&rate).filter(|_| is_infiniband),
        megabits: rate
            .split(' ')
            .next()
            .and_then(|number| number.parse().ok())
            .map(|gigabits: f64| (gigabits * 1e3) as u64),
        guid: gids.first().map(|gid| gid.address.to_bits() as u64),
        lid: lid("lid"),
        sm_lid: lid("sm_lid"),
        has_manager: capabilities & IS_MANAGER != 0,
        is_manager_disabled: capabilities & IS_MANAGER_DISABLED != 0,
        is_limited_member: hexadecimal(folder, "pkeys/0") == Some(LIMITED_DEFAULT_KEY),
        gids,
        interfaces: Vec::new(),
    }
}

/// From `200 Gb/sec (4X HDR)`. Older kernels leave out the word SDR.
fn lanes(rate: &str) -> Option<Rate> {
    let inside = rate.split_once('(')?.1.strip_suffix(')')?;
    if inside.ends_with('X') { format!("{inside} SDR").parse() } else { inside.parse() }.ok()
}

fn gids(port: &Path, layer: LinkLayer) -> Vec<Gid> {
    let (mut gids, mut next) = (Vec::new(), 0);
    for index in 0..=u8::MAX.into() {
        if index >= next + GID_GAP {
            break;
        }
        let read = |folder| attribute(port, &format!("{folder}/{index}"));
        let address = read("gids").and_then(|text| text.parse::<Ipv6Addr>().ok());
        let Some(address) = address.filter(|address| address.to_bits() as u64 != 0) else { continue };
        let (version, interface) = match layer {
            LinkLayer::Infiniband => (None, None),
            LinkLayer::Ethernet => {
                let is_v2 = read("gid_attrs/types").is_some_and(|kind| kind.ends_with("v2"));
                (Some(if is_v2 { RoceVersion::V2 } else { RoceVersion::V1 }), read("gid_attrs/ndevs"))
            }
        };
        gids.push(Gid { index, address, version, interface });
        next = index + 1;
    }
    gids
}

fn candidate(name: String, folder: &Path) -> Candidate {
    let is_ipoib = attribute(folder, "type").as_deref() == Some(INFINIBAND_TYPE);
    let address = attribute(folder, "address").filter(|_| is_ipoib).unwrap_or_default();
    let bytes: Vec<_> = address.split(':').filter_map(|byte| u8::from_str_radix(byte, 16).ok()).collect();
    // A kernel without connected mode has no such attribute.
    let mode = is_ipoib.then(|| match attribute(folder, "mode").as_deref() {
        Some("connected") => IpoibMode::Connected,
        _ => IpoibMode::Datagram,
    });
    let can_connect =
        bytes.first().is_some_and(|flags| flags & SUPPORTS_CONNECTED != 0) && folder.join("mode").exists();
    Candidate {
        interface: Interface {
            name,
            mtu: attribute(folder, "mtu").and_then(|mtu| mtu.parse().ok()),
            mode,
            can_connect,
        },
        pci: linked_name(folder.join("device")),
        port: attribute(folder, "dev_port").and_then(|port| port.parse::<u8>().ok()?.checked_add(1)),
        guid: bytes.last_chunk().map(|guid| u64::from_be_bytes(*guid)),
    }
}
