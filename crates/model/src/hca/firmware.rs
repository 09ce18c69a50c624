//! Images, and the record of a burn. The record is a stored format.

use serde::{Deserialize, Serialize};

use crate::{Bytes, rdma::version_numbers};

/// Firmware in a file, or on a card's flash.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// `FS2` for ConnectX-3, and `FS3` or later for the others.
    pub format: String,
    pub version: String,
    /// On a card that still runs another version.
    pub running: Option<String>,
    pub psid: String,
    /// Only FS2 tells.
    pub device_id: Option<u16>,
    /// The card takes only signed images of its own PSID, and its flash cannot be read.
    pub is_secure: bool,
    /// The firmware writes the flash itself.
    pub is_controlled: bool,
}

impl Image {
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.psid == other.psid && version_numbers(&self.version) == version_numbers(&other.version)
    }
}

/// Has mstflint verify an image, and say what it is for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct InspectImage(pub Bytes);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StartBurn {
    pub burn: Burn,
    pub content: Bytes,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WatchBurn;

/// Removes the record of a burn that has been seen through. The backups stay.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ForgetBurn;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Burn {
    pub by: String,
    /// Seconds since 1970.
    pub started: i64,
    pub image: Image,
    pub cards: Vec<CardBurn>,
    pub has_begun: bool,
    pub failure: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CardBurn {
    pub address: String,
    pub before: Image,
    /// These must come back.
    pub active_ports: Vec<u8>,
    pub phase: Phase,
    /// Its path on the node.
    pub backup: Option<String>,
    /// Why a reset does not start the new firmware.
    pub why_reboot: Option<String>,
}

/// In their order. Each is on the disk before its work begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Waiting,
    BackingUp,
    Burning,
    Verifying,
    Burnt,
    Resetting,
    Reset,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BurnState {
    #[serde(flatten)]
    pub burn: Burn,
    pub is_running: bool,
}

impl BurnState {
    /// Why it ended before its work was done.
    pub fn failure(&self) -> Option<String> {
        let is_done = |card: &CardBurn| {
            card.phase == Phase::Reset || card.phase == Phase::Burnt && card.why_reboot.is_some()
        };
        let was_killed = !self.is_running && !self.burn.cards.iter().all(is_done);
        self.burn
            .failure
            .clone()
            .or(was_killed.then(|| "the burn was killed, or the node went down".to_owned()))
    }
}

impl CardBurn {
    /// What is on the card, and where its backup is.
    pub fn in_words(&self, new: &str, is_running: bool) -> String {
        let old = &self.before.version;
        let state = match (self.phase, is_running) {
            (Phase::Waiting, true) => "waiting for its turn".to_owned(),
            (Phase::BackingUp, true) => format!("backing up {old}"),
            (Phase::Waiting | Phase::BackingUp, false) => format!("unchanged, with {old}"),
            (Phase::Burning, true) => format!("burning {new}"),
            (Phase::Burning, false) => {
                format!("{new} was not written to the end; a failsafe burn leaves {old} to boot from")
            }
            (Phase::Verifying, true) => format!("verifying {new} on the flash"),
            (Phase::Verifying, false) => {
                format!("{new} was written but is not verified, so do not reboot yet")
            }
            (Phase::Burnt, _) => format!("{new} is on the flash, and runs after a reboot"),
            (Phase::Resetting, true) => "resetting".to_owned(),
            (Phase::Resetting, false) => format!("{new} is on the flash, and the reset did not finish"),
            (Phase::Reset, _) => format!("{new} is on the flash, and the card was reset"),
        };
        let backup = self.backup.as_ref().map(|path| format!("; the backup is {path}"));
        format!("{}: {state}{}", self.address, backup.unwrap_or_default())
    }
}
