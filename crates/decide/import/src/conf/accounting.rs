//! Whether the accounting database is one that `accounting = true` stands for.

use slurm::Conf;

use super::{
    hosts::{Host, Lookup, resolve, same_host},
    ledger::Ledger,
};

/// What `accounting = true` replaces.
pub const KEYS: [&str; 3] = ["AccountingStorageType", "AccountingStorageHost", "AccountingStoragePort"];

/// True for a lone slurmdbd on the primary, at the usual port. Any other keeps its options.
pub fn is_on_primary(conf: &Conf, primary: &Host, lookup: &Lookup, ledger: &mut Ledger) -> bool {
    let fits = conf.get("AccountingStorageType") == Some("accounting_storage/slurmdbd")
        && conf.get("AccountingStorageHost").is_none_or(|host| is_primary(host, conf, primary, lookup))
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

fn is_primary(host: &str, conf: &Conf, primary: &Host, lookup: &Lookup) -> bool {
    let names: Vec<&str> = conf.controllers().into_iter().take(1).chain([primary.old_name]).collect();
    // Another domain may have a machine of the same short name.
    let fits_the_domain = || match resolve([Some(host)], lookup).zip(primary.address) {
        Some((found, own)) => found == own,
        None => !names.iter().any(|name| name.contains('.')),
    };
    ["localhost", "127.0.0.1"].contains(&host)
        || host.parse().is_ok_and(|address| primary.address == Some(address))
        || names.iter().any(|name| host.eq_ignore_ascii_case(name))
        || (names.iter().any(|name| same_host(host, name)) && (!host.contains('.') || fits_the_domain()))
}
