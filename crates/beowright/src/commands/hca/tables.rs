//! Cards and their changes as people read them.

use connection::fold;
use firmware::{Listed, Listing, ModesSet, Status, Updates};
use text::{table, words::counted};

use crate::output::{PLAIN, paint};

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

fn card_row(card: &Listed) -> [String; 7] {
    let marked = |value: Option<String>, is_marked: bool, mark: &str| {
        or_dash(value.map(|value| if is_marked { format!("{value} ({mark})") } else { value }))
    };
    let is_behind = [card.behind_peers, card.behind_last_release].contains(&Some(true));
    let pcie = card.pcie.as_ref();
    let roce: Vec<_> = card.roce_versions.iter().map(|version| format!("v{version}")).collect();
    [
        card.node.to_string(),
        card.address.clone(),
        card.model.clone(),
        marked(card.psid.clone(), card.oem == Some(true), "OEM"),
        marked(card.firmware.clone(), is_behind, "behind"),
        marked(
            pcie.map(|pcie| format!("{}.0 x{}", pcie.generation, pcie.width)),
            pcie.is_some_and(|pcie| pcie.enough == Some(false)),
            "too slow",
        ),
        or_dash((!roce.is_empty()).then(|| roce.join(", "))),
    ]
}

fn port_rows(card: &Listed) -> impl Iterator<Item = [String; 9]> {
    card.ports.iter().map(|port| {
        let next =
            port.next_mode.filter(|&next| Some(next) != port.mode).map(|next| format!(" (set to {next})"));
        [
            card.node.to_string(),
            card.address.clone(),
            port.port.to_string(),
            or_dash(port.device.as_ref()),
            or_dash(port.interfaces.first()),
            or_dash(port.mode) + &next.unwrap_or_default(),
            or_dash(port.state),
            or_dash(port.rate.as_ref()),
            or_dash(port.cable.as_ref()),
        ]
    })
}

pub fn listing(listing: &Listing) -> String {
    let cards = &listing.adapters;
    let mut parts = Vec::new();
    if !cards.is_empty() {
        parts.push(table(
            ["NODE", "CARD", "MODEL", "PSID", "FIRMWARE", "PCIE", "ROCE"],
            cards.iter().map(card_row),
        ));
        let header = ["NODE", "CARD", "PORT", "DEVICE", "INTERFACE", "MODE", "STATE", "RATE", "CABLE"];
        parts.push(table(header, cards.iter().flat_map(port_rows)));
    }
    let notes =
        cards.iter().flat_map(|card| card.notes.iter().map(move |note| (&card.node, (&card.address, note))));
    let mut lines: String = fold(notes)
        .iter()
        .map(|group| format!("{} {}: {}\n", group.nodes, group.what.0, group.what.1))
        .collect();
    if !listing.without.is_empty() {
        lines +=
            &format!("There is no ConnectX card or RDMA device on {}.\n", nodeset::fold(&listing.without));
    }
    parts.extend((!lines.is_empty()).then(|| paint(PLAIN, &lines)));
    parts.join("\n")
}

pub fn modes(set: &ModesSet, is_local: bool) -> String {
    let mut text = match set.changes.len() {
        0 => crate::show::no_changes(set.failures.is_empty()).to_owned(),
        count => format!("Set the mode of {}.\n", counted(count, "port")),
    };
    let nodes = nodeset::fold(&set.restart);
    text += &match (set.restart.is_empty(), is_local) {
        (true, _) => String::new(),
        (false, true) => "It takes effect when this machine is rebooted.\n".to_owned(),
        (false, false) => format!("It takes effect after a reboot: `beowright node reboot {nodes}`.\n"),
    };
    paint(PLAIN, &text)
}

pub fn updates(updates: &Updates) -> String {
    let version = &updates.version;
    let mut text = String::new();
    for group in fold(updates.nodes.iter().map(|update| (&update.node, update.status))) {
        let what = match group.what {
            Status::Current => format!("has {version} already"),
            Status::Updated => format!("runs {version} now"),
            Status::NeedsReboot => {
                format!("has {version} on the flash. Reboot it, and run this again to finish")
            }
            Status::Failed => "failed".to_owned(),
            Status::NotStarted => "was not touched".to_owned(),
        };
        text += &format!("{}: {what}.\n", group.nodes);
    }
    for update in updates.nodes.iter().filter(|update| update.status != Status::Failed) {
        for backup in update.cards.iter().filter_map(|card| card.backup.as_ref()) {
            text += &format!("Backup on {}: {backup}\n", update.node);
        }
    }
    paint(PLAIN, &text)
}
