//! What keeps mstflint's programs from a card.

use serde::{Deserialize, Serialize};

pub const LOCKDOWN: &str =
    "the kernel is locked down, as under UEFI Secure Boot, and lets mstflint reach no card";
pub const LOCKDOWN_NEXT: &str =
    "turn Secure Boot off for this, or build, sign and load mstflint's module mstflint_access";

/// Why only a reboot can start a card's new firmware.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum NoReset {
    #[error("mstfwreset, lspci or setpci is missing; the packages mstflint and pciutils have them")]
    Tools,
    #[error("a kernel that is locked down, as under UEFI Secure Boot, allows no reset")]
    Lockdown,
    #[error("a reset would remove the card's virtual functions, and only a boot sets them up again")]
    VirtualFunctions,
    #[error("mstfwreset refuses while OpenSM runs, and no service of OpenSM's has started this one")]
    StrayManager,
}
