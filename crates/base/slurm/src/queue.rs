//! The jobs that slurmctld holds, as `squeue` prints them.

use serde::Serialize;

use crate::{Error, error::excerpt};

/// Lists every unfinished job, those of hidden partitions too.
///
/// A job's name is left out: its owner may put any text in it, and `squeue` escapes nothing. The
/// user comes last, where a `|` in that name does no harm.
pub const COMMAND: &[&str] = &["squeue", "--all", "--noheader", "--format=%i|%T|%P|%N|%n|%x|%u"];

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Job {
    /// Such as `12`, `12_3`, `12_[4-9]` or `12+1`.
    pub id: String,
    pub user: String,
    /// As `squeue` spells it: `RUNNING`, `PENDING` and so on.
    pub state: String,
    pub partitions: Vec<String>,
    /// Allocated.
    pub nodes: Vec<String>,
    pub required_nodes: Vec<String>,
    pub excluded_nodes: Vec<String>,
}

/// States of a job that waits or has ended. Any other, a future one too, is taken to hold nodes.
const OFF_NODES: &str = "PENDING REQUEUED REQUEUE_FED REQUEUE_HOLD RESV_DEL_HOLD REVOKED SPECIAL_EXIT \
    BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT";

impl Job {
    /// Whether it is on its nodes: running, suspended, configuring, completing and the like.
    pub fn holds_nodes(&self) -> bool {
        !OFF_NODES.split(' ').any(|state| state.eq_ignore_ascii_case(&self.state))
    }
}

/// Reads the output of [`COMMAND`]. A line that is not a job is an error, so no job is overlooked.
pub fn parse(stdout: &str) -> Result<Vec<Job>, Error> {
    let lines = stdout.lines().map(str::trim).enumerate().filter(|(_, line)| !line.is_empty());
    lines
        .map(|(index, line)| {
            let number = index + 1;
            job(line).map_err(|why| Error::new(format!("line {number} of squeue, {}: {why}", excerpt(line))))
        })
        .collect()
}

fn job(line: &str) -> Result<Job, String> {
    let fields: Vec<&str> = line.splitn(7, '|').map(str::trim).collect();
    let [id, state, partitions, nodes, required, excluded, user] = fields[..] else {
        return Err("it does not have the 7 fields that were asked for".to_owned());
    };
    if !id.starts_with(|c: char| c.is_ascii_digit()) {
        return Err("it does not start with a job id".to_owned());
    }
    let names = |list| match list {
        "(null)" | "n/a" => Ok(Vec::new()),
        list => nodeset::expand(list).map_err(|why| why.to_string()),
    };
    Ok(Job {
        id: id.to_owned(),
        user: user.to_owned(),
        state: state.to_owned(),
        partitions: partitions.split_terminator(',').map(str::to_owned).collect(),
        nodes: names(nodes)?,
        required_nodes: names(required)?,
        excluded_nodes: names(excluded)?,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_running_and_pending_jobs() {
        let jobs = parse("7|RUNNING|main|n[1-2]|||alice\n8_[1-9%2]|PENDING|a,b||n1|(null)|bob\n").unwrap();
        assert!(jobs[0].holds_nodes() && !jobs[1].holds_nodes());
        assert_eq!(jobs[0].nodes, ["n1", "n2"]);
        assert_eq!(jobs[1].partitions, ["a", "b"]);
        assert_eq!((jobs[1].required_nodes.len(), jobs[1].excluded_nodes.len()), (1, 0));
    }

    #[test]
    fn an_error_message_is_not_an_empty_queue() {
        assert_eq!(parse("\n"), Ok(Vec::new()));
        assert!(parse("slurm_load_jobs error: Unable to contact slurm controller").is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn keeps_any_user_name(user in "[!-~]([ -~]{0,9}[!-~])?") {
            let jobs = parse(&format!("1|COMPLETING|p|n1|||{user}")).unwrap();
            prop_assert_eq!(&jobs[0].user, &user);
        }

        #[test]
        fn survives_any_text(text in r"[1n|\[\],é\n-]{0,60}") {
            let _ = parse(&text);
        }
    }
}
