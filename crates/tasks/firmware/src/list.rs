//! `hca list`. The field names are those of `--json`.

use connection::{Access, Error, NodeFailure};
use nodeset::NodeName;
use protocol::{
    hca::{BurnState, Cable, Card, CardPort, Depth, Kind},
    rdma::{PciLink, PortMode, PortState, version_numbers},
};
use serde::Serialize;

use super::{Scope, hosts::Hosts};

#[derive(Debug, Serialize)]
pub struct Listing {
    pub adapters: Vec<Listed>,
    /// Nodes that have none.
    pub without: Vec<NodeName>,
    pub failures: Vec<NodeFailure>,
}

#[derive(Debug, Serialize)]
pub struct Listed {
    pub node: NodeName,
    pub address: String,
    pub model: String,
    pub driver: Option<String>,
    pub guid: Option<String>,
    pub psid: Option<String>,
    pub oem: Option<bool>,
    pub oem_name: Option<&'static str>,
    /// The one that runs.
    pub firmware: Option<String>,
    /// On the flash, until the next reset.
    pub pending_firmware: Option<String>,
    pub secure_firmware: Option<bool>,
    /// The newest on a listed card of this model.
    pub peer_firmware: Option<String>,
    pub behind_peers: Option<bool>,
    pub last_release: Option<String>,
    pub behind_last_release: Option<bool>,
    pub pcie: Option<Pcie>,
    pub roce_versions: Vec<u8>,
    pub ports: Vec<ListedPort>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Pcie {
    #[serde(skip)]
    pub link: PciLink,
    pub generation: u32,
    pub width: u32,
    pub max_generation: Option<u32>,
    pub max_width: Option<u32>,
    pub speed: u64,
    /// The data rate of the card's fastest link.
    pub needed_speed: Option<u64>,
    pub enough: Option<bool>,
}

#[derive(Debug, Serialize)]
pub struct ListedPort {
    pub port: u8,
    pub device: Option<String>,
    pub interfaces: Vec<String>,
    pub mode: Option<PortMode>,
    pub next_mode: Option<PortMode>,
    #[serde(serialize_with = "PortState::as_displayed")]
    pub state: Option<PortState>,
    pub rate: Option<String>,
    pub speed: Option<u64>,
    pub cable: Option<Cable>,
    pub carries_ssh: bool,
}

pub fn list(scope: Scope, access: &Access) -> Result<Listing, Error> {
    let (found, failures) = Hosts::open(scope, access, false)?.cards(Depth::Cables);
    let mut newest = std::collections::HashMap::<&str, &String>::new();
    for card in found.iter().flat_map(|(_, cards)| cards.physical()) {
        let Some(version) = card.running_version() else { continue };
        let best = newest.entry(&card.model).or_insert(version);
        *best = std::cmp::max_by_key(*best, version, |version| version_numbers(version));
    }
    let mut listing = Listing { adapters: Vec::new(), without: Vec::new(), failures };
    for (node, cards) in &found {
        listing.without.extend(cards.cards.is_empty().then(|| node.clone()));
        for card in &cards.cards {
            let mut listed = listed(node, card, newest.get(card.model.as_str()).copied());
            listed.notes = notes(&listed, card, cards.burn.as_ref());
            listing.adapters.push(listed);
        }
    }
    Ok(listing)
}

fn listed(node: &NodeName, card: &Card, newest: Option<&String>) -> Listed {
    let is_behind =
        |other: Option<&String>| Some(version_numbers(card.running_version()?) < version_numbers(other?));
    let needed_speed = card.ports.iter().filter_map(|port| port.speed).max();
    let pcie = |link: PciLink| Pcie {
        link,
        generation: link.generation(),
        width: link.width,
        max_generation: card.pcie_most.map(PciLink::generation),
        max_width: card.pcie_most.map(|most| most.width),
        speed: link.bytes_per_second(),
        needed_speed,
        enough: needed_speed.map(|needed| link.bytes_per_second() >= needed),
    };
    let port = |CardPort {
                    number,
                    device,
                    interfaces,
                    mode,
                    next_mode,
                    state,
                    rate,
                    speed,
                    cable,
                    carries_ssh,
                    ..
                }| {
        ListedPort {
            port: number,
            device,
            interfaces,
            mode,
            next_mode,
            state,
            rate,
            speed,
            cable,
            carries_ssh,
        }
    };
    Listed {
        node: node.clone(),
        address: card.address.clone(),
        model: card.model.clone(),
        driver: card.driver.clone(),
        guid: card.guid.map(|guid| format!("{guid:#018x}")),
        psid: card.flash_psid().cloned(),
        oem: card.is_oem(),
        oem_name: card.oem_name(),
        firmware: card.running_version().cloned(),
        pending_firmware: card.pending_version().cloned(),
        secure_firmware: card.flash.as_ref().map(|flash| flash.is_secure),
        peer_firmware: newest.cloned(),
        behind_peers: is_behind(newest),
        last_release: card.last_release.clone(),
        behind_last_release: is_behind(card.last_release.as_ref()),
        pcie: card.pcie.map(pcie),
        roce_versions: card.roce_versions.clone(),
        ports: card.ports.iter().cloned().map(port).collect(),
        notes: Vec::new(),
    }
}

fn notes(listed: &Listed, card: &Card, burn: Option<&BurnState>) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some((state, its)) =
        burn.and_then(|state| Some((state, state.burn.cards.iter().find(|its| its.address == card.address)?)))
    {
        let how = match state.failure() {
            _ if state.is_running => "is at work".to_owned(),
            Some(why) => format!("has failed ({why})"),
            None => "is unfinished, until `beowright hca firmware` is run again".to_owned(),
        };
        notes.push(format!(
            "a burn by {} {how}. {}",
            state.burn.by,
            its.in_words(&state.burn.image.version, state.is_running)
        ));
    }
    if card.kind == Kind::Recovery {
        notes.push("it found no firmware to boot from, and must be burnt by hand".to_owned());
    } else if card.is_physical() && card.ports.iter().all(|port| port.device.is_none()) {
        let module = if card.kind == Kind::Mlx4 { "mlx4_ib" } else { "mlx5_ib" };
        notes.push(match card.driver.as_deref() {
            Some(other) if !other.starts_with("mlx") => {
                format!("it is bound to {other}, so it has no RDMA device here")
            }
            _ => format!("its RDMA driver is not loaded: try `modprobe {module}`, and read `dmesg`"),
        });
    }
    notes.extend(
        listed
            .pending_firmware
            .as_ref()
            .map(|version| format!("{version} is on the flash, and runs after a reboot")),
    );
    for port in &card.ports {
        notes.extend(
            port.pending_mode().map(|mode| format!("port {} becomes {mode} after a reboot", port.number)),
        );
    }
    if let Some(newest) = listed.peer_firmware.as_ref().filter(|_| listed.behind_peers == Some(true)) {
        notes.push(format!("its firmware is behind the {newest} of its peers"));
    }
    if let Some(last) = listed.last_release.as_ref().filter(|_| listed.behind_last_release == Some(true)) {
        notes.push(format!("its firmware is behind {last}, the last release that we know"));
    }
    if listed.oem == Some(true) && card.is_physical() {
        notes.push(format!(
            "its PSID is {}'s, so its firmware comes from there",
            listed.oem_name.unwrap_or("an OEM")
        ));
    }
    notes.extend(listed.pcie.as_ref().and_then(|pcie| pcie_note(pcie, card.pcie_most)));
    let first_lines = card.unreadable.iter().filter_map(|why| why.lines().next());
    notes.extend(first_lines.map(|why| format!("not all could be read: {why}")));
    notes
}

fn pcie_note(pcie: &Pcie, most: Option<PciLink>) -> Option<String> {
    let rate = |bytes: u64| checks::bench::Unit::BytesPerSecond.show(bytes as f64);
    let better = most.filter(|most| most.bytes_per_second() > pcie.speed);
    let better = better.map(|most| format!("; the card can do {most}, so reseat it or try another slot"));
    match pcie.needed_speed.filter(|&needed| needed > pcie.speed) {
        Some(needed) => Some(format!(
            "{} carries {}, and its link needs {}{}",
            pcie.link,
            rate(pcie.speed),
            rate(needed),
            better.unwrap_or_default()
        )),
        None if pcie.enough.is_some() => None,
        None => better.map(|better| format!("it runs at {}{better}", pcie.link)),
    }
}
