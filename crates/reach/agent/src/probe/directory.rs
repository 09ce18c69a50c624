//! Whether SSSD runs, and whether the directory answers with the settings that SSSD has.

use protocol::{
    evidence::Probed,
    expected::Expected,
    ldap::{DirectoryEvidence, Query, SSSD},
    people::UNIT,
};

use super::background::Pending;
use crate::{accounts::Accounts, error::Result, files, ldap, systemd};

/// Enough for a few servers that stay silent.
const SECONDS: u64 = 45;

pub fn start(expected: &Expected) -> impl FnOnce() -> Option<Probed<DirectoryEvidence>> + use<> {
    let query = |groups: &Vec<String>| Query {
        groups: groups.clone(),
        keys: expected.users.iter().map(|(name, _)| name.clone()).collect(),
    };
    let pending = expected.directory_groups.as_ref().map(|groups| {
        let query = if expected.duties.primary { query(groups) } else { Query::default() };
        Pending::start(SECONDS, move || examine(&query).map_err(|error| error.to_string()))
    });
    move || Some(pending?.wait().flatten())
}

fn examine(query: &Query) -> Result<DirectoryEvidence> {
    let timer = format!("{UNIT}.timer");
    let units = systemd::observe(&[SSSD, &timer])?;
    let state = |unit: &str| units.get(unit).copied().unwrap_or_default();
    let local = Accounts::local()?;
    Ok(DirectoryEvidence {
        local_groups: query.groups.iter().filter(|name| local.group(name).is_some()).cloned().collect(),
        sssd: state(SSSD),
        last_words: if state(SSSD).running { None } else { systemd::last_words(SSSD, None) },
        is_consulted: is_consulted(&files::text("/etc/nsswitch.conf")),
        listing: ldap::server_of_sssd().map(|server| ldap::list(&server, query)),
        is_timer_stopped: !state(&timer).running && systemd::exists(&timer)?,
    })
}

fn is_consulted(nsswitch: &str) -> bool {
    ["passwd:", "group:"].iter().all(|database| {
        let mut sources = nsswitch.lines().filter_map(|line| line.trim_start().strip_prefix(database));
        sources.any(|line| {
            line.split('#').next().unwrap_or_default().split_whitespace().any(|word| word == "sss")
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_databases_must_name_sssd() {
        assert!(is_consulted("passwd: files sss\ngroup:\tsss files # x\n"));
        assert!(!is_consulted("passwd: files sss\ngroup: files # sss\n"));
    }
}
