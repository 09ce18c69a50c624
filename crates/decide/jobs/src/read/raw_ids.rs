//! An array's task has two ids: `7_3` as its `JobID`, and a plain number as its `JobIDRaw`. Where one file has
//! only the first and another only the second, this finds the records that are of one task.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::merge::may_have_one_owner;
use crate::{Job, JobId, Names, Second, Stage};

/// Ids are used again, so a job is its id and its submission.
type Identity = (JobId, Second);
/// What two records must have in common, beside their submission.
type Times = (Option<Second>, Option<Second>);
/// `None` for a record that takes no part in a round.
type TimesOf = fn(&Job) -> Option<Times>;

fn as_ended(job: &Job) -> Option<Times> {
    (job.stage == Stage::Ended).then_some((job.start, job.end))
}

fn as_started(job: &Job) -> Option<Times> {
    job.start.map(|start| (Some(start), None))
}

fn as_running(job: &Job) -> Option<Times> {
    as_started(job).filter(|_| job.stage == Stage::Running)
}

fn as_submitted(_: &Job) -> Option<Times> {
    Some((None, None))
}

fn as_waiting(job: &Job) -> Option<Times> {
    (job.stage == Stage::Waiting).then_some((None, None))
}

/// How each round sees the records with raw ids, and the tasks. One export may be older than the other, so
/// after the surest pairs come those in which one record saw less.
const ROUNDS: [(TimesOf, TimesOf); 5] = [
    (as_ended, as_ended),
    (as_running, as_started),
    (as_started, as_running),
    (as_submitted, as_waiting),
    (as_waiting, as_submitted),
];

/// Of each job, the record that saw the most.
fn fullest<'a>(records: impl Iterator<Item = &'a Job>) -> Vec<&'a Job> {
    let mut fullest = BTreeMap::<Identity, &Job>::new();
    for job in records {
        let kept = fullest.entry((job.id, job.submit)).or_insert(job);
        *kept = if job.stage > kept.stage { job } else { kept };
    }
    fullest.into_values().collect()
}

/// Gives such a record its task's `JobID`, so that it is seen to be a repeat.
pub fn name_tasks(blocks: &mut [Vec<Job>], names: &Names) {
    let jobs = || blocks.iter().flatten();
    if !jobs().any(|job| job.has_raw_id) || !jobs().any(|job| job.id.is_task()) {
        return;
    }
    let plain: HashSet<Identity> =
        jobs().filter(|job| !job.has_raw_id && !job.id.is_task()).map(|job| (job.id, job.submit)).collect();
    let mut raw = fullest(jobs().filter(|job| job.has_raw_id && !plain.contains(&(job.id, job.submit))));
    let mut tasks = fullest(jobs().filter(|job| job.id.is_task()));
    let (mut task_of, mut taken) = (HashMap::<Identity, JobId>::default(), HashSet::<Identity>::default());
    for (times_of_raw, times_of_task) in ROUNDS {
        let mut candidates = HashMap::<(Second, Times), Vec<&Job>>::default();
        for &task in tasks.iter().rev() {
            if let Some(times) = times_of_task(task) {
                candidates.entry((task.submit, times)).or_default().push(task);
            }
        }
        raw.retain(|job| {
            // An array's first number is its own, and its tasks get later ones.
            let fits =
                |task: &&Job| task.id.number() <= job.id.number() && may_have_one_owner(job, task, names);
            let alike = times_of_raw(job).and_then(|times| candidates.get_mut(&(job.submit, times)));
            let Some(task) = alike.and_then(|alike| Some(alike.remove(alike.iter().rposition(fits)?))) else {
                return true;
            };
            task_of.insert((job.id, job.submit), task.id);
            taken.insert((task.id, task.submit));
            false
        });
        tasks.retain(|task| !taken.contains(&(task.id, task.submit)));
    }
    for job in blocks.iter_mut().flatten().filter(|job| job.has_raw_id) {
        job.id = task_of.get(&(job.id, job.submit)).copied().unwrap_or(job.id);
    }
}
