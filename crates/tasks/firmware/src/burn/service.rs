//! Takes a node out of Slurm's service for a burn, and puts it back.

use checks::cluster::health;
use connection::drain::{Drain, Rollout, Standing};
use nodeset::NodeName;
use protocol::{Problem, wire::Exec};

use crate::hosts::Hosts;

/// The health check would lift its own drain as soon as the node is well, so ours takes its place.
pub const FIRMWARE: Drain = Drain::new("Beowright firmware update").replacing(health::is_ours);

/// Returns whether it did. A node that Slurm does not list needs no drain, unless it runs jobs all the same.
pub fn drain(hosts: &Hosts, rollout: &mut Rollout, node: &NodeName) -> Result<bool, Problem> {
    let slurm = hosts.slurm();
    let why = match slurm.nodes().map(|all| all.into_iter().find(|status| status.name == node.as_str())) {
        Ok(Some(status)) => return Ok(rollout.drain(&slurm, &[status]).map(|()| true)?),
        Ok(None) => "Slurm lists no node of this name".to_owned(),
        Err(why) => format!("Slurm does not answer: {why}"),
    };
    // With cgroup v2, one slurmstepd without a job outlives slurmd. A job's is titled `slurmstepd: [12.batch]`.
    let look = r"grep -qsx slurmd /proc/[0-9]*/comm || grep -qsz '^slurmstepd: \[.*\.' /proc/[0-9]*/cmdline";
    if hosts.call(node, Exec::new(["sh", "-c", look], 20))?.succeeded() {
        return Err(format!("it runs slurmd or a job, and cannot be drained. {why}").into());
    }
    Ok(false)
}

/// Returns once no job runs there, and none can start.
pub fn drain_and_wait(hosts: &Hosts, rollout: &mut Rollout, node: &NodeName) -> Result<(), Problem> {
    if drain(hosts, rollout, node)? {
        rollout.wait_for_idle(&hosts.slurm(), std::slice::from_ref(node))?;
    }
    Ok(())
}

pub fn is_drained(rollout: &Rollout, node: &NodeName) -> bool {
    matches!(rollout.standing(node), Some(Standing::Drained | Standing::KeptOut(_)))
}

pub fn standing_in_words(rollout: &Rollout, node: &NodeName) -> &'static str {
    match rollout.standing(node) {
        None => "it was not drained",
        Some(Standing::Drained | Standing::KeptOut(_)) => "it stays drained",
        Some(Standing::Resumed) => "it was resumed",
    }
}
