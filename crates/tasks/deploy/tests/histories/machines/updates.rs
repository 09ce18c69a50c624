//! One package that gets newer versions, each of which needs a reboot.

use std::collections::BTreeSet;

use protocol::update::{Boot, Offer, PackageUpdate, Updates, Upgrade, Upgraded};

#[derive(Clone, Default)]
pub struct Package {
    pub offered: u32,
    pub installed: u32,
    pub running: u32,
    is_begun: bool,
}

impl Package {
    pub fn is_current(&self) -> bool {
        self.running == self.offered && !self.is_begun
    }

    pub fn boot(&self) -> Boot {
        Boot { due: (self.running != self.installed).then(|| "it is new".to_owned()), ..Boot::default() }
    }

    pub fn find(&self) -> Updates {
        let update = PackageUpdate {
            name: "kernel".into(),
            from: Some(self.installed.to_string()),
            to: self.offered.to_string(),
        };
        let packages = (self.installed != self.offered).then_some(update).into_iter().collect();
        Updates {
            offer: Offer { packages, ..Offer::default() },
            reboot: self.boot().due,
            is_half_installed: false,
            unfinished: self.is_begun.then(BTreeSet::new),
        }
    }

    pub fn upgrade(&mut self, call: &Upgrade) -> Upgraded {
        self.is_begun = true;
        self.installed = call.packages.first().map_or(self.installed, |update| update.to.parse().unwrap());
        Upgraded { installed: call.packages.clone(), ..Upgraded::default() }
    }

    pub fn end(&mut self) {
        self.is_begun = false;
    }
}
