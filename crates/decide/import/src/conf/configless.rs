//! A site whose nodes may fetch Slurm's files from the controller.

use slurm::{Conf, configless};

use super::ledger::Ledger;

pub fn is_on(conf: &Conf) -> bool {
    conf.get("SlurmctldParameters").is_some_and(configless::is_enabled_by)
}

pub fn note(conf: &Conf, ledger: &mut Ledger) {
    if is_on(conf) {
        ledger.note(
            "the controller serves Slurm's files (enable_configless); nodes that fetch them go on doing so, \
             and nodes that have a slurm.conf keep one",
        );
    }
}
