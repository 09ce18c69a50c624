//! The primary and the standby that a `slurm.conf` names.

use std::net::Ipv4Addr;

use slurm::{Conf, Setting};

use super::{globals, ledger::Ledger};
use crate::probe;

pub const KEYS: [&str; 5] =
    ["SlurmctldHost", "ControlMachine", "ControlAddr", "BackupController", "BackupAddr"];

pub struct Controller<'a> {
    pub name: &'a str,
    /// An address or a second name.
    pub address: Option<&'a str>,
    named_by: &'a Setting,
    addressed_by: Option<&'a Setting>,
}

/// The primary first.
pub fn written(conf: &Conf) -> Vec<Controller<'_>> {
    let lines = conf.globals().filter(|setting| setting.is("SlurmctldHost"));
    let hosts = lines.flat_map(|setting| setting.value.split(',').map(move |host| (setting, host)));
    let mut all: Vec<_> = hosts
        .map(|(setting, host)| {
            let (name, address) = match host.split_once('(') {
                Some((name, rest)) => (name, rest.strip_suffix(')')),
                None => (host, None),
            };
            Controller { name, address, named_by: setting, addressed_by: address.and(Some(setting)) }
        })
        .collect();
    if all.is_empty() {
        let pairs = [("ControlMachine", "ControlAddr"), ("BackupController", "BackupAddr")];
        for (name, address) in pairs {
            let Some(named_by) = conf.setting(name) else { break };
            let addressed_by = conf.setting(address);
            let address = addressed_by.map(|setting| setting.value.as_str());
            let names = named_by.value.split(',');
            all.extend(names.map(|name| Controller { name, address, named_by, addressed_by }));
        }
    }
    all.retain(|controller| !controller.name.is_empty());
    all
}

/// The folder that a standby would share with the primary.
pub fn shared_state(conf: &Conf) -> Option<&str> {
    let folder = conf.get("StateSaveLocation");
    folder.filter(|folder| !globals::is_temporary(folder) && probe::share(folder).is_ok())
}

impl Controller<'_> {
    /// `written` is where its own address leads, and `kept` what the cluster file says.
    pub fn carry(&self, written: Option<Ipv4Addr>, kept: Option<Ipv4Addr>, ledger: &mut Ledger) {
        ledger.carry(self.named_by);
        let Some(setting) = self.addressed_by else { return };
        if (written.is_some() && written == kept) || self.address == Some(self.name) {
            ledger.carry(setting);
        } else {
            ledger.list(
                setting,
                "the controller is carried over, but not at this address; see its `addresses`",
            );
        }
    }

    pub fn list(&self, why: &str, ledger: &mut Ledger) {
        for setting in [self.named_by].into_iter().chain(self.addressed_by) {
            ledger.list(setting, format!("{} is no controller any more: {why}", self.name));
        }
    }
}
