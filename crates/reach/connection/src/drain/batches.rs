//! Chooses each batch when its turn comes, so that most of the cluster stays in service.

use std::{
    collections::{HashMap, HashSet},
    num::NonZeroUsize,
};

use nodeset::NodeName;
use slurm::nodes::NodeStatus;
use spec::Cluster;

use super::{
    Rollout, Work,
    rolling::{POLL, busy_nodes},
};
use crate::{Slurm, SlurmError};

/// A tenth of the compute nodes, unless the admin names a size.
pub fn batch_size(cluster: &Cluster, asked: Option<NonZeroUsize>) -> NonZeroUsize {
    let tenth = cluster.nodes.iter().filter(|node| node.roles.compute).count() / 10;
    asked.or(NonZeroUsize::new(tenth)).unwrap_or(NonZeroUsize::MIN)
}

/// The nodes of one group that have not had their turn.
struct Waiting {
    nodes: Vec<NodeName>,
    size: usize,
    is_first_batch: bool,
    /// Drained by this command, and so known to be fit for service. What an earlier command has left drained is not.
    untouched: HashSet<NodeName>,
}

impl Rollout<'_> {
    /// Drains at most `size` nodes at a time, and works on those that have no job. A group is finished before the
    /// next begins, and its first batch is one node. After a failure, only nodes that were worked on stay drained.
    pub fn roll<W: Work>(
        &mut self,
        groups: impl IntoIterator<Item = Vec<NodeName>>,
        size: NonZeroUsize,
        work: &mut W,
    ) -> Result<(), W::Stop> {
        for nodes in groups {
            let mut waiting =
                Waiting { nodes, size: size.get(), is_first_batch: true, untouched: HashSet::new() };
            if let Err(stop) = self.roll_group(&mut waiting, work) {
                // Where Slurm does not answer, the next run finds them drained.
                let _ = self.release(&work.slurm(), &Vec::from_iter(waiting.untouched));
                return Err(stop);
            }
        }
        Ok(())
    }

    fn roll_group<W: Work>(&mut self, waiting: &mut Waiting, work: &mut W) -> Result<(), W::Stop> {
        while !waiting.nodes.is_empty() {
            let batch = self.next_batch(&work.slurm(), waiting)?;
            let taken: HashSet<_> = batch.iter().collect();
            waiting.nodes.retain(|node| !taken.contains(node));
            waiting.untouched.retain(|node| !taken.contains(node));
            waiting.is_first_batch = false;
            let fit = work.act(self, &batch)?;
            self.resume(&work.slurm(), &fit)?;
            work.prove(self, &fit)?;
        }
        Ok(())
    }

    /// A node that falls idle takes the place of one that still waits for its jobs.
    fn next_batch(&mut self, slurm: &Slurm, waiting: &mut Waiting) -> Result<Vec<NodeName>, SlurmError> {
        let (began, mut told) = (self.access.transport.stopwatch(), Vec::new());
        loop {
            let statuses = slurm.nodes().map_err(|error| error.context("Slurm does not answer"))?;
            let statuses: HashMap<_, _> =
                statuses.iter().map(|status| (status.name.as_str(), status)).collect();
            let (busy, status) = (busy_nodes(slurm)?, |node: &NodeName| statuses.get(node.as_str()).copied());
            // A node that someone else keeps out can run no proof job, so it makes a poor first batch.
            let turn =
                |status: &NodeStatus| (!self.drain.is_on(status), status.is_out(), status.cpus_allocated);
            waiting.nodes.sort_by_cached_key(|node| (busy.contains(node.as_str()), status(node).map(turn)));

            let next = &waiting.nodes[..waiting.size.min(waiting.nodes.len())];
            let is_next: HashSet<_> = next.iter().collect();
            let passed_over: Vec<_> = waiting.untouched.extract_if(|node| !is_next.contains(node)).collect();
            self.release(slurm, &passed_over)?;
            let has_its_one = waiting.is_first_batch && !busy.contains(next[0].as_str());
            let chosen = if has_its_one { &next[..1] } else { next };
            let new = chosen.iter().filter(|node| self.standing(node).is_none());
            let new: Vec<_> = new.filter_map(|node| Some((node, status(node)?))).collect();
            waiting.untouched.extend(
                new.iter().filter(|(_, status)| !self.drain.is_on(status)).map(|&(node, _)| node.clone()),
            );
            self.drain(slurm, &new.into_iter().map(|(_, status)| status.clone()).collect::<Vec<_>>())?;

            let mut idle = self.idle(slurm, chosen)?;
            if !idle.is_empty() {
                idle.truncate(if waiting.is_first_batch { 1 } else { waiting.size });
                return Ok(idle);
            }
            if std::mem::replace(&mut told, chosen.to_vec()) != chosen {
                self.tell(chosen, "drained; waiting for its jobs. If you stop this, run it again later");
            }
            self.access.transport.sleep((began.elapsed() / 4).clamp(POLL, 20 * POLL));
        }
    }

    /// Returns once none of them has a job. For work that took long enough for someone to resume a node.
    pub fn wait_for_all(&self, slurm: &Slurm, nodes: &[NodeName]) -> Result<(), SlurmError> {
        let mut busy = nodes.to_vec();
        while !busy.is_empty() {
            self.wait_for_idle(slurm, &busy)?;
            let idle: HashSet<_> = self.idle(slurm, nodes)?.into_iter().collect();
            busy = nodes.iter().filter(|node| !idle.contains(*node)).cloned().collect();
        }
        Ok(())
    }

    /// As if they had never been drained.
    fn release(&mut self, slurm: &Slurm, nodes: &[NodeName]) -> Result<(), SlurmError> {
        self.drain.lift(slurm, &self.statuses(slurm, nodes)?)?;
        for node in nodes {
            self.standings.remove(node.as_str());
        }
        Ok(())
    }
}
