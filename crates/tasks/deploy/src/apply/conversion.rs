//! The accounting database during an upgrade of Slurm.

use std::time::Duration;

use connection::Error;
use fleet::Fault;
use plan::{NodeSource, installed_slurm, services::accounting};
use platform::Software;
use protocol::{
    ResourceId,
    upgrade::{Conversion, ConvertDatabase, DatabaseWork, NewSlurmdbd},
};

use super::Attempt;
use crate::upgrade::ControllerState;

const SLURMDBD: &str = "slurmdbd";
/// Half of what slurmctld keeps at the least, once `MaxDBDMsgs` is as before.
const SAFE_BACKLOG: u64 = 5000;
const BACKLOG_LIMIT: Duration = Duration::from_secs(3600);

impl Attempt<'_, '_> {
    fn conversion(&self) -> Option<Conversion> {
        self.task.cluster.slurm.accounting.as_ref()?;
        let (found, head) = (&self.seen.found, &self.seen.found.site.controller);
        let by = match &head.source {
            NodeSource::Distribution => NewSlurmdbd::Distribution,
            NodeSource::Prefix(slurm) => NewSlurmdbd::Program(slurm.layout.programs.get(SLURMDBD)?.clone()),
            NodeSource::Set(set) => {
                let parts = [Software::SlurmBase, Software::Slurmdbd];
                let names = parts.into_iter().flat_map(|part| head.platform.schedmds_packages(part));
                NewSlurmdbd::Packaged { set: set.clone(), names: names.map(str::to_owned).collect() }
            }
        };
        let settings =
            installed_slurm::file_in_use(&found.facts[&self.connection.controller], accounting::CONF)?;
        Some(Conversion { settings, by })
    }

    /// Returns what is left to do when the controller gets its new programs.
    pub(super) fn convert_database(&mut self, state: ControllerState) -> Result<DatabaseWork, Error> {
        let before = self.ledger.upgrades.clone();
        self.record_upgrade(true)?;
        let Some(conversion) = self.conversion() else { return Ok(DatabaseWork::None) };
        let (head, may_go_back) = (self.connection.controller.clone(), state == ControllerState::Old);
        match self
            .connection
            .fleet
            .call(&head, ConvertDatabase { conversion: conversion.clone(), may_go_back })
        {
            Ok(true) => Ok(DatabaseWork::Converted),
            Ok(false) => Ok(DatabaseWork::Due(conversion)),
            Err(Fault::Agent(why)) => {
                if may_go_back {
                    self.ledger.upgrades = before;
                }
                Err(Error::on(&head, ResourceId::service(SLURMDBD), why))
            }
            Err(fault) => {
                self.connection.drop_for(&head, fault);
                self.connection.need_controller().map(|()| DatabaseWork::None)
            }
        }
    }

    /// With its usual limit, slurmctld would drop the records that it has kept during the conversion.
    pub(super) fn database_has_caught_up(&self) -> Result<bool, Error> {
        let began = self.connection.stopwatch();
        while let Some(backlog) =
            self.connection.slurm().database_backlog()?.filter(|&count| count > SAFE_BACKLOG)
        {
            if began.elapsed() > BACKLOG_LIMIT {
                return Ok(false);
            }
            self.connection.progress(&format!("waiting for slurmdbd to take {backlog} records"));
            self.connection.sleep(Duration::from_secs(15));
        }
        Ok(true)
    }
}
