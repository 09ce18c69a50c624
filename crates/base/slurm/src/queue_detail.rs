//! The queue with the jobs' names, which may hold any text, line breaks too.
//!
//! Each field ends in a mark that the caller has just drawn at random, so no name can hold it.

use crate::{Error, error::excerpt, gres::gpus_in};

const FIELDS: [&str; 17] = [
    "JobArrayID",
    "Name",
    "UserName",
    "Account",
    "Partition",
    "State",
    "Reason",
    "NodeList",
    "NumNodes",
    "NumCPUs",
    "SubmitTime",
    "StartTime",
    "TimeLimit",
    "tres-alloc",
    "tres-per-job",
    "tres-per-node",
    "tres-per-task",
];

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Job {
    /// Its id, user, state, partitions and nodes.
    pub core: crate::queue::Job,
    pub name: String,
    pub account: Option<String>,
    pub reason: Option<String>,
    pub cpus: Option<u32>,
    pub gpus: Option<u32>,
    /// These two are seconds since 1970. A job that waits has no start.
    pub submitted: Option<i64>,
    pub started: Option<i64>,
    pub limit_minutes: Option<u32>,
}

/// It must run with `SLURM_TIME_FORMAT=%s`.
pub fn command(mark: u64) -> Vec<String> {
    let format = FIELDS.map(|field| format!("{field}:0{}", separator(mark))).join(",");
    ["squeue", "--all", "--noheader", &format!("--Format={format}")].map(str::to_owned).into()
}

/// How many jobs an id stands for: the waiting tasks of an array share one, such as `812_[1,5-99:2%4]`.
pub fn tasks_in(id: &str) -> usize {
    let Some((_, list)) = id.split_once("_[") else { return 1 };
    let count = |range: &str| {
        let (range, step) = range.split_once(':').unwrap_or((range, "1"));
        let (first, last) = range.split_once('-')?;
        let span = last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?;
        Some(span.checked_div(step.parse().ok()?)? as usize + 1)
    };
    let ranges = list.split(['%', ']']).next().unwrap_or_default().split(',');
    ranges.map(|range| count(range).unwrap_or(1)).sum()
}

fn separator(mark: u64) -> String {
    format!("|{mark:x}|")
}

pub fn parse(stdout: &str, mark: u64) -> Result<Vec<Job>, Error> {
    let separator = separator(mark);
    let fields: Vec<_> = stdout.split(&separator).collect();
    let (records, rest) = fields.as_chunks();
    if !matches!(rest, [end] if end.trim().is_empty()) {
        return Err(Error::new(format!("squeue printed {}, which is no whole job", excerpt(&rest.concat()))));
    }
    records.iter().map(job).collect()
}

fn job(fields: &[&str; FIELDS.len()]) -> Result<Job, Error> {
    let [id, name, user, account, partitions, state, reason, nodes, rest @ ..] = *fields;
    let [node_count, cpus, submitted, started, limit, allocated, per_job, per_node, per_task] = rest;
    let known = |text: &str| (!["", "(null)", "None", "N/A", "n/a"].contains(&text)).then(|| text.to_owned());
    let nodes = known(nodes).map(|list| nodeset::expand(&list)).transpose();
    let core = crate::queue::Job {
        id: id.trim().to_owned(),
        user: user.to_owned(),
        state: state.to_owned(),
        partitions: partitions.split_terminator(',').map(str::to_owned).collect(),
        nodes: nodes
            .map_err(|why| Error::new(format!("the nodes of job {}: {why}", excerpt(id))))?
            .unwrap_or_default(),
        ..Default::default()
    };
    // Slurm counts a job's GPUs only where accounting tracks them. Elsewhere there is what the job asked for.
    let counted = allocated.split(',').find_map(|part| part.strip_prefix("gres/gpu=")?.parse().ok());
    let gpus = counted.or_else(|| match [per_job, per_node, per_task].map(gpus_in) {
        [0, 0, 0] => Some(0),
        [0, 0, _] => None,
        [0, each, _] => each.checked_mul(node_count.parse().ok()?),
        [all, ..] => Some(all),
    });
    Ok(Job {
        name: name.to_owned(),
        account: known(account),
        reason: known(reason),
        cpus: cpus.parse().ok(),
        gpus,
        submitted: submitted.parse().ok(),
        started: started.parse().ok().filter(|_| core.holds_nodes()),
        limit_minutes: crate::parse_minutes(limit).ok().flatten(),
        core,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn line(name: &str, rest: &str) -> String {
        let fields = ["7_1", name].into_iter().chain(rest.split(' '));
        fields.map(|field| format!("{field}{}", separator(0xabc))).collect::<String>() + "\n"
    }

    const RUNNING: &str =
        "alice (null) main RUNNING None n[1-2] 2 8 100 160 1-00:00:00 cpu=8 N/A gres:gpu:v100:2 N/A";

    #[test]
    fn reads_running_and_waiting_jobs() {
        let waiting = "bob vision a,b PENDING Resources  1 1 100 999 UNLIMITED cpu=1,gres/gpu=3 N/A N/A N/A";
        let jobs = parse(&(line("a", RUNNING) + &line("b", waiting)), 0xabc).unwrap();
        assert_eq!((&jobs[0].core.nodes[1][..], jobs[0].gpus, jobs[0].started), ("n2", Some(4), Some(160)));
        assert_eq!((jobs[0].limit_minutes, &jobs[0].account, &jobs[0].reason), (Some(1440), &None, &None));
        assert_eq!((&jobs[1].core.id[..], jobs[1].gpus, jobs[1].started), ("7_1", Some(3), None));
        assert_eq!((jobs[1].limit_minutes, jobs[1].reason.as_deref()), (None, Some("Resources")));
    }

    #[test]
    fn each_waiting_task_of_an_array_is_a_job() {
        let ids =
            ["812", "812_3", "812_[9-5000]", "812_[1,3,5-9%2]", "812_[0-98:2]", "812_[7]", "812_[9-1:0]"];
        assert_eq!(ids.map(tasks_in), [1, 1, 4992, 7, 50, 1, 1]);
    }

    #[test]
    fn an_error_or_half_a_job_is_not_an_empty_queue() {
        assert_eq!(parse("", 0xabc), Ok(Vec::new()));
        assert!(parse("slurm_load_jobs error", 0xabc).is_err());
        assert!(parse(&line("a", RUNNING)[..40], 0xabc).is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_id_is_at_least_one_job(id in r"7_\[[0-9,:%.\]-]{0,24}") {
            prop_assert!(tasks_in(&id) >= 1);
        }

        #[test]
        fn keeps_any_name(name in r"(\||\n|8\|root\|| |<b>|é){0,8}") {
            let jobs = parse(&line(&name, RUNNING).repeat(2), 0xabc).unwrap();
            prop_assert_eq!((jobs.len(), &jobs[1].name, &jobs[1].core.user[..]), (2, &name, "alice"));
        }
    }
}
