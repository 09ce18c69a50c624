//! The jobs that run here, and the processes that keep a CPU busy outside them.

use std::{
    collections::BTreeMap,
    thread,
    time::{Duration, Instant},
};

use protocol::evidence::Stray;

use super::table::Table;
use crate::{
    files::text,
    probe::{
        files,
        installation::{Installation, run},
        inventory::PEOPLE,
    },
    procfs::{self, Process, Stat},
};

/// In CPUs.
const BUSY: f64 = 0.5;
/// It must be busy in both, so that a command that is soon over is not named.
const LOOKS: [Duration; 2] = [Duration::from_millis(400), Duration::from_millis(1000)];
/// The system's own programs are busy for a while with good reason.
const SYSTEMS_SECONDS: f64 = 20.0;
/// systemd lends these to services, and `nobody` is among them. A directory's people may lie above.
const LENT: std::ops::Range<u32> = PEOPLE.end..65_536;
const KERNEL_THREADS: u32 = 2;
const MOST_NAMED: usize = 8;

type Jobs = BTreeMap<String, Option<String>>;

pub fn find(installation: &Installation) -> (Jobs, Vec<Stray>) {
    let table = Table::read();
    let uptime = procfs::uptime();
    let age = |entry: &Stat| (uptime - entry.started).max(1.0);
    let mut owners: BTreeMap<String, Option<u32>> = BTreeMap::new();
    for (stepd, id) in table.0.values().filter_map(|entry| Some((entry, job_of(entry)?))) {
        let mut tasks = table.0.values().filter(|entry| entry.parent == stepd.pid);
        let owner = owners.entry(id).or_default();
        *owner = owner.or_else(|| tasks.find_map(|task| uid_of(task).filter(|&uid| uid != 0)));
    }

    let suspect = |entry: &'_ Stat| {
        let has_been_busy = entry.cpu_seconds / age(entry) >= BUSY / 2.0;
        let uid = (has_been_busy || entry.state == 'R').then(|| uid_of(entry)).flatten()?;
        let counts = is_person(uid) || has_been_busy && age(entry) >= SYSTEMS_SECONDS;
        (counts && !is_accounted_for(entry, &table, &owners)).then(|| (entry.clone(), uid, 0.0))
    };
    let mut suspects: Vec<_> = table.0.values().filter_map(suspect).collect();
    for look in LOOKS {
        if suspects.is_empty() {
            break;
        }
        let began = Instant::now();
        suspects.iter_mut().for_each(|(entry, _, cpus)| *cpus = demand(entry.pid));
        thread::sleep(look);
        let seconds = began.elapsed().as_secs_f64();
        suspects.iter_mut().for_each(|(entry, _, cpus)| *cpus = (demand(entry.pid) - *cpus) / seconds);
        suspects.retain(|(.., cpus)| *cpus >= BUSY);
    }
    suspects.sort_by(|a, b| b.2.total_cmp(&a.2));
    suspects.truncate(MOST_NAMED);

    let names =
        names(installation, suspects.iter().map(|found| found.1).chain(owners.values().flatten().copied()));
    let name = |uid: u32| names.get(&uid).cloned().unwrap_or_else(|| format!("uid {uid}"));
    let stray = |(entry, uid, cpus): (Stat, u32, f64)| Stray {
        pid: entry.pid,
        seconds: age(&entry) as u64,
        program: entry.name,
        user: name(uid),
        is_persons: is_person(uid),
        cpus,
    };
    let strays = suspects.into_iter().map(stray).collect();
    (owners.into_iter().map(|(id, owner)| (id, owner.map(name))).collect(), strays)
}

fn is_person(uid: u32) -> bool {
    uid >= PEOPLE.start && !LENT.contains(&uid)
}

fn job_of(entry: &Stat) -> Option<String> {
    (entry.name == "slurmstepd").then(|| entry.process().job_step())?.map(|(job, _)| job)
}

/// The real one.
fn uid_of(entry: &Stat) -> Option<u32> {
    entry.process().status().uid()
}

/// It is a job's, the kernel's, or one of our own probes.
fn is_accounted_for(entry: &Stat, table: &Table, jobs: &BTreeMap<String, Option<u32>>) -> bool {
    let is_agent = |entry: &Stat| {
        uid_of(entry) == Some(0)
            && entry.process().file("cmdline").starts_with(&format!("{}/agent/", protocol::STATE_DIR))
    };
    let is_kernels = |entry: &Stat| entry.pid == KERNEL_THREADS && entry.name == "kthreadd";
    let is_head = |entry: &Stat| is_kernels(entry) || job_of(entry).is_some() || is_agent(entry);
    // Without cgroups, only this ties a job's orphan to it.
    let names_a_job = |variable: &str| {
        let job = variable.strip_prefix("SLURM_JOB_ID=").and_then(|id| jobs.get(id));
        job.is_some_and(|owner| owner.is_none() || *owner == uid_of(entry))
    };
    std::iter::once(entry).chain(table.ancestors(entry)).any(is_head)
        || is_jobs_cgroup(&entry.process().file("cgroup"))
        || entry.process().file("environ").split('\0').any(names_a_job)
}

fn is_jobs_cgroup(cgroups: &str) -> bool {
    let is_jobs = |path: &str| {
        !path.starts_with("/user.slice/")
            && (path.contains("slurmstepd.scope/") || path.contains("slurm") && path.contains("/job_"))
    };
    cgroups.lines().filter_map(|line| line.splitn(3, ':').nth(2)).any(is_jobs)
}

/// The seconds for which its threads have had a CPU or waited for one. On a full node, they mostly wait.
fn demand(pid: u32) -> f64 {
    let of_thread = |folder: std::path::PathBuf| {
        let figures = text(folder.join("schedstat"));
        figures.split(' ').take(2).filter_map(|nanoseconds| nanoseconds.parse::<f64>().ok()).sum::<f64>()
            / 1e9
    };
    let threads: f64 = files::entries(Process::of(pid).path("task")).into_iter().map(of_thread).sum();
    // Not every kernel keeps that file.
    if threads > 0.0 { threads } else { Process::of(pid).stat().map_or(0.0, |entry| entry.cpu_seconds) }
}

fn names(installation: &Installation, uids: impl Iterator<Item = u32>) -> BTreeMap<u32, String> {
    let uids: Vec<_> = uids.map(|uid| uid.to_string()).collect();
    if uids.is_empty() {
        return BTreeMap::new();
    }
    let argv: Vec<_> = ["getent", "passwd"].into_iter().chain(uids.iter().map(String::as_str)).collect();
    let said = run(&installation.exec(&argv)).map(|output| output.stdout).unwrap_or_default();
    let account = |line: &str| {
        let mut fields = line.split(':');
        let name = fields.next()?.to_owned();
        Some((fields.nth(1)?.parse().ok()?, name))
    };
    said.lines().filter_map(account).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_slurms_cgroups_make_a_process_a_jobs() {
        for (cgroups, is_jobs) in [
            ("0::/system.slice/slurmstepd.scope/job_7/step_batch/user/task_0", true),
            ("7:freezer:/slurm_n1/uid_2001/job_7/step_0\n0::/system.slice/slurmd.service", true),
            ("0::/system.slice/slurmd.service", false),
            ("0::/user.slice/user-2001.slice/user@2001.service/slurm/job_7", false),
        ] {
            assert_eq!(is_jobs_cgroup(cgroups), is_jobs, "{cgroups}");
        }
    }
}
