//! What happens to each batch: upgrade, reboot if needed, check, and the proof job.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use checks::{Finding, Severity, cluster::UNIT_FAILED};
use connection::{
    Connection, Error, NodeChange, NodeFailure, Outcome, Report, Run, RunDetail, Selection, Slurm,
    all_failures,
    drain::{Rollout, Work},
    ledger::{self, Ledger, Record},
    proof_job::choose_user,
    reboot::{self, PAUSE},
    registration,
};
use nodeset::NodeName;
use plan::services::{slurm::SLURMD, slurm_conf::log_file};
use protocol::{
    Action, Change, Problem, ResourceId, Subject,
    update::{EndUpdate, Upgrade, Upgraded},
};
use spec::Cluster;

use super::{
    Check, UPDATE, UpdateReport,
    due::{Due, DueOnNode, new_versions, resumption},
};
use crate::proof;

/// The reservation in which the proof job runs before any user's job can.
const PROOF: &str = "beowright-proof";
const PROOF_MINUTES: u64 = 30;
/// For daemons and the clock to settle.
const PATIENCE: Duration = Duration::from_secs(20);
/// For links and shares to come up.
const LONG_PATIENCE: Duration = Duration::from_secs(180);
const LONGEST_NOTE: usize = 200;

pub struct Batches<'a> {
    connection: Connection<'a>,
    cluster: &'a Cluster,
    due: &'a Due,
    on_node: HashMap<&'a NodeName, &'a DueOnNode>,
    check: Check<'a>,
    run: Run,
    done: UpdateReport,
    /// Empty between batches.
    batch: Vec<NodeName>,
}

impl<'a> Batches<'a> {
    pub fn new(
        connection: Connection<'a>,
        cluster: &'a Cluster,
        due: &'a Due,
        check: Check<'a>,
        run: Run,
        report: Report,
    ) -> Self {
        let on_node = due.nodes.iter().map(|due| (&due.node, due)).collect();
        let done = UpdateReport {
            report: Report { run: Some(run.id.clone()), ..report },
            ..UpdateReport::default()
        };
        Self { connection, cluster, due, on_node, check, run, done, batch: Vec::new() }
    }

    /// Records the run, and clears away what one that was cut off has left.
    pub fn begin(&mut self, rollout: &Rollout) -> Result<(), Error> {
        self.record()?;
        if self.due.slurm_silence.is_some() {
            let controller = self.connection.controller.clone();
            self.connection
                .progress(&format!("{controller}: finishing its packages, without which Slurm does not run"));
            self.upgrade(vec![(controller, Upgrade { packages: Vec::new(), known_faults: BTreeSet::new() })]);
            self.connection.need_controller()?;
            rollout.wait_for_controller(&self.slurm());
        }
        let slurm = self.connection.slurm();
        [PROOF, PAUSE].iter().try_for_each(|name| slurm.unreserve(name))?;
        // Slurm is asked anew, since a controller's power cut takes back what was resumed just before it.
        let (current, mut statuses) = (Selection::of(self.due.current.iter().cloned()), slurm.nodes()?);
        statuses.retain(|status| current.has(&status.name) && UPDATE.is_on(status));
        UPDATE.lift(&slurm, &statuses)?;
        let resumed = statuses.iter().filter_map(|status| status.name.parse().ok());
        let resumed = resumed.map(|node| NodeChange { node, change: resumption() });
        self.done.report.changes.extend(resumed);
        Ok(())
    }

    /// A batch that has not passed stays drained as a whole, with the cause as its reason.
    pub fn end(mut self, rollout: &mut Rollout, outcome: Result<(), Error>) -> Result<UpdateReport, Error> {
        let failures = all_failures(&self.connection, outcome.err())?;
        for node in &self.batch {
            let own = failures.iter().find(|failed| failed.node == *node);
            let cause = own.map_or("its batch has failed", |failed| failed.failure.message.headline());
            let cause: String =
                cause.replace(|c: char| c.is_control() || c == '"', " ").chars().take(LONGEST_NOTE).collect();
            rollout.note(&self.connection.slurm(), node, &cause);
        }
        if !self.batch.is_empty() {
            // Otherwise it runs out.
            let _ = self.slurm().unreserve(PROOF);
            let cause = format!(
                "the update has stopped at {}, and a compute node among those stays drained",
                nodeset::fold(&self.batch)
            );
            self.done
                .report
                .warnings
                .push(Problem::new(cause, "mend the failure below, and run `beowright update` again"));
        }
        self.run.outcome = if failures.is_empty() { Outcome::Succeeded } else { Outcome::Failed };
        self.done.report.failures = failures;
        if let (Err(error), Outcome::Succeeded) = (self.record(), self.run.outcome) {
            self.done.report.failures = all_failures(&self.connection, Some(error))?;
        }
        Ok(self.done)
    }

