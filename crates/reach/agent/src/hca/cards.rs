//! The inventory's cards, with what only sysfs's other folders and mstflint tell.

use std::{fs, net::IpAddr, path::Path, thread};

use protocol::{
    hca::{Card, CardPort, Depth, Kind, ModeStore},
    rdma::PortMode,
};

use super::{
    burn, cable,
    flash::{self, Holder},
    hindrance, is_root, lifeline, modes,
};
use crate::{files::text, rdma};

const DEVICES: &str = "/sys/bus/pci/devices";
const NET: &str = "/sys/class/net";

pub fn gather(depth: Depth, ssh_addresses: &[IpAddr]) -> Vec<Card> {
    let mut cards = Card::all(&rdma::survey(Path::new("/")));
    cards.extend(
        names(DEVICES)
            .iter()
            .filter(|address| is_in_recovery(address))
            .map(|address| Card::in_recovery(address)),
    );
    let lifelines = if cards.is_empty() { Default::default() } else { lifeline::interfaces(ssh_addresses) };
    for card in cards.iter_mut().filter(|card| card.is_physical()) {
        card.is_locked_out = hindrance::is_locked_out(Path::new("/"));
        if card.kind == Kind::Mlx4 && card.ports.is_empty() {
            card.ports.extend((1..=2).filter_map(|number| port_without_device(&card.address, number)));
        }
        let is_mlx4 = card.kind == Kind::Mlx4;
        for port in &mut card.ports {
            let CardPort { address, number, .. } = port.clone();
            let is_on_it = |interface: &String| {
                place_of(interface).is_some_and(|(at, nth)| at == address && (nth == number || !is_mlx4))
            };
            if port.interfaces.is_empty() {
                port.interfaces =
                    names(format!("{DEVICES}/{address}/net")).into_iter().filter(is_on_it).collect();
            }
            port.carries_ssh =
                lifelines.iter().any(|interface| port.interfaces.contains(interface) || is_on_it(interface));
        }
    }
    if depth >= Depth::Settings {
        // Each call takes a second or two, and a GPU server has ten cards.
        thread::scope(|scope| {
            for card in cards.iter_mut().filter(|card| card.is_physical()) {
                scope.spawn(|| ask_tools(card, depth));
            }
        });
    }
    cards
}

pub fn names(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

fn is_in_recovery(address: &str) -> bool {
    let read = |name| text(format!("{DEVICES}/{address}/{name}"));
    read("vendor").trim() == "0x15b3" && read("class").starts_with("0x0580")
}

/// mlx4_core tells a port's mode, as `eth` or `auto (ib)`, while mlx4_ib is not loaded.
fn port_without_device(address: &str, number: u8) -> Option<CardPort> {
    let told = fs::read_to_string(format!("{DEVICES}/{address}/mlx4_port{number}")).ok()?;
    let mode = if told.contains("eth") { PortMode::Eth } else { PortMode::Ib };
    Some(CardPort { number, address: address.to_owned(), mode: Some(mode), ..CardPort::default() })
}

/// The physical function beneath an interface, and which of its ports.
fn place_of(interface: &str) -> Option<(String, u8)> {
    let folder = Path::new(NET).join(interface);
    let function =
        fs::read_link(folder.join("device/physfn")).or_else(|_| fs::read_link(folder.join("device"))).ok()?;
    let number = text(folder.join("dev_port")).trim().parse::<u8>().unwrap_or(0).checked_add(1)?;
    Some((function.file_name()?.to_str()?.to_owned(), number))
}

fn ask_tools(card: &mut Card, depth: Depth) {
    let obstacles = [(!is_root(), "only root may ask mstflint"), (burn::is_running(), "a burn is at work")];
    if let Some((_, why)) = obstacles.into_iter().find(|(holds, _)| *holds) {
        return card.unreadable.push(why.to_owned());
    }
    card.no_reset = hindrance::no_reset(Path::new("/"), &card.address);
    match flash::query(Holder::Card(&card.address)) {
        Ok(flash) => card.flash = Some(flash),
        Err(why) => card.unreadable.push(why.to_string()),
    }
    if card.mode_store != ModeStore::Fixed {
        modes::read(card);
    }
    card.unreadable.dedup();
    for port in card.ports.iter_mut().filter(|_| depth >= Depth::Cables) {
        let of_function = (card.kind == Kind::Mlx5).then(|| cable::of_function(&port.address)).flatten();
        let ethernet = port.interfaces.first().filter(|_| port.mode == Some(PortMode::Eth));
        port.cable = of_function.or_else(|| cable::of_interface(ethernet?));
    }
}
