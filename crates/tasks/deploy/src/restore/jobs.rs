//! What becomes of jobs. slurmctld kills each one that runs and that its state does not have as running.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use connection::Connection;
use nodeset::NodeName;
use protocol::{
    backup::Contents,
    evidence::ReadClock,
    wire::{JobStep, ListJobSteps},
};
use slurm::queue::Job;

use crate::guard::listed;

/// A job as the nodes show it.
#[derive(Debug, Clone, PartialEq)]
pub struct Running {
    pub id: String,
    user: String,
    nodes: BTreeSet<NodeName>,
    /// Of its oldest step, in seconds since 1970.
    started: i64,
}

/// In the order of their ids.
pub fn on_nodes(connection: &Connection) -> Vec<Running> {
    let now = connection.ask_controller(ReadClock).unwrap_or(f64::MAX) as i64;
    let answers = connection.fleet.call_each(connection.nodes().into_iter().map(|node| (node, ListJobSteps)));
    let mut jobs = BTreeMap::new();
    for (node, steps) in answers {
        for JobStep { job: id, user, seconds } in steps.unwrap_or_default() {
            let started = now - seconds.cast_signed();
            let new = Running { id: id.clone(), user, nodes: BTreeSet::new(), started };
            let job = jobs.entry((id.len(), id)).or_insert(new);
            job.started = job.started.min(started);
            job.nodes.insert(node.clone());
        }
    }
    jobs.into_values().collect()
}

/// Those that the copy lacks. Where slurmctld did not answer when the copy was made, their age must tell.
pub fn doomed(running: &[Running], copy: &Contents) -> Vec<Running> {
    let started: Option<HashSet<_>> = copy.queue.as_ref().map(|queue| queue.started.iter().collect());
    let is_held = |job: &Running| match &started {
        Some(started) => started.contains(&job.id),
        None => job.started < copy.manifest.queue.saved,
    };
    running.iter().filter(|job| !is_held(job)).cloned().collect()
}

pub fn in_words(jobs: &[Running]) -> String {
    listed(jobs.iter().map(|job| format!("job {} ({}, on {})", job.id, job.user, nodeset::fold(&job.nodes))))
}

/// The copy's queue for the guard, without the jobs whose nodes have fallen idle since.
pub fn expected_queue(running: &[Running], copy: &Contents) -> Option<Vec<Job>> {
    let busy: HashSet<_> = running.iter().flat_map(|job| &job.nodes).map(NodeName::as_str).collect();
    let mut jobs = slurm::queue::parse(&copy.queue.as_ref()?.listing).ok()?;
    jobs.retain(|job| !job.holds_nodes() || job.nodes.iter().any(|node| busy.contains(node.as_str())));
    Some(jobs)
}

#[cfg(test)]
mod tests {
    use protocol::backup::Queue;

    use super::*;

    fn copy() -> Contents {
        let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/../../reach/agent/tests/formats/backup-1.tar");
        agent::archive::Copy::open(sample.as_ref()).unwrap().contents().unwrap()
    }

    fn job(id: &str, node: &str, since_save: i64) -> Running {
        let started = copy().manifest.queue.saved + since_save;
        Running { id: id.into(), user: "alice".into(), nodes: [node.parse().unwrap()].into(), started }
    }

    #[test]
    fn a_job_that_waited_in_the_copy_and_runs_now_is_doomed() {
        // The step of job 7 came late, after a long prolog.
        let running = [job("3", "n2", 5), job("7", "n1", 60), job("9", "n2", 5)];
        assert_eq!(in_words(&doomed(&running, &copy())), "job 3 (alice, on n2), job 9 (alice, on n2)");
        let (running, unasked) =
            ([job("3", "n2", 0), job("7", "n1", -1)], Contents { queue: None, ..copy() });
        assert_eq!(doomed(&running, &unasked), running[..1]);
    }

    #[test]
    fn a_job_on_a_dead_node_is_in_nobodys_way() {
        let listing = "1|RUNNING|p|n1|||a\n2|RUNNING|p|dead|||a\n3|PENDING|p||||a\n".to_owned();
        let copy = Contents { queue: Some(Queue { listing, started: Vec::new() }), ..copy() };
        let ids: Vec<_> =
            expected_queue(&[job("1", "n1", 0)], &copy).unwrap().into_iter().map(|job| job.id).collect();
        assert_eq!(ids, ["1", "3"]);
    }
}
