//! Whether a job has had to give way to another.

use super::{Job, failed::RULE};
use crate::Finding;

const JOBS_NAMED: usize = 3;
const ELSEWHERE: &str = "choose a partition or QOS without preemption";

/// The line of slurmctld's log on the preemption that ended its latest run, if one did.
fn logged<'a>(job: &Job<'a>) -> Option<&'a str> {
    let log = &job.evidence.controller_log;
    let latest = log.iter().rposition(|line| line.contains("preempted JobId="))?;
    // One requeue follows from the preemption. A second had another cause.
    (log[latest..].iter().filter(|line| line.contains("Requeuing JobId=")).count() <= 1)
        .then(|| &*log[latest])
}

fn was_requeued(job: &Job) -> bool {
    job.number("Restarts").is_some_and(|count| count > 0)
        && logged(job).is_some_and(|line| line.contains("has been requeued"))
}

fn for_whom(job: &Job) -> String {
    let named = logged(job).and_then(|line| line.split_once(" for JobId=")?.1.split(['(', ' ']).next());
    // At the end of a grace time, Slurm no longer knows, and logs a word in the number's place.
    let named = named.filter(|id| id.starts_with(|c: char| c.is_ascii_digit()));
    named.map_or_else(|| "a job of higher priority".to_owned(), |id| format!("job {id}"))
}

/// What became of an earlier run of a job that waits or runs now.
pub(super) fn earlier(job: &Job) -> Option<String> {
    was_requeued(job).then(|| format!("it was preempted by {} and requeued", for_whom(job)))
}

/// Says that the job is pending, and puts a preemption before whatever it waits for now.
pub(super) fn of_pending(job: &Job, waiting: Finding) -> Finding {
    let Some(earlier) = earlier(job) else {
        return Finding { message: format!("job {} is pending: {}", job.id, waiting.message), ..waiting };
    };
    let now = &waiting.message;
    Finding {
        message: format!("job {} is pending: {earlier}, and starts from its beginning; now {now}", job.id),
        fix: format!("{}; to keep it from happening again, {ELSEWHERE}", waiting.fix),
        ..waiting
    }
    .seen(format!("slurmctld: {}", logged(job).unwrap_or_default()))
}

/// For a job that has started.
pub(super) fn judge(job: &Job) -> Option<Finding> {
    let (id, state, whom) = (&job.id, job.state(), for_whom(job));
    // A suspension leaves this mark on a job that goes on, and may end in any way.
    let is_marked = job.get("PreemptTime").is_some() && job.get("SuspendTime").is_none();
    let finding = match state {
        // Whoever suspends a job by hand also takes its priority away.
        "SUSPENDED" if job.number("Priority") == Some(0) => return None,
        "SUSPENDED" => suspended(job),
        "RUNNING" if is_marked => RULE
            .warning(format!("job {id} is being preempted by {whom}, and is in its grace time"))
            .fix(format!("let it save its work; next time, {ELSEWHERE}")),
        "COMPLETING" | "REQUEUED" if was_requeued(job) => RULE
            .info(format!("job {id} was preempted by {whom}, and goes back into the queue"))
            .fix(format!("wait; next time, {ELSEWHERE}")),
        "RUNNING" | "CONFIGURING" => return None,
        "COMPLETED" if is_marked => RULE
            .warning(format!("job {id} was preempted by {whom}, and exited with status 0 in its grace time"))
            .fix("see in its output whether it finished its work, or only saved it"),
        _ if state == "PREEMPTED" || is_marked => RULE
            .error(format!("job {id} was preempted: Slurm ended it to make room for {whom}"))
            .fix(format!("submit it again; save checkpoints, or {ELSEWHERE}")),
        _ => return None,
    };
    let line = logged(job).map(|line| format!("slurmctld: {line}"));
    Some(finding.on(job.nodes("NodeList")).seen(job.record()).seen(line.unwrap_or_default()))
}

fn suspended(job: &Job) -> Finding {
    let running = || job.evidence.queue.iter().filter(|other| other.is_running);
    let is_of_its_own = |partition: &Option<String>| partition.as_deref() == job.get("Partition");
    let message = match running().next().is_some() && running().all(|other| is_of_its_own(&other.partition)) {
        true => "Slurm lets it take turns with other jobs of its partition, or has preempted it for one",
        false => "it was preempted by a job of higher priority, and goes on when that has ended",
    };
    let finding = RULE.info(format!("job {} is suspended: {message}", job.id));
    let lines = running().take(JOBS_NAMED).map(|other| {
        let partition = other.partition.as_deref().unwrap_or("unknown");
        format!("job {} of {} runs on {}, in the partition {partition}", other.id, other.user, other.nodes)
    });
    lines.fold(finding, Finding::seen).fix(format!("wait; next time, {ELSEWHERE}"))
}
