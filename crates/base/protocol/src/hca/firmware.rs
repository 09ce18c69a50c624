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

    /// What mstflint needs to write an image for `psid` over this flash.
    pub fn burn_options(&self, psid: &str) -> &'static [&'static str] {
        match (self.psid != psid, self.is_controlled) {
            // Firmware that updates itself refuses another PSID, and a second image before the first has run.
            (true, true) => &["--allow_psid_change", "--no_fw_ctrl"],
            (true, false) => &["--allow_psid_change"],
            (false, true) if self.running.is_some() => &["--ir"],
            (false, _) => &[],
        }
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
    /// The backup may be an earlier run's, and so of another PSID than `before`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backup_psid: Option<String>,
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
    /// The command that burns the backup over `image`. `now` is the card's flash, if it can still be asked.
    pub fn way_back(&self, image: &Image, now: Option<&Image>) -> Option<String> {
        let backup = self.backup.as_ref().filter(|_| self.phase >= Phase::Burning)?;
        // Firmware that updates itself answers with the PSID that runs, and not with the one that was written.
        let flash = Image { psid: image.psid.clone(), ..now.unwrap_or(&self.before).clone() };
        let options = flash.burn_options(self.backup_psid.as_ref().unwrap_or(&self.before.psid));
        Some([&["mstflint", "-d", &self.address, "-i", backup], options, &["burn"]].concat().join(" "))
    }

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

#[cfg(test)]
mod tests {
    use super::*;

    fn image(psid: &str, running: Option<&str>) -> Image {
        Image {
            format: "FS4".into(),
            version: "20.40.1000".into(),
            running: running.map(str::to_owned),
            psid: psid.into(),
            device_id: None,
            is_secure: false,
            is_controlled: true,
        }
    }

    #[test]
    fn the_way_back_has_the_options_that_the_flash_now_needs() {
        let (old, pending) = (image("A", None), image("A", Some("20.31.1014")));
        let mut card = CardBurn {
            address: "13:00.0".into(),
            before: old.clone(),
            active_ports: Vec::new(),
            phase: Phase::Verifying,
            backup: Some("old.bin".into()),
            backup_psid: None,
            why_reboot: None,
        };
        let with = |options| Some(format!("mstflint -d 13:00.0 -i old.bin {options}burn"));
        assert_eq!(card.way_back(&old, Some(&old)), with(""));
        assert_eq!(card.way_back(&old, Some(&pending)), with("--ir "));
        let new = image("B", None);
        assert_eq!(card.way_back(&new, Some(&pending)), with("--allow_psid_change --no_fw_ctrl "));
        // A second run finds the new PSID on the card, and keeps the first one's backup.
        (card.before, card.backup_psid) = (Image { is_controlled: false, ..new.clone() }, Some("A".into()));
        assert_eq!(card.way_back(&new, None), with("--allow_psid_change "));
        card.phase = Phase::BackingUp;
        assert_eq!(card.way_back(&new, None), None);
    }
}
