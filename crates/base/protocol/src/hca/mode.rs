//! A port's mode from the next boot on, and when it must not be changed.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{Card, CardPort, Kind, LOCKDOWN, LOCKDOWN_NEXT};
use crate::{Action, Change, Problem, ResourceId, rdma::PortMode};

/// Where a card's modes for the next boot are kept.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ModeStore {
    /// mstconfig is not installed, or was not asked.
    #[default]
    Unknown,
    Card,
    /// A rule that tells the driver. mstconfig cannot set a ConnectX-3 from release 4.26 on, or under lockdown.
    Udev,
    /// It was built for one mode.
    Fixed,
    /// mstconfig fails.
    Unreadable,
}

/// What a port should be.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortSetting {
    /// The card's. A device's name may change with its mode.
    pub address: String,
    pub port: u8,
    pub mode: PortMode,
    /// A card that was built for one mode is passed over.
    pub only_if_it_can: bool,
    /// A port that holds one of these keeps its mode, as does the one that the connection came in on.
    pub ssh_addresses: Vec<IpAddr>,
}

impl PortSetting {
    pub fn port_name(address: &str, port: u8) -> String {
        format!("port {port} of {address}")
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SetModes(pub Vec<PortSetting>);

/// Part of the journal's format. `None` is a mode that nothing of ours has set, or that cannot be read yet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModeChange {
    pub address: String,
    pub port: u8,
    pub before: Option<PortMode>,
    pub after: Option<PortMode>,
    pub is_udev_rule: bool,
    /// What it takes for the port to run so. `None` where it does already.
    pub restart: Option<String>,
    pub ssh_addresses: Vec<IpAddr>,
}

impl ModeChange {
    pub fn id(&self) -> ResourceId {
        ResourceId::PortMode(self.port, self.address.clone())
    }

    pub fn describe(&self) -> Change {
        let unset =
            if self.is_udev_rule { "the card's own setting" } else { "unknown until mstflint is installed" };
        let [before, after] =
            [self.before, self.after].map(|mode| mode.map_or(unset.to_owned(), |mode| mode.to_string()));
        let rule = if self.is_udev_rule {
            "in a udev rule, since mstconfig cannot set a ConnectX-3 here\n"
        } else {
            ""
        };
        let restart = self
            .restart
            .as_ref()
            .map_or("it runs so already".to_owned(), |how| format!("it takes effect after {how}"));
        let diff = format!("-{before}\n+{after}\n{rule}{restart}\n");
        Change::new(self.id(), Action::Update, diff)
    }
}

impl Card {
    /// `None` where the next boot has that mode already.
    pub fn mode_change(
        &self,
        port: &CardPort,
        after: Option<PortMode>,
        ssh_addresses: &[IpAddr],
    ) -> Result<Option<ModeChange>, Problem> {
        let name = self.name();
        let refuse = |cause: String, next: &str| Err(Problem::new(cause, next));
        let stays = after.is_some() && after == port.mode;
        match self.mode_store {
            // No mode can have been set since this boot.
            ModeStore::Unreadable if self.is_locked_out && stays => return Ok(None),
            ModeStore::Unreadable if self.is_locked_out => {
                return refuse(format!("the mode of {name} cannot be set: {LOCKDOWN}"), LOCKDOWN_NEXT);
            }
            ModeStore::Unreadable if port.next_mode.is_none() => {
                let why = self.unreadable.last().map_or("", |why| why);
                return refuse(
                    format!("the settings of {name} cannot be read: {why}"),
                    "try `mstconfig query` there",
                );
            }
            ModeStore::Fixed if stays => return Ok(None),
            ModeStore::Fixed => {
                return refuse(format!("{name} was built for one mode"), "leave this card out");
            }
            _ if after == port.next_mode || after.is_none() && self.mode_store != ModeStore::Udev => {
                return Ok(None);
            }
            _ => {}
        }
        if after == Some(PortMode::Vpi) && self.kind != Kind::Mlx4 {
            return refuse(
                format!("{name} has no mode vpi: only ConnectX-3 senses its link"),
                "choose ib or eth",
            );
        }
        if port.carries_ssh && !stays && !(after.is_none() && port.pending_mode().is_some()) {
            return refuse(
                format!(
                    "port {} of {name} ({}) carries SSH to this node, and another mode would cut that link",
                    port.number,
                    port.interfaces.join(", ")
                ),
                "leave this port out, or reach the node over another network, or run `beowright hca set-mode` at its console",
            );
        }
        let restart = match self.kind {
            Kind::Mlx5 => format!("a reboot, or `mstfwreset -d {} reset`", self.address),
            _ => "a reboot".to_owned(),
        };
        Ok(Some(ModeChange {
            address: self.address.clone(),
            port: port.number,
            before: port.next_mode,
            after,
            is_udev_rule: self.mode_store == ModeStore::Udev,
            restart: (!stays).then_some(restart),
            ssh_addresses: ssh_addresses.to_vec(),
        }))
    }
}

#[cfg(test)]
mod tests {
    use PortMode::{Eth, Ib, Vpi};

    use super::*;

    fn change(
        kind: Kind,
        mode_store: ModeStore,
        port: &CardPort,
        to: PortMode,
    ) -> Result<Option<ModeChange>, String> {
        let card = Card { kind, mode_store, ..Card::default() };
        card.mode_change(port, Some(to), &[]).map_err(|refusal| refusal.cause)
    }

    #[test]
    fn the_port_that_carries_ssh_may_only_be_set_to_how_it_runs() {
        let port = |next| CardPort {
            mode: Some(Ib),
            next_mode: Some(next),
            carries_ssh: true,
            ..CardPort::default()
        };
        for to in [Eth, Vpi] {
            assert!(change(Kind::Mlx4, ModeStore::Card, &port(Ib), to).unwrap_err().contains("carries SSH"));
        }
        assert!(change(Kind::Mlx4, ModeStore::Card, &port(Vpi), Eth).is_err());
        assert_eq!(change(Kind::Mlx4, ModeStore::Card, &port(Eth), Ib).unwrap().unwrap().restart, None);
        assert_eq!(change(Kind::Mlx4, ModeStore::Card, &port(Vpi), Vpi), Ok(None));
    }

    #[test]
    fn under_lockdown_a_port_keeps_its_mode_and_a_change_names_the_cause() {
        let card = Card { mode_store: ModeStore::Unreadable, is_locked_out: true, ..Card::default() };
        let port = CardPort { mode: Some(Ib), ..CardPort::default() };
        assert_eq!(card.mode_change(&port, Some(Ib), &[]), Ok(None));
        let refusal = card.mode_change(&port, Some(Eth), &[]).unwrap_err();
        assert!(refusal.cause.contains("Secure Boot") && refusal.next.unwrap().contains("mstflint_access"));
    }

    #[test]
    fn a_card_gets_only_the_modes_that_it_has() {
        let port = CardPort { mode: Some(Eth), ..CardPort::default() };
        assert!(change(Kind::Mlx5, ModeStore::Card, &port, Vpi).unwrap_err().contains("no mode vpi"));
        assert!(change(Kind::Mlx5, ModeStore::Fixed, &port, Ib).unwrap_err().contains("built for one mode"));
        assert_eq!(change(Kind::Mlx5, ModeStore::Fixed, &port, Eth), Ok(None));
    }
}
