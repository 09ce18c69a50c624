//! What systemd says of its units.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use protocol::evidence::{Probed, Unit};

use crate::{
    logs,
    probe::{files, installation::Installation},
};

const UNIT_FOLDERS: [&str; 4] = [
    "/etc/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];
/// Each needs a look at the journal.
const MOST_LOGS_READ: usize = 10;

pub struct Units {
    states: BTreeMap<String, String>,
    at_boot: BTreeSet<String>,
}

impl Units {
    pub fn read(installation: &Installation) -> Probed<Self> {
        let argv = ["systemctl", "list-units", "--all", "--plain", "--no-legend", "--type=service,mount"];
        let state = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "loaded" | "masked", state, ..] => Some((name.to_owned(), state.to_owned())),
            _ => None,
        };
        let targets =
            files::entries(UNIT_FOLDERS[0]).into_iter().filter(|path| files::name(path).ends_with(".wants"));
        Ok(Self {
            states: installation.stdout(&argv)?.lines().filter_map(state).collect(),
            at_boot: targets.flat_map(files::entries).map(|link| files::name(&link)).collect(),
        })
    }

    /// `None` for one that has no unit file.
    pub fn get(&self, name: &str) -> Option<Unit> {
        let has_file = || UNIT_FOLDERS.iter().any(|folder| Path::new(folder).join(name).exists());
        let state = self.states.get(name).cloned().or_else(|| has_file().then(|| "inactive".to_owned()))?;
        Some(Unit { state, starts_at_boot: self.at_boot.contains(name), last_words: None })
    }

    /// The services that start at boot, and whatever has failed.
    pub fn of_note(&self) -> BTreeMap<String, Unit> {
        let failed = || self.states.iter().filter(|(_, state)| *state == "failed").map(|(name, _)| name);
        let names = self.at_boot.iter().filter(|name| name.ends_with(".service")).chain(failed());
        let mut units: BTreeMap<_, _> =
            names.filter_map(|name| Some((name.clone(), self.get(name)?))).collect();
        let services = files::entries("/etc/systemd/system/multi-user.target.wants")
            .into_iter()
            .map(|link| files::name(&link));
        let stopped = services.filter(|name| self.states.get(name).is_some_and(|state| state == "inactive"));
        for name in &Vec::from_iter(failed().cloned().chain(stopped).take(MOST_LOGS_READ)) {
            if let Some(unit) = units.get_mut(name) {
                unit.last_words = logs::last_words(&logs::of_unit(name), &[]);
            }
        }
        units
    }
}
