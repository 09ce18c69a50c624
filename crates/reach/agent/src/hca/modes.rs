//! Reads and sets the modes that ports get at the next boot.

use std::{collections::BTreeMap, net::IpAddr, path::PathBuf};

use protocol::{
    Problem,
    hca::{Card, CardPort, Depth, Kind, ModeChange, ModeStore, PortSetting, SetModes},
    rdma::PortMode,
};

use super::{cards, tools::Tool};
use crate::{
    error::{Error, Result},
    files,
    files::text,
};

const SECONDS: u64 = 120;
/// Each with its number in mstconfig, and its word for the driver of ConnectX-3.
const MODES: [(PortMode, &str, &str); 3] =
    [(PortMode::Ib, "1", "ib"), (PortMode::Eth, "2", "eth"), (PortMode::Vpi, "3", "auto")];

/// Fills in the card's store and its ports' next modes.
pub fn read(card: &mut Card) {
    let rules = || {
        (1..=2).filter_map(|port| Some((port, ruled_mode(&card.address, port)?))).collect::<BTreeMap<_, _>>()
    };
    let arguments = ["-d", &card.address, "query"];
    let (store, modes) = match Tool::Config.run(&arguments, SECONDS) {
        // A rule has the last word over the card.
        _ if !rules().is_empty() => (ModeStore::Udev, rules()),
        Err(_) => (ModeStore::Unknown, BTreeMap::new()),
        Ok(output) => match parse_query(&output.stdout) {
            // It also fails over settings that are none of our business.
            modes if !modes.is_empty() => (ModeStore::Card, modes),
            modes if output.succeeded() => (ModeStore::Fixed, modes),
            modes
                if card.kind == Kind::Mlx4
                    && (card.is_locked_out
                        || (output.stdout.clone() + &output.stderr).contains("Unsupported device")) =>
            {
                (ModeStore::Udev, modes)
            }
            modes => {
                card.unreadable.push(Tool::Config.failure(&arguments, &output).to_string());
                (ModeStore::Unreadable, modes)
            }
        },
    };
    // Without its driver, nothing else tells how many ports a ConnectX-3 has.
    if card.ports.is_empty() {
        card.ports.extend(modes.keys().map(|&number| CardPort {
            number,
            address: card.address.clone(),
            ..CardPort::default()
        }));
    }
    card.ports.iter_mut().for_each(|port| port.next_mode = modes.get(&port.number).copied());
    card.mode_store = store;
}

/// From lines such as `LINK_TYPE_P1   ETH(2)`. The next boot's is the last column.
fn parse_query(text: &str) -> BTreeMap<u8, PortMode> {
    let setting = |line: &str| {
        let mut words = line.trim_start_matches(['*', ' ']).split_whitespace();
        let port = words.next()?.strip_prefix("LINK_TYPE_P")?.parse().ok()?;
        let value = words.last()?.trim_end_matches(')').rsplit('(').next()?;
        Some((port, MODES.iter().find(|(_, number, _)| *number == value)?.0))
    };
    text.lines().filter_map(setting).collect()
}

fn rule_path(address: &str, port: u8) -> PathBuf {
    format!("/etc/udev/rules.d/70-beowright-mlx4-{}-port{port}.rules", address.replace(':', "-")).into()
}

/// A driver that the initramfs loaded is bound before this rule is read. The driver wants a line break, which
/// udev's own `ATTR` would not write.
fn rule(address: &str, port: u8, word: &str) -> String {
    format!(
        "# Written by Beowright. `beowright hca set-mode` changes it.\n\
         ACTION==\"add|bind\", SUBSYSTEM==\"pci\", KERNEL==\"{address}\", DRIVER==\"mlx4_core\", \
         RUN+=\"/bin/sh -c 'echo {word} >/sys%p/mlx4_port{port}'\"\n"
    )
}

fn ruled_mode(address: &str, port: u8) -> Option<PortMode> {
    let found = text(rule_path(address, port));
    MODES.iter().find(|(.., word)| found.contains(&format!("'echo {word} >"))).map(|(mode, ..)| *mode)
}

