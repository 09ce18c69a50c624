//! Leaves out the jobs with which Beowright itself tries a cluster.

use foldhash::{HashMap, HashSet};

use super::worker::Asides;
use crate::{History, Job, JobId, Kind, Name, Stage, calendar::DAY};

/// They run as this user.
pub const USER: &str = "beowright-proof";
/// Where they ran as someone else, only these names show them.
pub const OWN_JOB_NAMES: [&str; 3] = ["beowright-proof", "beowright-check", "beowright-bench"];
/// sacct's default width leaves this many letters of a user's name.
const FEWEST_LETTERS: usize = 8;
/// A trial starts at once or not at all, and has a limit of one minute, which Slurm enforces some seconds late.
const MOST_SECONDS: i64 = 120;
/// So that nobody hides work by cutting it into many short jobs.
const MOST_SECONDS_A_DAY: i64 = 600;

/// Also for a name that sacct cut short, and ended with `+`.
fn stands_for(written: &[u8], name: &str) -> bool {
    match written.strip_suffix(b"+") {
        Some(beginning) => beginning.len() >= FEWEST_LETTERS && name.as_bytes().starts_with(beginning),
        None => written == name.as_bytes(),
    }
}

#[inline]
pub fn is_own_name(job_name: &[u8]) -> bool {
    job_name.starts_with(b"beow") && OWN_JOB_NAMES.iter().any(|name| stands_for(job_name, name))
}

/// It ran for longer than any trial, whoever it is said to be of.
pub fn is_work(job: &Job) -> bool {
    job.seconds_run() > MOST_SECONDS
}

/// Anyone can give a job one of our names, so the job must also be as small as ours are.
fn is_as_small_as_a_trial(job: &Job) -> bool {
    let (submit, nodes) = (job.submit.get(), job.asked.nodes.max(job.held.nodes));
    let start = job.start.map_or(submit, |start| start.get());
    job.stage == Stage::Ended
        && !job.id.is_task()
        && job.asked.gpus == 0
        && (nodes == 0 || job.asked.cpus <= nodes)
        && start - submit <= MOST_SECONDS
        && job.end.is_some_and(|end| end.get() - start <= MOST_SECONDS)
}

/// Returns how many jobs it left out.
pub fn leave_out(history: &mut History, asides: &Asides) -> u64 {
    let [named, never_ours] =
        [&asides.named_like_ours, &asides.never_ours].map(|ids| ids.iter().collect::<HashSet<&JobId>>());
    let users = history.names.all(Kind::User);
    let is_own_user: Vec<_> = users.iter().map(|user| stands_for(user.as_bytes(), USER)).collect();
    if named.is_empty() && !is_own_user.contains(&true) {
        return 0;
    }
    let root = history.names.find(Kind::User, "root");
    let user_and_day = |job: &Job| (job.user, job.submit.get() / DAY);
    let mut seconds = HashMap::<(Name, i64), i64>::default();
    for job in history.jobs().filter(|job| named.contains(&job.id) && is_as_small_as_a_trial(job)) {
        *seconds.entry(user_and_day(job)).or_default() += job.seconds_run().max(1);
    }
    let is_trial =
        |job: &Job| is_as_small_as_a_trial(job) && seconds[&user_and_day(job)] <= MOST_SECONDS_A_DAY;
    let is_own = |job: &Job| {
        is_own_user[job.user.index()]
            || (named.contains(&job.id) && (Some(job.user) == root || is_trial(job)))
    };
    let count = |blocks: &[Vec<Job>]| blocks.iter().map(Vec::len).sum::<usize>();
    let before = count(&history.blocks);
    history
        .blocks
        .iter_mut()
        .for_each(|block| block.retain(|job| !is_own(job) || never_ours.contains(&job.id)));
    (before - count(&history.blocks)) as u64
}
