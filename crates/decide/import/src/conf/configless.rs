//! A site whose nodes may fetch Slurm's files from the controller.

use slurm::{Conf, configless};

use super::ledger::Ledger;

pub fn is_on(conf: &Conf) -> bool {
    conf.get("SlurmctldParameters").is_some_and(configless::is_enabled_by)
}

pub fn note(conf: &Conf, ledger: &mut Ledger) {
    if is_on(conf) {
        ledger.note(format!(
            "the controller serves Slurm's files (enable_configless), and `apply` gives each node a slurm.conf of its own, \
             with the controller's cgroup.conf and gres.conf; a node then looks for the other files beside it, \
             so first copy to every node those of {} that the controller has, and what they include",
            [&configless::FOR_ALL[..], &configless::FOR_SLURMD[..]].concat().join(", ")
        ));
    }
}