/// `None` where the node has no such card.
fn find(address: &str, ssh_addresses: &[IpAddr]) -> Option<Card> {
    let cards = cards::gather(Depth::Sysfs, ssh_addresses);
    let mut card = cards.into_iter().find(|card| card.address == address && card.is_physical())?;
    if card.mode_store != ModeStore::Fixed {
        read(&mut card);
    }
    Some(card)
}

pub fn change_to(wanted: &PortSetting) -> Result<Option<ModeChange>> {
    let missing =
        || Error::refused(format!("there is no card at {}", wanted.address), "see `beowright hca list`");
    let card = find(&wanted.address, &wanted.ssh_addresses).ok_or_else(missing)?;
    let port = card.ports.iter().find(|port| port.number == wanted.port);
    let Some(port) = port.filter(|_| !wanted.only_if_it_can || card.mode_store != ModeStore::Fixed) else {
        return Ok(None);
    };
    card.mode_change(port, Some(wanted.mode), &wanted.ssh_addresses).map_err(Error::Refused)
}

/// What cannot go back stays, and the undo goes on.
pub fn change_back(made: &ModeChange) -> Result<Option<ModeChange>> {
    let stays = |why: &str| Error::InUse(format!("the {} stays: {why}", made.id()));
    let card = find(&made.address, &made.ssh_addresses).ok_or_else(|| stays("the card is gone"))?;
    let port =
        card.ports.iter().find(|port| port.number == made.port).ok_or_else(|| stays("the port is gone"))?;
    card.mode_change(port, made.before, &made.ssh_addresses).map_err(|refusal| stays(&refusal.cause))
}

pub fn make(change: &ModeChange) -> Result<()> {
    let ModeChange { address, port, .. } = change;
    let path = rule_path(address, *port);
    let Some((_, number, word)) = MODES.iter().find(|(mode, ..)| Some(*mode) == change.after) else {
        return files::remove(&path);
    };
    if change.is_udev_rule {
        files::make_parents(&path, 0o755)?;
        let access = files::Access { uid: 0, gid: 0, mode: 0o644 };
        return files::replace(&path, rule(address, *port, word).as_bytes(), Some(access));
    }
    Tool::Config.ask(&["-d", address, "--yes", "set", &format!("LINK_TYPE_P{port}={number}")], SECONDS)?;
    let query = ["-d", address, "query"];
    if parse_query(&Tool::Config.run(&query, SECONDS)?.stdout).get(port) == change.after.as_ref() {
        return Ok(());
    }
    Err(Error::Command {
        command: format!("mstconfig {}", query.join(" ")),
        complaint: "the card has not kept the mode".into(),
    })
}

/// The reply is what was changed, and the failure that ended it.
pub fn set_modes(SetModes(settings): &SetModes) -> Result<(Vec<ModeChange>, Option<Problem>)> {
    super::burn::refuse_while_running()?;
    let mut made = Vec::new();
    let outcome: Result<()> = settings.iter().try_for_each(|setting| {
        if let Some(change) = change_to(setting)? {
            make(&change)?;
            made.push(change);
        }
        Ok(())
    });
    Ok((made, outcome.err().map(Problem::from)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_last_column_is_the_next_boots(first in 0..3_usize, last in 0..3_usize, columns in 0..3_usize, star in "[* ] {0,9}") {
            let cell = |place: usize| format!("{}({})   ", ["IB", "ETH", "VPI"][place], place + 1);
            let text = format!(
                "Configurations:     Next Boot\n   NUM_OF_VFS   2\n   KEEP_IB_LINK_UP_P1   True(1)\n{star}LINK_TYPE_P2   {}{}\n",
                cell(first).repeat(columns),
                cell(last)
            );
            prop_assert_eq!(Vec::from_iter(parse_query(&text)), [(2, MODES[last].0)]);
        }
    }
}
