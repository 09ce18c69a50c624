//! The rolling drain. For each batch: wait for its jobs, act, resume, prove. The first failure ends it.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use nodeset::NodeName;
use slurm::nodes::NodeStatus;

use super::Drain;
use crate::{Access, Slurm, SlurmError, SlurmErrorKind};

pub(super) const POLL: Duration = Duration::from_millis(500);
/// For Slurm to answer again, since the work may have restarted a controller.
const SLURM_LIMIT: Duration = Duration::from_secs(180);

/// What is done to nodes while they are out of service.
pub trait Work {
    /// Why the rollout ends early. The nodes that were not resumed stay drained.
    type Stop: From<SlurmError>;

    fn slurm(&self) -> Slurm<'_>;

    /// On nodes that have no job. Returns those that may go back into service.
    fn act(&mut self, rollout: &mut Rollout, idle: &[NodeName]) -> Result<Vec<NodeName>, Self::Stop>;

    /// Once those are resumed, and before any other node is touched.
    fn prove(&mut self, rollout: &Rollout, nodes: &[NodeName]) -> Result<(), Self::Stop>;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Standing {
    Drained,
    /// It was to be resumed, and someone else keeps it out for this reason.
    KeptOut(String),
    Resumed,
}

/// The nodes that one command has drained. Any other node is taken to run no jobs.
pub struct Rollout<'a> {
    pub(super) drain: Drain,
    pub(super) access: &'a Access,
    pub(super) standings: HashMap<String, Standing>,
}

/// A suspended job holds no CPUs, so only the queue tells.
pub(super) fn busy_nodes(slurm: &Slurm) -> Result<HashSet<String>, SlurmError> {
    let jobs = slurm.jobs().map_err(|error| error.context("the queue cannot be read"))?;
    Ok(jobs.into_iter().filter(|job| job.holds_nodes()).flat_map(|job| job.nodes).collect())
}

impl<'a> Rollout<'a> {
    pub fn new(drain: Drain, access: &'a Access) -> Self {
        Self { drain, access, standings: HashMap::new() }
    }

    /// `None` for a node that was not drained.
    pub fn standing(&self, node: &NodeName) -> Option<&Standing> {
        self.standings.get(node.as_str())
    }

    pub fn drain(&mut self, slurm: &Slurm, statuses: &[NodeStatus]) -> Result<(), SlurmError> {
        self.drain.hold(slurm, statuses)?;
        self.standings.extend(statuses.iter().map(|status| (status.name.clone(), Standing::Drained)));
        Ok(())
    }

    /// A group is finished before the next begins. Within it, the nodes that are idle together make a batch.
    pub fn run<W: Work>(
        &mut self,
        groups: impl IntoIterator<Item = Vec<NodeName>>,
        work: &mut W,
    ) -> Result<(), W::Stop> {
        for mut waiting in groups {
            while !waiting.is_empty() {
                let idle = self.wait_for_idle(&work.slurm(), &waiting)?;
                let batch: HashSet<_> = idle.iter().collect();
                waiting.retain(|node| !batch.contains(node));
                let fit = work.act(self, &idle)?;
                self.resume(&work.slurm(), &fit)?;
                work.prove(self, &fit)?;
            }
        }
        Ok(())
    }

    /// Returns once some of `nodes` have no job and can get none.
    pub fn wait_for_idle(&self, slurm: &Slurm, nodes: &[NodeName]) -> Result<Vec<NodeName>, SlurmError> {
        let (began, mut has_told) = (self.access.transport.stopwatch(), false);
        loop {
            let idle = self.idle(slurm, nodes)?;
            if !idle.is_empty() {
                return Ok(idle);
            }
            if !std::mem::replace(&mut has_told, true) {
                self.tell(nodes, "drained; waiting for its jobs. If you stop this, it stays drained");
            }
            self.access.transport.sleep((began.elapsed() / 4).clamp(POLL, 20 * POLL));
        }
    }

    /// Those without a job. The queue is read once the drain is known to stand.
    pub fn idle(&self, slurm: &Slurm, nodes: &[NodeName]) -> Result<Vec<NodeName>, SlurmError> {
        if self.known(nodes).is_empty() {
            return Ok(nodes.to_vec());
        }
        self.renew(slurm, nodes)?;
        let busy = busy_nodes(slurm)?;
        Ok(nodes.iter().filter(|node| !busy.contains(node.as_str())).cloned().collect())
    }

