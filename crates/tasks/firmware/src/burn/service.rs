//! Takes a node out of Slurm's service for a burn, and puts it back. A person's drain is never lifted.

use std::{
    thread,
    time::{Duration, Instant},
};

use checks::cluster::health;
use connection::registration::state_command;
use nodeset::NodeName;
use protocol::wire::Exec;
use slurm::{
    nodes::{self, NodeStatus},
    queue,
};

use crate::reach::Reach;

/// Every reason of ours starts with it.
const MARK: &str = "Beowright firmware update";
const POLL: Duration = Duration::from_millis(500);
const SLURM_LIMIT: Duration = Duration::from_secs(180);

pub struct Service<'a> {
    node: &'a NodeName,
    is_in_slurm: bool,
    /// What holds for the node now, as a sentence about it.
    pub standing: String,
    pub is_drained: bool,
}

fn status(reach: &Reach, node: &NodeName) -> Result<Option<NodeStatus>, String> {
    let all = nodes::parse(&reach.slurm(nodes::COMMAND)?).map_err(|error| error.to_string())?;
    Ok(all.into_iter().find(|status| status.name == node.as_str()))
}

/// The reason for which someone else keeps it out.
fn theirs(status: &NodeStatus) -> Option<&str> {
    let reason = status.reason.as_ref().filter(|_| status.drain || status.state == "down")?;
    (!reason.text.starts_with(MARK)).then_some(&reason.text)
}

/// The health check lifts its own drain as soon as the node is well.
fn is_health_checks(status: &NodeStatus) -> bool {
    status.reason.as_ref().is_some_and(health::is_ours)
}

impl<'a> Service<'a> {
    pub fn of(node: &'a NodeName) -> Self {
        Self { node, is_in_slurm: false, standing: "it was not drained".to_owned(), is_drained: false }
    }

    fn set(&self, reach: &Reach, state: &str, reason: Option<&str>) -> Result<(), String> {
        let done = reach.slurm(&state_command(&[self.node], state, reason));
        done.map(drop).map_err(|why| format!("Slurm does not {state} it: {why}"))
    }

    /// Returns once no job runs there, and none can start.
    pub fn leave(&mut self, reach: &Reach) -> Result<(), String> {
        let status = match status(reach, self.node) {
            Ok(Some(status)) => status,
            unknown => return self.refuse_if_slurm_runs(reach, unknown.err()),
        };
        if theirs(&status).is_none() || !status.drain || is_health_checks(&status) {
            self.drain(reach, &status)?;
        }
        (self.is_in_slurm, self.is_drained, self.standing) = (true, true, "it stays drained".to_owned());
        let (began, mut has_told) = (Instant::now(), false);
        while !self.is_out(reach)? {
            if !std::mem::replace(&mut has_told, true) {
                reach
                    .progress(self.node, "drained; waiting for its jobs. If you stop this, it stays drained");
            }
            thread::sleep((began.elapsed() / 4).clamp(POLL, 20 * POLL));
        }
        Ok(())
    }

    fn drain(&self, reach: &Reach, status: &NodeStatus) -> Result<(), String> {
        // A node that is only down comes back when it registers after a reboot.
        let kept = theirs(status).filter(|_| !is_health_checks(status));
        self.set(reach, "drain", Some(kept.unwrap_or(MARK)))
    }

    /// Renews a drain that someone has lifted, or that the health check may lift.
    pub fn keep_drained(&self, reach: &Reach) -> Result<(), String> {
        if !self.is_in_slurm {
            return Ok(());
        }
        let status = status(reach, self.node).map_err(|why| format!("Slurm does not answer: {why}"))?;
        let status = status.ok_or("Slurm no longer lists it")?;
        if !status.drain {
            reach.progress(self.node, "someone has resumed it; draining it again");
        }
        if !status.drain || is_health_checks(&status) { self.drain(reach, &status) } else { Ok(()) }
    }

    /// Whether it has no job. The queue is read once the drain is known to stand.
    pub fn is_out(&self, reach: &Reach) -> Result<bool, String> {
        if !self.is_in_slurm {
            return Ok(true);
        }
        self.keep_drained(reach)?;
        let jobs = reach
            .slurm(queue::COMMAND)
            .and_then(|text| queue::parse(&text).map_err(|error| error.to_string()));
        let jobs = jobs.map_err(|why| format!("the queue cannot be read: {why}"))?;
        Ok(!jobs
            .iter()
            .any(|job| job.holds_nodes() && job.nodes.iter().any(|name| name == self.node.as_str())))
    }

    fn refuse_if_slurm_runs(&self, reach: &Reach, silence: Option<String>) -> Result<(), String> {
        // With cgroup v2, one slurmstepd without a job outlives slurmd. A job's is titled `slurmstepd: [12.batch]`.
        let look =
            r"grep -qsx slurmd /proc/[0-9]*/comm || grep -qsz '^slurmstepd: \[.*\.' /proc/[0-9]*/cmdline";
        let look = Exec::new(["sh", "-c", look], 20);
        if !reach.call(self.node, look).map_err(|fault| fault.to_string())?.succeeded() {
            return Ok(());
        }
        let why = silence.map_or("Slurm lists no node of this name".to_owned(), |why| {
            format!("Slurm does not answer: {why}")
        });
        Err(format!("it runs slurmd or a job, and cannot be drained. {why}"))
    }

    /// So that `sinfo -R` tells why it is still out.
    pub fn note(&self, reach: &Reach, what: &str) {
        if self.is_in_slurm
            && status(reach, self.node).ok().flatten().is_some_and(|status| theirs(&status).is_none())
        {
            let _ = self.set(reach, "drain", Some(&format!("{MARK}: {what}")));
        }
    }

    /// The reply is the reason of someone else, for which it stays out.
    pub fn come_back(&mut self, reach: &Reach) -> Result<Option<String>, String> {
        if !self.is_in_slurm {
            return Ok(None);
        }
        let before = self.wait_for(reach, |_| true)?;
        if let Some(reason) = theirs(&before) {
            return Ok(Some(reason.to_owned()));
        }
        if before.drain || before.state == "down" {
            self.set(reach, "resume", None)?;
        }
        (self.is_drained, self.standing) = (false, "it was resumed".to_owned());
        self.wait_for(reach, |status| status.responding && !status.invalid && status.state != "down")
            .map(|_| None)
    }

    fn wait_for(&self, reach: &Reach, holds: impl Fn(&NodeStatus) -> bool) -> Result<NodeStatus, String> {
        let began = Instant::now();
        loop {
            match status(reach, self.node) {
                Ok(Some(status)) if holds(&status) => return Ok(status),
                _ if began.elapsed() < SLURM_LIMIT => thread::sleep(POLL),
                Err(why) => return Err(format!("Slurm does not answer: {why}")),
                Ok(_) => return Err("its slurmd does not answer the controller".to_owned()),
            }
        }
    }
}