    /// The ledger is read anew, since the lock is free for a moment when the controller reboots.
    fn record(&mut self) -> Result<(), Error> {
        self.connection.lock("update", [])?;
        let (connection, report) = (&self.connection, &self.done.report);
        let detail =
            RunDetail { changes: ledger::folded(&report.changes), failures: report.failures.clone() };
        Record { detail, ..Record::default() }.save(connection, &self.run.id)?;
        let touched: BTreeSet<_> = report
            .changes
            .iter()
            .map(|made| &made.node)
            .chain(&self.done.updated)
            .chain(&self.batch)
            .collect();
        (self.run.nodes, self.run.changes) = (nodeset::fold(touched), report.changes.len());

        let mut ledger = Ledger::load(connection)?;
        ledger.updates.retain(|run| run.id != self.run.id);
        ledger.updates.push(self.run.clone());
        ledger.unproven.extend(report.unproven.iter().map(|unproven| unproven.node.clone()));
        for node in &report.proven {
            ledger.unproven.remove(node);
        }
        ledger.save(connection)
    }

    /// The connection has the causes.
    fn need_whole_batch(&self) -> Result<(), Error> {
        let is_whole = self.batch.iter().all(|node| self.connection.is_in(node));
        is_whole.then_some(()).ok_or(Error::Nodes { failures: Vec::new(), unreachable: Vec::new() })
    }

    fn made(&mut self, node: &NodeName, changes: impl IntoIterator<Item = Change>) {
        self.done
            .report
            .changes
            .extend(changes.into_iter().map(|change| NodeChange { node: node.clone(), change }));
    }

    fn upgrade(&mut self, calls: Vec<(NodeName, Upgrade)>) {
        for (node, Upgraded { installed, removed, restored, failure }) in self.connection.ask_each(calls) {
            let removed: String = removed.iter().map(|name| format!("-{name}\n")).collect();
            let removed =
                (!removed.is_empty()).then(|| Change::new(ResourceId::Packages, Action::Remove, removed));
            let put_back = |path| {
                Change::new(
                    ResourceId::File(path),
                    Action::Update,
                    "put back, since a package had changed it\n",
                )
            };
            self.made(
                &node,
                new_versions(&installed).into_iter().chain(removed).chain(restored.into_iter().map(put_back)),
            );
            if let Some(why) = failure {
                self.connection.drop_out(NodeFailure::new(&node, ResourceId::Packages, why));
            }
        }
    }

    fn reboot_if_needed(&mut self, rollout: &Rollout) -> Result<(), Error> {
        let boots = reboot::examine(&mut self.connection, &self.batch);
        let reasons: Vec<_> = boots.into_iter().filter_map(|(node, boot)| Some((node, boot.due?))).collect();
        if let Some((node, why)) =
            reasons.iter().find(|(node, _)| Some(node) == self.due.own_machine.as_ref())
        {
            let cause = format!("it needs a reboot, since {why}, and this command runs on it");
            return Err(Error::on(
                node,
                ResourceId::Machine,
                Problem::new(cause, "reboot it, and run this again"),
            ));
        }
        let nodes: Vec<_> = reasons.iter().map(|(node, _)| node.clone()).collect();
        let back: HashSet<_> =
            reboot::when_free(&mut self.connection, self.cluster, rollout, &nodes)?.into_iter().collect();
        for (node, why) in reasons.into_iter().filter(|(node, _)| back.contains(node)) {
            self.made(&node, [Change::new(ResourceId::Machine, Action::Restart, format!("since {why}\n"))]);
            self.done.rebooted.push(node);
        }
        self.connection.lock("update", nodes)
    }

    /// Each node's errors and failed services, with the words by which a later check knows them again.
    fn faults(&self) -> Result<Vec<(NodeName, String, Finding)>, Error> {
        let (batch, mut faults) = (self.batch.iter().collect::<HashSet<_>>(), Vec::new());
        for finding in (self.check)(&self.connection, &self.batch)?.findings {
            let key = match finding.severity {
                Severity::Error => finding.rule.clone(),
                Severity::Warning if finding.rule == UNIT_FAILED => finding.message.clone(),
                _ => continue,
            };
            let nodes =
                finding.nodes.iter().filter_map(|node| node.parse().ok()).filter(|node| batch.contains(node));
            faults.extend(nodes.map(|node| (node, key.clone(), finding.clone())));
        }
        Ok(faults)
    }

