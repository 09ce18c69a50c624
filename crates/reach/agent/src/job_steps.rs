//! The jobs that a node runs, seen in its processes. That needs no controller.

use std::{collections::HashMap, fs};

use protocol::wire::JobStep;

use crate::{accounts::Accounts, error::Result, facts};

/// `/proc` counts time in hundredths of a second.
const TICKS: f64 = 100.0;

struct Process {
    pid: String,
    parent: String,
    uid: u32,
    /// Seconds after the boot.
    started: f64,
}

/// The job and the step in a title such as `slurmstepd: [12.batch]`. With cgroup v2, one slurmstepd without a
/// job always runs.
fn parse_title(title: &str) -> Option<(&str, &str)> {
    title.strip_prefix("slurmstepd: [")?.split([']', ' ']).next()?.split_once('.')
}

fn pids() -> impl Iterator<Item = String> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).filter(|pid| pid.parse::<u32>().is_ok())
}

fn title(pid: &str) -> String {
    facts::text(format!("/proc/{pid}/cmdline"))
}

pub fn any() -> bool {
    pids().any(|pid| parse_title(&title(&pid)).is_some())
}

fn process(pid: String) -> Option<Process> {
    let (stat, status) =
        (facts::text(format!("/proc/{pid}/stat")), facts::text(format!("/proc/{pid}/status")));
    // The program's name comes before these, and may hold anything.
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let uid =
        status.lines().find_map(|line| line.strip_prefix("Uid:")?.split_whitespace().next()?.parse().ok())?;
    let started = fields.get(19)?.parse::<f64>().ok()? / TICKS;
    Some(Process { pid, parent: (*fields.get(1)?).to_owned(), uid, started })
}

/// Only steps in which something still runs: an ended one waits for as long as no controller answers.
pub fn running() -> Result<Vec<JobStep>> {
    let uptime: f64 =
        facts::text("/proc/uptime").split(' ').next().and_then(|up| up.parse().ok()).unwrap_or(0.0);
    let processes: Vec<_> = pids().filter_map(process).collect();
    let mut owners = HashMap::new();
    for child in &processes {
        let owner = owners.entry(&child.parent).or_insert(child.uid);
        *owner = child.uid.max(*owner);
    }
    let step = |parent: &Process| {
        let (uid, title) = (*owners.get(&parent.pid)?, title(&parent.pid));
        // The extern step only holds a job's place on the node.
        let (job, _) = parse_title(&title).filter(|(_, step)| *step != "extern")?;
        Some((job.to_owned(), uid, (uptime - parent.started) as u64))
    };
    // Any user can give a process such a title, but not run it as root.
    let steps: Vec<_> = processes.iter().filter(|process| process.uid == 0).filter_map(step).collect();
    let accounts =
        Accounts::with_directory(&steps.iter().map(|(_, uid, _)| uid.to_string()).collect::<Vec<_>>())?;
    Ok(steps
        .into_iter()
        .map(|(job, uid, seconds)| JobStep { job, user: accounts.user_name(uid), seconds })
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slurmstepd_that_always_runs_is_no_job() {
        assert_eq!(parse_title("slurmstepd: [12.batch]\0"), Some(("12", "batch")));
        assert_eq!(parse_title("slurmstepd: [12.extern stepmgr]\0"), Some(("12", "extern")));
        assert_eq!(parse_title("/usr/sbin/slurmstepd\0infinity\0"), None);
        assert_eq!(parse_title("slurmstepd: [infinity]\0"), None);
    }
}
