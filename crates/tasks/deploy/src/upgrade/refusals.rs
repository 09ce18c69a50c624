//! What must hold before the controllers get another release.

use connection::{Connection, Error, SlurmResult};
use plan::{Refusal, installed_slurm, services::accounting};
use protocol::{Bytes, wire::ListJobSteps};
use slurm::{Version, impact::has_database};

use super::{ControllerState, Upgrade, releases};
use crate::{Task, guard, inspect::Findings};

impl Upgrade {
    pub fn refusals(
        &self,
        connection: &Connection,
        task: &Task,
        found: &Findings,
        conf: &Bytes,
    ) -> Result<Vec<Refusal>, Error> {
        let mut refusals = Vec::from_iter(self.jobs_outside_the_window(connection));
        if self.controller == ControllerState::New {
            return Ok(refusals);
        }
        let (from, to) = (self.from, self.to);
        if !task.selection.is_all() {
            let cause = format!("Slurm goes from {from} to {to}, which takes all nodes");
            refusals.push(Refusal::new(cause, "apply without -w"));
        }
        if let Some(standby) = task.cluster.standby().filter(|standby| !connection.is_in(&standby.name)) {
            refusals.push(Refusal::new(
                format!(
                    "both controllers must get Slurm {to} together, and {} cannot be worked on",
                    standby.name
                ),
                "bring it back; or take its role away first, with the old `source`",
            ));
        }
        let too_new = plan::option_refusals(task.cluster, from);
        refusals.extend(too_new.into_iter().filter(|refusal| !found.site.refusals.contains(refusal)).map(
            |refusal| {
                Refusal::new(
                    format!("{}: during the upgrade, both {from} and {to} read these files", refusal.cause),
                    "upgrade without that option, and add it afterwards",
                )
            },
        ));
        if let Some(conf) = guard::parse(conf) {
            refusals.extend(releases::other_default(&conf, from, to));
            refusals.extend(self.database_refusal(connection, task, found, has_database(&conf))?);
        }
        refusals.extend(self.old_jobs(connection, task, found)?);
        Ok(refusals)
    }

    /// For a node that has missed several upgrades, or that is ahead of the cluster.
    fn jobs_outside_the_window(&self, connection: &Connection) -> Option<Refusal> {
        let strays = self.waiting.iter().filter(|(_, own)| own.is_some_and(|own| !self.to.accepts_node(own)));
        let answers = connection.fleet.call_each(strays.map(|(node, _)| (node.clone(), ListJobSteps)));
        let busy = answers.into_iter().filter(|(_, steps)| !steps.as_ref().is_ok_and(Vec::is_empty));
        let busy: Vec<_> = busy.map(|(node, _)| node).collect();
        let cause = format!(
            "jobs run on {} under a Slurm that {} does not understand",
            nodeset::fold(&busy),
            self.to
        );
        (!busy.is_empty()).then(|| Refusal::new(cause, "wait for those jobs, or end them"))
    }

    fn database_refusal(
        &self,
        connection: &Connection,
        task: &Task,
        found: &Findings,
        uses_database: bool,
    ) -> Result<Option<Refusal>, Error> {
        let (facts, is_wanted) =
            (&found.facts[&connection.controller], task.cluster.slurm.accounting.is_some());
        let has_slurmdbd = found.conf.iter().flatten().any(has_database)
            && installed_slurm::file_in_use(facts, accounting::CONF)
                .is_some_and(|path| facts.paths.exists(&path));
        if is_wanted != has_slurmdbd && self.controller == ControllerState::Old {
            let runs = if has_slurmdbd { "runs" } else { "does not run" };
            return Ok(Some(Refusal::new(
                format!(
                    "the controller {runs} slurmdbd, and that cannot change in the run that upgrades Slurm"
                ),
                format!("upgrade with accounting = {has_slurmdbd}, and change that afterwards"),
            )));
        } else if is_wanted || !uses_database || self.controller != ControllerState::Old {
            return Ok(None);
        }
        let theirs = connection.slurm().database_settings().answered()?.as_deref().and_then(release_in);
        let has = theirs.map_or("does not tell its release".to_owned(), |theirs| format!("has {theirs}"));
        Ok(theirs.is_none_or(|theirs| theirs < self.to).then(|| {
            Refusal::new(
                format!("slurmdbd runs on another machine and {has}, and it must be no older than slurmctld"),
                format!("upgrade that slurmdbd to {} first", self.to),
            )
        }))
    }

    fn old_jobs(
        &self,
        connection: &Connection,
        task: &Task,
        found: &Findings,
    ) -> Result<Option<Refusal>, Error> {
        let upgrades = &found.ledger.upgrades;
        let Some(earlier) = releases::outgrown(upgrades, self.to).last() else { return Ok(None) };
        Ok(match connection.slurm().job_starts().answered()? {
            Some(starts) => releases::old_jobs(upgrades, &starts, self.to),
            None if task.consent.assume_no_jobs || upgrades.iter().any(|begun| begun.to == self.to) => None,
            None => Some(Refusal::new(
                format!("the queue cannot be read to see whether jobs from Slurm {} still run", earlier.from),
                "start slurmctld, or pass --assume-no-jobs",
            )),
        })
    }
}

/// From `sacctmgr show config`.
fn release_in(settings: &str) -> Option<Version> {
    settings.lines().find_map(|line| line.strip_prefix("SLURM_VERSION"))?.parse().ok()
}
