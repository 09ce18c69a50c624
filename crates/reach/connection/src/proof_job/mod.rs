//! A short MPI job of our own, as `apply` and `check --deep` run it: its user, its command and its verdict.

mod culprits;
mod user;

use std::collections::HashSet;

pub use culprits::{Suspects, find_culprits};
use nodeset::NodeName;
use protocol::wire::Output;
pub use user::{Admission, choose_user};

/// Slurm's words for a job that must wait, and for one that the site's rules keep out. Neither is a fault.
const BUSY: [&str; 4] = ["busy", "Immediate", "Connection timed out", "Required node not available"];
const RULES: [&str; 9] = [
    "permission denied",
    "not permitted",
    "account",
    "qos",
    "policy",
    "node count",
    "time limit",
    "partition",
    "reservation",
];

pub enum Verdict {
    Passed,
    /// Other jobs came first.
    Busy,
    /// Slurm gave the job no nodes for another reason, which says nothing about them either.
    NotStarted(String),
    Failed(String),
}

/// The words that ask Slurm for one rank on each node, at once or not at all.
pub fn launcher(has_pmix: bool, partition: &str, nodes: &[NodeName], job_name: &str) -> Vec<String> {
    let mut argv = vec![
        if has_pmix { "srun" } else { "salloc" }.to_owned(),
        format!("--partition={partition}"),
        format!("--nodelist={}", nodeset::fold(nodes)),
        format!("--nodes={}", nodes.len()),
        format!("--job-name={job_name}"),
    ];
    argv.extend(["--ntasks-per-node=1", "--time=1", "--immediate=10", "--chdir=/tmp"].map(str::to_owned));
    argv
}

pub fn judge(output: &Output, nodes: &[NodeName]) -> Verdict {
    // A host name may have a domain.
    let said = output.stdout.lines().filter_map(|line| line.strip_prefix("proof ")?.split_once(' '));
    let said: HashSet<_> = said.map(|(host, ranks)| (host.split('.').next(), ranks.parse().ok())).collect();
    let refusal = ["Unable to allocate resources: ", "Job submit/allocate failed: "]
        .iter()
        .find_map(|start| output.stderr.split_once(start));
    match refusal.and_then(|(_, rest)| rest.lines().next()) {
        Some(why) if BUSY.iter().any(|words| why.contains(words)) => Verdict::Busy,
        Some(why) if RULES.iter().any(|words| why.to_lowercase().contains(words)) => {
            Verdict::NotStarted(format!("Slurm would not start the job: {why}"))
        }
        Some(why) => Verdict::Failed(why.to_owned()),
        None if !output.succeeded() && output.stderr.lines().any(denies_task_prolog) => {
            Verdict::NotStarted("the job's user may not run the TaskProlog".to_owned())
        }
        None if !output.succeeded() => Verdict::Failed(output.complaint()),
        None if nodes.iter().all(|node| said.contains(&(Some(node.as_str()), Some(nodes.len())))) => {
            Verdict::Passed
        }
        None => Verdict::Failed("its ranks did not find each other".to_owned()),
    }
}

/// A site may keep it for a group of its people.
fn denies_task_prolog(line: &str) -> bool {
    line.contains("task_prolog") && line.contains("Permission denied")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(code: i32, stdout: &str, stderr: &str) -> Verdict {
        let output =
            Output { code: Some(code), timed_out: false, stdout: stdout.into(), stderr: stderr.into() };
        judge(&output, &["a".parse().unwrap(), "b".parse().unwrap()])
    }

    #[test]
    fn ranks_that_each_ran_alone_prove_nothing() {
        assert!(matches!(verdict(0, "proof b 2\nproof a 2\n", ""), Verdict::Passed));
        assert!(matches!(verdict(0, "proof a 1\nproof b 1\n", ""), Verdict::Failed(_)));
    }

    #[test]
    fn a_job_that_got_no_nodes_is_no_failure() {
        let busy = verdict(1, "", "srun: error: Unable to allocate resources: Requested nodes are busy\n");
        assert!(matches!(busy, Verdict::Busy));
    }

    #[test]
    fn a_job_that_slurm_cannot_place_at_all_is_one() {
        for why in
            ["Requested node configuration is not available", "Socket timed out on send/recv operation"]
        {
            let stderr = format!("srun: error: Unable to allocate resources: {why}\n");
            assert!(matches!(verdict(1, "", &stderr), Verdict::Failed(_)));
        }
    }

    #[test]
    fn a_task_prolog_for_one_group_says_nothing_of_the_nodes() {
        let denied = "slurmstepd: error: Could not run slurm task_prolog [/opt/p]: Permission denied\n";
        assert!(matches!(verdict(1, "", denied), Verdict::NotStarted(_)));
        assert!(matches!(verdict(1, "", "error: TaskProlog failed status=1\n"), Verdict::Failed(_)));
    }
}
