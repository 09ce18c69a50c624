//! Firmware on a card's flash or in a file: what it is, whether it is sound, and how it gets there.

use protocol::hca::Image;

use super::tools::{Tool, field};
use crate::error::{Error, Result};

const QUERY_SECONDS: u64 = 60;
/// Reading a large flash word by word takes minutes, and a burn is better left to hang than killed.
const FLASH_SECONDS: u64 = 2 * 60 * 60;
const RESET_SECONDS: u64 = 10 * 60;
/// In the words of the releases 4.21 and 4.31.
const NOT_READ_BACK: [&str; 2] = ["Failed to read boot image", "Failed to get boot image size"];

#[derive(Debug, Clone, Copy)]
pub enum Holder<'a> {
    /// By its PCI address.
    Card(&'a str),
    /// A card's flash itself. Firmware that updates itself answers with the PSID that runs.
    Flash(&'a str),
    File(&'a str),
}

impl<'a> Holder<'a> {
    fn command(self, words: &[&'a str]) -> Vec<&'a str> {
        match self {
            Self::Card(address) => [&["-d", address], words].concat(),
            Self::Flash(address) => [&["-d", address, "--no_fw_ctrl"], words].concat(),
            Self::File(path) => [&["-i", path], words].concat(),
        }
    }

    /// Where a burn of `image` shows before the card restarts.
    pub fn written(address: &'a str, flash: &Image, image: &Image) -> Self {
        if flash.burn_options(&image.psid).contains(&"--no_fw_ctrl") {
            Self::Flash(address)
        } else {
            Self::Card(address)
        }
    }
}

pub fn query(holder: Holder) -> Result<Image> {
    let arguments = holder.command(&["query", "full"]);
    parse_query(&Tool::Flint.ask(&arguments, QUERY_SECONDS)?).ok_or_else(|| Error::Command {
        command: format!("mstflint {}", arguments.join(" ")),
        complaint: "it shows no image type, firmware version and PSID".to_owned(),
    })
}

fn parse_query(text: &str) -> Option<Image> {
    let version = field(text, "FW Version")?;
    Some(Image {
        format: field(text, "Image type")?.to_owned(),
        version: version.to_owned(),
        running: field(text, "FW Version(Running)").map(str::to_owned),
        psid: field(text, "PSID")?.to_owned(),
        device_id: field(text, "Device ID").and_then(|id| id.parse().ok()),
        is_secure: field(text, "Security Attributes").is_some_and(|list| list.starts_with("secure-fw")),
        is_controlled: field(text, "Default Update Method") == Some("fw_ctrl"),
    })
}

pub fn verify(holder: Holder) -> Result<()> {
    verify_excusing(holder, &[])
}

/// Secure firmware may refuse to give its image back. It has checked the signature before it took one.
pub fn verify_card(holder: Holder, flash: &Image) -> Result<()> {
    verify_excusing(holder, if flash.is_secure { &NOT_READ_BACK } else { &[] })
}

fn verify_excusing(holder: Holder, excuses: &[&str]) -> Result<()> {
    let arguments = holder.command(&["verify"]);
    let output = Tool::Flint.run(&arguments, FLASH_SECONDS)?;
    // Only a card can open encrypted firmware, and it checks the signature. A burn keeps the card's own GUIDs.
    let is_excused = output.stdout.contains("Cannot verify an encrypted")
        || excuses.iter().any(|words| output.stdout.contains(words))
        || matches!(holder, Holder::File(_)) && output.stdout.contains("BLANK GUIDS");
    if output.succeeded() || is_excused { Ok(()) } else { Err(Tool::Flint.failure(&arguments, &output)) }
}

pub fn read_into(address: &str, path: &str) -> Result<()> {
    Tool::Flint.ask(&["-d", address, "ri", path], FLASH_SECONDS).map(drop)
}

/// mstflint writes beside the old image, and switches over last.
pub fn burn(address: &str, flash: &Image, path: &str, image: &Image) -> Result<()> {
    let options = flash.burn_options(&image.psid);
    let arguments = [&["-d", address, "-i", path, "--yes"], options, &["burn"]].concat();
    Tool::Flint.ask(&arguments, FLASH_SECONDS).map(drop)
}

/// Left to choose the level, mstfwreset may reboot the machine.
pub fn reset(address: &str) -> Result<()> {
    let levels = Tool::Reset.ask(&["-d", address, "query"], QUERY_SECONDS)?;
    let level = mildest_level(&levels).ok_or_else(|| Error::Command {
        command: format!("mstfwreset -d {address} query"),
        complaint: "it offers no level short of a reboot".to_owned(),
    })?;
    Tool::Reset.ask(&["-d", address, "--level", level, "--yes", "reset"], RESET_SECONDS).map(drop)
}

/// 0 patches the running firmware, and 3 restarts driver and card.
fn mildest_level(text: &str) -> Option<&'static str> {
    let levels = text.split_once("Reset-levels:")?.1.split("Reset-types").next()?;
    ["0", "3"].into_iter().find(|level| field(levels, level).is_some_and(|line| line.contains("-Supported")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const CONNECTX_3: &str = "Image type:            FS2\nFW Version:            2.40.5030\n\
        FW Release Date:       4.1.2017\nRom Info:              type=PXE version=3.4.746\n\
        Device ID:             4099\nVSD:                   \nPSID:                  ISL1090110018\n";
    const PENDING: &str = "Image type:            FS4\nFW Version:            20.31.1014\n\
        FW Version(Running):   20.28.1002\nImage VSD:             N/A\nPSID:                  MT_0000000223\n\
        Orig PSID:             N/A\nSecurity Attributes:   secure-fw, dev\nDefault Update Method: fw_ctrl\n";

    #[test]
    fn both_generations_are_read() {
        let old = parse_query(CONNECTX_3).unwrap();
        assert_eq!((old.psid.as_str(), old.device_id, old.is_secure), ("ISL1090110018", Some(4099), false));
        let new = parse_query(PENDING).unwrap();
        assert_eq!((new.version.as_str(), new.running.as_deref()), ("20.31.1014", Some("20.28.1002")));
        assert!(new.is_secure && new.is_controlled && new.psid == "MT_0000000223");
    }

    #[test]
    fn the_psid_may_change_only_when_it_differs() {
        let (old, new) = (parse_query(CONNECTX_3).unwrap(), parse_query(PENDING).unwrap());
        assert_eq!(old.burn_options(&old.psid), [""; 0]);
        assert_eq!(new.burn_options(&new.psid), ["--ir"]);
        assert_eq!(old.burn_options(&new.psid), ["--allow_psid_change"]);
        assert_eq!(new.burn_options(&old.psid), ["--allow_psid_change", "--no_fw_ctrl"]);
    }

    #[test]
    fn a_burn_past_the_firmware_is_checked_past_it_too() {
        let (old, new) = (parse_query(CONNECTX_3).unwrap(), parse_query(PENDING).unwrap());
        let query = |flash, image| Holder::written("a", flash, image).command(&["query"]).join(" ");
        assert_eq!(query(&new, &old), "-d a --no_fw_ctrl query");
        assert_eq!([query(&new, &new), query(&old, &new)], ["-d a query"; 2]);
    }

    #[test]
    fn a_reset_type_is_no_level_and_a_reboot_is_never_chosen() {
        let query = |third: &str| {
            format!(
                "\nReset-levels:\n0: Driver, PCI link, network link will remain up (\"live-Patch\")  -Not Supported \n\
                 3: Driver restart and PCI reset    -{third}\n4: Warm Reboot    -Supported     \n\n\
                 Reset-types (relevant only for reset-levels 3,4):\n0: Full chip reset    -Supported     (default)\n"
            )
        };
        assert_eq!(mildest_level(&query("Supported     (default)")), Some("3"));
        assert_eq!(mildest_level(&query("Not Supported ")), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_cut_off_answer_never_yields_another_version(end in 0..PENDING.len()) {
            prop_assert!(parse_query(&PENDING[..end]).is_none_or(|image| image.version == "20.31.1014"));
        }
    }
}
