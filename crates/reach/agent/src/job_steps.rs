//! The jobs that a node runs, seen in its processes. That needs no controller.

use std::collections::HashMap;

use protocol::wire::JobStep;

use crate::{
    accounts::Accounts,
    error::Result,
    procfs::{self, Process, Stat},
};

pub fn any() -> bool {
    procfs::all().iter().any(|process| process.job_step().is_some())
}

/// Only steps in which something still runs: an ended one waits for as long as no controller answers.
pub fn running() -> Result<Vec<JobStep>> {
    let uptime = procfs::uptime();
    let with_uid = |process: &Process| process.stat().zip(process.status().uid());
    let processes: Vec<_> = procfs::all().iter().filter_map(with_uid).collect();
    let mut owners = HashMap::new();
    for (child, uid) in &processes {
        let owner = owners.entry(child.parent).or_insert(*uid);
        *owner = (*uid).max(*owner);
    }
    let step = |(parent, _): &(Stat, u32)| {
        let uid = *owners.get(&parent.pid)?;
        // The extern step only holds a job's place on the node.
        let (job, _) = parent.process().job_step().filter(|(_, step)| step != "extern")?;
        Some((job, uid, (uptime - parent.started) as u64))
    };
    let steps: Vec<_> = processes.iter().filter(|(_, uid)| *uid == 0).filter_map(step).collect();
    let accounts =
        Accounts::with_directory(&steps.iter().map(|(_, uid, _)| uid.to_string()).collect::<Vec<_>>())?;
    Ok(steps
        .into_iter()
        .map(|(job, uid, seconds)| JobStep { job, user: accounts.user_name(uid), seconds })
        .collect())
}
