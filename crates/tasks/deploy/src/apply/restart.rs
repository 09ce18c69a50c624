//! Gives Slurm its new files and restarts it. If it cannot run with them, it gets the old ones back.

use std::collections::HashSet;

use connection::{Error, ledger};
use nodeset::NodeName;
use plan::{
    Stage,
    services::{
        slurm::{SLURMCTLD, SLURMD},
        slurm_conf::log_file,
    },
};
use protocol::{Bytes, Problem, ResourceId, wire::PutBack};
use slurm::impact::has_database;

use super::Attempt;
use crate::{
    daemons::{self, LogFiles},
    guard,
    inspect::Findings,
    stages::{Staged, refresh, refused, take_outcomes},
};

impl Attempt<'_, '_> {
    pub(super) fn restart_slurm(&mut self) -> Result<(), Error> {
        // Only now, so that a change of the key that is refused on the way leaves nothing behind.
        if self.task.new_munge_key {
            ledger::keep_munge_key(self.connection, Some(&self.seen.found.site.munge_key))?;
        }
        if let Err(error) = self.restart_controllers() {
            self.put_back();
            return Err(error);
        }
        if let Some(applied) = self.ledger.applied.as_mut().filter(|_| self.seen.conf_changes) {
            applied.slurm_conf = Some(self.seen.slurm_conf.clone());
            self.ledger.save(self.connection)?;
        }
        let outcome = self.go_through(Stage::Workers..=Stage::Workers).map(drop);
        if self.has_lost_every_slurmd() {
            self.put_back();
            return outcome.and(Err(Error::Nodes { failures: Vec::new(), unreachable: Vec::new() }));
        }
        outcome
    }

    fn restart_controllers(&mut self) -> Result<(), Error> {
        self.go_through(Stage::Files..Stage::Workers)?;
        let Some(standby) = self.task.cluster.standby() else { return Ok(()) };
        if self.gets_cluster_id {
            daemons::tell_standby_the_id(self.connection, &standby.name);
        }
        if self.seen.conf_changes { daemons::save_partitions(self.connection) } else { Ok(()) }
    }

    /// Returns whether slurmctld takes its cluster id from the database in this run.
    pub(super) fn introduce_database(&self) -> Result<bool, Error> {
        let uses_database = |conf: &Bytes| guard::parse(conf).is_some_and(|conf| has_database(&conf));
        let (Findings { ledger, conf, site, .. }, guard) = (&self.seen.found, &self.seen.guard);
        let had_database =
            ledger.slurm_conf().map_or_else(|| conf.iter().flatten().any(has_database), uses_database);
        if !uses_database(&self.seen.slurm_conf) {
            return Ok(false);
        } else if !guard.starts_controller() {
            // A run that was cut off has restarted the primary already.
            return Ok(self.seen.conf_changes && !had_database);
        }
        let place = (self.task.cluster.name.as_str(), site.roster.state_dir.as_str());
        daemons::introduce_database(self.connection, place, had_database && guard.controller_runs)
    }

    /// Some ran before, and now none does. Then no job can have started under the new files either.
    fn has_lost_every_slurmd(&self) -> bool {
        let (facts, unit) = (&self.seen.found.facts, ResourceId::service(SLURMD));
        let failed = self.connection.failures.iter().filter(|failed| failed.failure.resource == unit);
        let failed: HashSet<_> = failed.map(|failed| &failed.node).collect();
        let ran = |name: &NodeName| facts.get(name).is_some_and(|facts| facts.runs(SLURMD));
        let workers = self.task.cluster.nodes.iter().filter(|node| node.roles.compute).map(|node| &node.name);
        let mut others = workers.filter(|name| !failed.contains(name));
        failed.iter().any(|name| ran(name)) && !others.any(|name| ran(name) || self.connection.is_in(name))
    }

    /// The failures stay, since the run has not done what it was asked.
    fn put_back(&mut self) {
        let had_run = self.seen.guard.controller_runs || self.seen.found.ledger.slurm_conf().is_some();
        let is_reached = !self.connection.unreachable.contains(&self.connection.controller);
        let Some(run) = self.report.run.clone().filter(|_| had_run && is_reached && !self.has_upgraded())
        else {
            return;
        };
        let failures = self.connection.readmit();
        // The record also has the nodes that an earlier try of this run has changed.
        let members = self.record.iter().flat_map(|record| &record.members).map(|member| member.name.clone());
        let members: Vec<_> = members.filter(|name| self.connection.holds_lock_of(name)).collect();
        let call = PutBack { run: run.clone(), readers: [SLURMCTLD, SLURMD].map(str::to_owned).into() };
        let outcomes = self.connection.ask_each(members.iter().map(|node| (node.clone(), call.clone())));
        let is_back = outcomes.iter().any(|(_, outcome)| !outcome.changes.is_empty());
        take_outcomes(self.connection, outcomes, self.report);
        if is_back {
            self.connection.progress("putting Slurm's last good files back");
            self.remember_last_good();
            let how = match self.restart_last_good(&run, &members) {
                Ok(()) => "Slurm runs with them",
                Err(_) => "slurmctld was not started with them",
            };
            let cause = format!(
                "Slurm could not go on with the new files, so the last good slurm.conf is back, with the \
                 files beside it; {how}"
            );
            let next = "mend the cause below, or take the change out of the cluster file, and apply again";
            self.report.warnings.push(Problem::new(cause, next));
        }
        self.connection.expel(failures);
    }

    fn remember_last_good(&mut self) {
        let (found, Some(applied)) = (&self.seen.found, &mut self.ledger.applied) else { return };
        applied.slurm_conf = found.ledger.slurm_conf().cloned();
        let last_good = applied.slurm_conf.as_ref().and_then(guard::parse);
        let Some(conf) = last_good.as_ref().or(found.conf.iter().flatten().next()) else { return };
        let roster = &mut applied.roster;
        for (key, folder) in
            [("StateSaveLocation", &mut roster.state_dir), ("SlurmdSpoolDir", &mut roster.spool_dir)]
        {
            if let Some(named) = conf.get(key) {
                named.clone_into(folder);
            }
        }
    }

    fn restart_last_good(&mut self, run: &str, members: &[NodeName]) -> Result<(), Error> {
        refused(self.connection, self.seen.guard.look_back(self.connection)?.as_slice())?;
        // A new node has no slurm.conf any more.
        let is_serving = |name: &&NodeName| {
            let facts = self.seen.found.facts.get(*name);
            **name == self.connection.controller
                || facts.is_some_and(|facts| facts.runs(SLURMD) || facts.runs(SLURMCTLD))
        };
        let serving: Vec<_> = members.iter().filter(is_serving).cloned().collect();
        for stage in [Stage::Controller, Stage::Workers] {
            refresh(self.connection, run, stage, &serving, self.report)?;
        }
        let logs = self.log_files();
        daemons::await_controller(self.connection, &logs, self.report)
    }

    pub(super) fn log_files(&self) -> LogFiles {
        let of = |unit| (unit, log_file(self.task.cluster, &self.seen.found.site, unit));
        LogFiles([SLURMCTLD, SLURMD].map(of).into())
    }
}