    /// What a node had before is not the update's doing, and must not keep it from ever being updated.
    fn known_faults(&self) -> Result<HashMap<NodeName, BTreeSet<String>>, Error> {
        let mut now = HashMap::<_, BTreeSet<_>>::new();
        for (node, key, _) in self.faults()? {
            now.entry(node).or_default().insert(key);
        }
        let known = |node: &NodeName| {
            self.on_node[node].known_faults.clone().or_else(|| now.remove(node)).unwrap_or_default()
        };
        Ok(self.batch.iter().cloned().zip(self.batch.iter().map(known)).collect())
    }

    fn check(&mut self, known: &HashMap<NodeName, BTreeSet<String>>) -> Result<(), Error> {
        self.connection.progress(&format!("checking {}", nodeset::fold(&self.batch)));
        let began = self.connection.stopwatch();
        let faults = loop {
            let mut faults = self.faults()?;
            faults.retain(|(node, key, _)| !known[node].contains(key));
            let findings = faults.iter().map(|(.., finding)| finding.clone()).collect();
            let may_pass =
                checks::cluster::health::may_pass(&checks::Report { findings, skipped: Vec::new() });
            if faults.is_empty() || began.elapsed() > if may_pass { LONG_PATIENCE } else { PATIENCE } {
                break faults;
            }
            self.connection.sleep(PATIENCE / 4);
        };
        for (node, _, Finding { rule, message, evidence, fix, .. }) in faults {
            let evidence: String = evidence.lines().take(3).map(|line| format!("\n  {line}")).collect();
            let why = Problem::new(format!("{rule}: {message}{evidence}"), fix);
            self.connection.drop_out(NodeFailure::new(&node, Subject::Check, why));
        }
        self.need_whole_batch()
    }

    fn workers(&self) -> Vec<NodeName> {
        let batch = Selection::of(self.batch.iter().cloned());
        batch.nodes(self.cluster).filter(|node| node.roles.compute).map(|node| node.name.clone()).collect()
    }

    /// Slurm's database may not know the proof's own user, and the job then runs as root.
    fn reserve_for_proof(&self) -> Result<(), Error> {
        let workers = self.workers();
        if workers.is_empty() {
            return Ok(());
        }
        let user = choose_user(&self.connection.fleet, workers.iter().chain([&self.connection.controller]));
        let reserve =
            |users: &str| self.slurm().reserve(PROOF, &nodeset::fold(&workers), users, PROOF_MINUTES);
        Ok(reserve(&format!("root,{user}")).or_else(|_| reserve("root"))?)
    }
}

impl Work for Batches<'_> {
    type Stop = Error;

    fn slurm(&self) -> Slurm<'_> {
        self.connection.slurm()
    }

    fn act(&mut self, rollout: &mut Rollout, idle: &[NodeName]) -> Result<Vec<NodeName>, Error> {
        self.batch = idle.to_vec();
        reboot::reconnect(&mut self.connection, idle)?;
        self.connection.lock("update", idle.to_vec())?;
        self.need_whole_batch()?;
        // Its packages restart slurmctld.
        if idle.contains(&self.connection.controller)
            && let Some(refusal) = reboot::danger_to_the_queue(&self.connection, "updating")?
        {
            return Err(Error::on(&self.connection.controller, Subject::Refused, refusal));
        }
        let known = self.known_faults()?;
        self.record()?;
        self.connection.progress(&format!("updating {}", nodeset::fold(idle)));
        let call = |node: &NodeName| Upgrade {
            packages: self.on_node[node].packages.clone(),
            known_faults: known[node].clone(),
        };
        self.upgrade(idle.iter().map(|node| (node.clone(), call(node))).collect());
        self.need_whole_batch()?;
        self.record()?;

        rollout.wait_for_controller(&self.slurm());
        self.reboot_if_needed(rollout)?;
        self.need_whole_batch()?;
        self.check(&known)?;
        self.reserve_for_proof()?;
        Ok(idle.to_vec())
    }

    fn prove(&mut self, _: &Rollout, nodes: &[NodeName]) -> Result<(), Error> {
        let (workers, site, report) = (self.workers(), &self.due.site, &mut self.done.report);
        let log = log_file(self.cluster, site, SLURMD);
        let mut statuses = registration::wait(&mut self.connection, workers, Some(&log), report)?;
        // They come from our own reservation, or concern the time after it.
        let is_no_hindrance = |flag: &String| ["maintenance", "reserved", "planned"].contains(&flag.as_str());
        statuses.iter_mut().for_each(|(_, status)| status.flags.retain(|flag| !is_no_hindrance(flag)));
        proof::prove_reserved(&mut self.connection, self.cluster, site, &statuses, Some(PROOF), report)?;
        self.need_whole_batch()?;
        self.slurm().unreserve(PROOF)?;
        self.connection.ask_each(nodes.iter().map(|node| (node.clone(), EndUpdate)));
        self.need_whole_batch()?;
        self.done.updated.append(&mut self.batch);
        self.record()
    }
}
