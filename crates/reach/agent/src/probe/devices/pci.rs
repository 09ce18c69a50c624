//! What only the configuration space of a PCI device tells.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::Read,
    path::PathBuf,
};

use protocol::{evidence::Bridge, rdma::Inventory};

use super::system::System;
use crate::rdma::pci_link;

const FIRST_EXTENDED: usize = 0x100;
const ACS: u32 = 0x000d;
/// In ACS's control word: requests, and completions.
const REDIRECTS: u32 = 1 << 2 | 1 << 3;

fn folder(system: &System, address: &str) -> PathBuf {
    system.path("sys/bus/pci/devices").join(address)
}

/// A read that nobody answers gives all ones. A virtual function's ids do too, so the whole head must.
pub fn has_fallen(system: &System, address: &str) -> bool {
    let mut head = [0; 12];
    let read =
        File::open(folder(system, address).join("config")).and_then(|mut file| file.read_exact(&mut head));
    read.is_ok() && head == [0xff; 12]
}

pub fn bridges(system: &System, inventory: &Inventory) -> BTreeMap<String, Bridge> {
    let addresses: BTreeSet<_> =
        inventory.devices.iter().flat_map(|device| device.upstream.iter().skip(1)).collect();
    let read = |address: &String| {
        let folder = folder(system, address);
        let redirects = fs::read(folder.join("config")).ok().and_then(|config| redirects(&config));
        (
            address.clone(),
            Bridge { link: pci_link(&folder, "current"), max_link: pci_link(&folder, "max"), redirects },
        )
    };
    addresses.into_iter().map(read).collect()
}

/// `None` where the kernel keeps the extended capabilities from us.
fn redirects(config: &[u8]) -> Option<bool> {
    let word = |at: usize| Some(u32::from_le_bytes(*config.get(at..)?.first_chunk()?));
    let mut at = FIRST_EXTENDED;
    // The list may be a loop.
    for _ in 0..=config.len() / 4 {
        let header = word(at)?;
        if header & 0xffff == ACS {
            return Some(word(at + 4)? >> 16 & REDIRECTS != 0);
        }
        at = (header >> 20 & 0xffc) as usize;
        if at < FIRST_EXTENDED {
            return Some(false);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_list_of_capabilities_ends(word: [u8; 4], length in 0..4096_usize) {
            let config: Vec<_> = word.into_iter().cycle().take(length).collect();
            let found = redirects(&config);
            prop_assert!(length >= FIRST_EXTENDED + 4 || found.is_none());
        }
    }
}
