//! Whether the accounting database is one that `accounting = true` stands for.

use slurm::Conf;

use super::{
    hosts::{Host, same_host},
    ledger::Ledger,
};

/// What `accounting = true` replaces.
pub const KEYS: [&str; 3] = ["AccountingStorageType", "AccountingStorageHost", "AccountingStoragePort"];

/// True for a lone slurmdbd on the primary, at the usual port. Any other keeps its options.
pub fn is_on_primary(conf: &Conf, primary: &Host, ledger: &mut Ledger) -> bool {
    let is_primary = |host: &str| {
        ["localhost", "127.0.0.1"].contains(&host)
            || same_host(host, primary.old_name)
            || conf.controllers().first().is_some_and(|name| same_host(host, name))
            || host.parse().is_ok_and(|address| primary.address == Some(address))
    };
    let fits = conf.get("AccountingStorageType") == Some("accounting_storage/slurmdbd")
        && conf.get("AccountingStorageHost").is_none_or(is_primary)
        && conf.get("AccountingStoragePort").is_none_or(|port| port == "6819")
        && conf.get("AccountingStorageBackupHost").is_none();
    if fits {
        KEYS.iter().filter_map(|key| conf.setting(key)).for_each(|setting| ledger.carry(setting));
        let name = &primary.name;
        ledger.note(format!(
            "with `accounting = true`, `apply` takes over slurmdbd on {name}, and keeps its slurmdbd.conf and its database; \
             list a user only with the `account` that is that user's default now"
        ));
        if conf.get("AccountingStorageHost") != Some(name) {
            ledger.note(format!(
                "AccountingStorageHost becomes {name}, where every node can reach that slurmdbd"
            ));
        }
    }
    fits
}
