use protocol::evidence::Stray;

use crate::{
    Rule,
    cluster::{
        case::Case,
        words::{duration, listed},
    },
};

pub const RULE: Rule = Rule {
    id: "stray-process",
    summary: "A process outside Slurm keeps a compute node's CPUs busy",
    effect: "Slurm takes those CPUs for free. A job that shares them is slow, and an MPI job waits for that rank.",
    detection: "A process that belongs to no job is watched for 1.4 seconds, and counts if it uses or waits for \
        half a CPU or more. A person's process beside a job is a warning. On a node without a job, or for a \
        program of the system's, it is a note.",
    fix: "Ask its owner to run it as a job, or end it. `node_access = \"jobs\"` keeps users without a job off the node.",
};

const JOBS_NAMED: usize = 5;

pub fn judge(case: &mut Case) {
    for node in case.nodes.clone().into_iter().filter(|node| node.expected.duties.compute) {
        let Some(jobs) = node.jobs(case, &RULE) else { continue };
        let is_beside_jobs = !jobs.running.is_empty();
        let strays: Vec<_> = jobs.strays.iter().filter(|stray| stray.is_persons || is_beside_jobs).collect();
        let Some(first) = strays.iter().find(|stray| stray.is_persons).or(strays.first()) else { continue };
        let message = format!("{}'s process {} keeps a CPU busy outside Slurm", first.user, first.program);
        let running = jobs.running.iter().take(JOBS_NAMED).map(|(id, owner)| match owner {
            Some(owner) => format!("job {id} of {owner}"),
            None => format!("job {id}"),
        });
        let finding = match (is_beside_jobs, first.is_persons) {
            (true, true) => RULE.warning(format!("{message}, beside {}", listed(running))),
            (true, false) => RULE.info(format!("{message}, beside {}", listed(running))),
            (false, _) => RULE.info(format!("{message}; no job runs there now")),
        };
        let own = strays.iter().filter(|stray| stray.user == first.user).map(|stray| stray.pid.to_string());
        let fix = match first.is_persons {
            true => format!(
                "ask {} to run it as a job, or run `kill {}` there",
                first.user,
                Vec::from_iter(own).join(" ")
            ),
            false => format!("find out why; `systemctl status {}` there names its service", first.pid),
        };
        let finding = strays.iter().fold(finding, |finding, stray| finding.seen(described(stray)));
        case.blame(node.name, finding.fix(fix), Vec::new());
    }
}

fn described(Stray { pid, program, user, cpus, seconds, .. }: &Stray) -> String {
    let age = duration(*seconds as i64);
    format!(
        "process {pid} ({program}) of {user} uses or waits for {:.0}% of a CPU, and began {age} ago",
        cpus * 100.0
    )
}