    /// Drains again what someone has resumed, or has drained for a reason that ours replaces.
    pub fn renew(&self, slurm: &Slurm, nodes: &[NodeName]) -> Result<(), SlurmError> {
        let mut statuses = self.statuses(slurm, nodes)?;
        let resumed: Vec<_> =
            statuses.iter().filter(|status| !status.drain).map(|status| &status.name).collect();
        if !resumed.is_empty() {
            self.tell(&resumed, "someone has resumed it; draining it again");
        }
        statuses.retain(|status| !status.drain || status.reason.as_ref().is_some_and(self.drain.replaces));
        self.drain.hold(slurm, &statuses)
    }

    /// So that `sinfo -R` tells why it is out. A node that was resumed is drained again, and a drain stands
    /// even if this fails.
    pub fn note(&mut self, slurm: &Slurm, node: &NodeName, detail: &str) {
        for status in self.statuses(slurm, std::slice::from_ref(node)).unwrap_or_default() {
            if self.drain.hold_for(slurm, &status, detail).is_ok() {
                self.standings.insert(status.name, Standing::Drained);
            }
        }
    }

    /// Slurm is asked first, since a person may have drained a node meanwhile.
    pub fn resume(&mut self, slurm: &Slurm, nodes: &[NodeName]) -> Result<(), SlurmError> {
        let statuses = self.wait_until(slurm, nodes, |_| true)?;
        self.drain.lift(slurm, &statuses)?;
        for status in &statuses {
            let theirs = self.drain.stays_out_for(status).map(|reason| reason.text.clone());
            self.standings.insert(status.name.clone(), theirs.map_or(Standing::Resumed, Standing::KeptOut));
        }
        Ok(())
    }

    /// For those of `nodes` that were resumed.
    pub fn wait_for_slurmd(&self, slurm: &Slurm, nodes: &[NodeName]) -> Result<(), SlurmError> {
        let answers = |status: &NodeStatus| status.responding && !status.invalid && status.state != "down";
        let resumed = nodes.iter().filter(|node| self.standing(node) == Some(&Standing::Resumed));
        self.wait_until(slurm, &resumed.cloned().collect::<Vec<_>>(), answers).map(drop)
    }

    /// Gives a controller that has just restarted its time. The next question tells whether that was enough.
    pub fn wait_for_controller(&self, slurm: &Slurm) {
        let began = self.access.transport.stopwatch();
        while slurm.nodes().is_err_and(|error| error.kind != SlurmErrorKind::Disconnected)
            && began.elapsed() < SLURM_LIMIT
        {
            self.access.transport.sleep(4 * POLL);
        }
    }

    fn wait_until(
        &self,
        slurm: &Slurm,
        nodes: &[NodeName],
        holds: impl Fn(&NodeStatus) -> bool,
    ) -> Result<Vec<NodeStatus>, SlurmError> {
        let began = self.access.transport.stopwatch();
        loop {
            match self.statuses(slurm, nodes) {
                Ok(statuses) if statuses.iter().all(&holds) => return Ok(statuses),
                Err(error) if error.kind == SlurmErrorKind::Disconnected => return Err(error),
                _ if began.elapsed() < SLURM_LIMIT => self.access.transport.sleep(POLL),
                Err(error) => return Err(error),
                Ok(_) => return Err(slurm.failure("its slurmd does not answer the controller")),
            }
        }
    }

    fn known<'n>(&self, nodes: &'n [NodeName]) -> HashSet<&'n str> {
        nodes.iter().map(NodeName::as_str).filter(|name| self.standings.contains_key(*name)).collect()
    }

    /// Of those that were drained. Without any, Slurm is not asked.
    pub(super) fn statuses(&self, slurm: &Slurm, nodes: &[NodeName]) -> Result<Vec<NodeStatus>, SlurmError> {
        let mut wanted = self.known(nodes);
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let mut statuses = slurm.nodes().map_err(|error| error.context("Slurm does not answer"))?;
        statuses.retain(|status| wanted.remove(status.name.as_str()));
        if wanted.is_empty() {
            return Ok(statuses);
        }
        Err(slurm.failure(format!("Slurm no longer lists {}", nodeset::fold(wanted))))
    }

    pub(super) fn tell<S: AsRef<str>>(&self, nodes: &[S], text: &str) {
        self.access.console.progress(&format!("{}: {text}", nodeset::fold(nodes)));
    }
}
