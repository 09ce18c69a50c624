//! `cgroup.conf`.

use std::collections::BTreeMap;

use slurm::{
    Survey,
    options::{Section, lookup},
};

use super::{globals::in_force, hosts::Host, ledger::Ledger};
use crate::{Companions, file::Options};

/// `None` leaves each node the file that it has. `shared` stands in for the nodes that were not asked.
pub fn options(hosts: &[Host], shared: &Companions, is_served: bool, ledger: &mut Ledger) -> Option<Options> {
    let workers = || hosts.iter().filter(|host| host.node.is_some());
    let own: Vec<_> = workers().filter_map(|host| Some(host.files?.cgroup.as_ref())).collect();
    let file = own.first().copied().unwrap_or(shared.cgroup.as_ref());
    let first = file.map(meaning);
    if own.iter().any(|other| other.map(meaning) != first) {
        ledger.note(
            "cgroup.conf differs between the nodes, so each keeps its own; [slurm.cgroup] gives them one",
        );
        return None;
    }
    let Some(file) = file else {
        ledger.note("no cgroup.conf was found, so `apply` writes none, and a node that has one keeps it");
        return None;
    };
    let unasked = nodeset::fold(workers().filter(|host| host.files.is_none()).map(|host| &host.name));
    if !own.is_empty() && !unasked.is_empty() {
        ledger.note(format!("{unasked} will get the cgroup.conf that the other nodes have"));
    } else if !is_served && !unasked.is_empty() {
        ledger.note(format!(
            "{unasked} will get the cgroup.conf that is beside slurm.conf; if a node's own differs, \
             use `beowright init HOSTS`, which reads each"
        ));
    }
    let mut options = Options::new();
    for setting in in_force(&file.conf) {
        let Some((key, value)) = ledger.pass_beside(Section::Cgroup, setting) else { continue };
        if let Some(release) = lookup(Section::Cgroup, key).and_then(|known| known.removed) {
            ledger.note(format!(
                "{}: {key} is written only for Slurm before {release}, which dropped it",
                setting.place
            ));
        }
        options.push((key, value));
    }
    Some(options)
}

/// Equal for two files that differ only in order and comments.
fn meaning(file: &Survey) -> BTreeMap<String, &str> {
    file.conf.globals().map(|setting| (setting.key.to_ascii_lowercase(), setting.value.as_str())).collect()
}
