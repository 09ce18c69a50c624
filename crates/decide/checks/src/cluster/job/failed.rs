use protocol::evidence::Stake;

use super::{Job, preemption, prolog};
use crate::{
    Finding, Rule,
    cluster::{case::Case, words::duration},
};

pub const RULE: Rule = Rule {
    id: "job-failed",
    summary: "A job has ended badly",
    effect: "`check --job ID` tells a limit that the job hit, a preemption, a fault of its node, a prolog or \
        start that failed and the program's own failure apart. A job that runs or has completed gets a note.",
    detection: "Its record comes from slurmctld, else from accounting or the completion log. Its lines in \
        the logs of slurmd and slurmctld and the end of its error file are read, the latter as the job's owner.",
    fix: "The finding names the option to change. Faults of the job's nodes stand before it.",
};

/// The signal that Slurm records when it cannot open a job's output.
const OUTPUT_FAILED: i32 = 53;

/// With the nodes whose faults may be the cause.
pub(super) fn judge(case: &Case, job: &Job) -> (Finding, Vec<String>) {
    let (id, nodes) = (&job.id, job.nodes("NodeList"));
    let state = job.state();
    let mut said: Vec<String> = job.evidence.log.iter().map(|line| format!("slurmd: {line}")).collect();
    let error_file = job.evidence.error_file.iter().flatten().filter(|output| output.succeeded());
    said.extend(
        error_file
            .flat_map(|output| output.stdout.lines())
            .filter(|line| !line.trim().is_empty())
            .map(|line| format!("its output: {line}")),
    );
    let says = |words: &str| said.iter().any(|line| line.to_lowercase().contains(words));

    let prolog = ["FAILED", "CANCELLED"].contains(&state).then(|| prolog::failure(case, job)).flatten();
    if let Some(prolog::Failure { why, fix, nodes }) = prolog {
        let finding = RULE.error(format!("job {id} never started: {why}")).on(&nodes);
        return (
            finding.seen(job.record()).seen(said.join("\n")).fix(format!("{fix}; then submit it again")),
            nodes,
        );
    }
    let (why, fix) = match state {
        "SUSPENDED" => {
            let finding = RULE.warning(format!("job {id} has not failed: an administrator has suspended it"));
            return (
                finding.on(&nodes).seen(job.record()).fix(format!("run `scontrol resume {id}` as root")),
                nodes,
            );
        }
        "RUNNING" | "COMPLETING" | "CONFIGURING" | "COMPLETED" => {
            let note =
                RULE.info(format!("job {id} has not failed: Slurm has it as {}", state.to_lowercase()));
            let is_suspect = |node: &&String| state != "COMPLETED" || lacks_epilog(case, node);
            let suspects = nodes.iter().filter(is_suspect).cloned().collect();
            let note = note.on(&nodes).seen(job.record()).seen(preemption::earlier(job).unwrap_or_default());
            return (note.fix("nothing"), suspects);
        }
        "TIMEOUT" => (
            format!("it reached its time limit of {}", time_limit(job)),
            "ask for more with --time, or save checkpoints".to_owned(),
        ),
        "OUT_OF_MEMORY" => out_of_memory(job),
        "FAILED"
            if says("oom-kill")
                || says("oom_kill")
                || says("exceeded job memory limit")
                || says("exceeded memory limit") =>
        {
            out_of_memory(job)
        }
        "NODE_FAIL" | "BOOT_FAIL" => (
            "one of its nodes failed under it".to_owned(),
            "submit it again; with --requeue Slurm does that".to_owned(),
        ),
        "DEADLINE" => (
            "it could not end before its deadline".to_owned(),
            "give it a later --deadline or a shorter --time".to_owned(),
        ),
        "CANCELLED" => (
            "it was cancelled".to_owned(),
            "submit it again if that was not meant; slurmctld's log names who did it".to_owned(),
        ),
        _ => by_exit_code(job, says("could not open std")),
    };
    let message = format!("job {id} ended as {}: {why}", state.to_lowercase().replace('_', " "));
    let finding = if state == "CANCELLED" { RULE.warning(message) } else { RULE.error(message) };
    let is_its_own = ["TIMEOUT", "OUT_OF_MEMORY", "DEADLINE", "CANCELLED"].contains(&state);
    (
        finding.on(&nodes).seen(job.record()).seen(said.join("\n")).fix(fix),
        if is_its_own { Vec::new() } else { nodes },
    )
}

/// Then the job's end has drained the node, however well it went.
fn lacks_epilog(case: &Case, node: &str) -> bool {
    let jobs = case.node(node).and_then(|node| node.found.jobs.as_ref());
    jobs.iter().flat_map(|jobs| &jobs.programs).any(|own| own.stake == Stake::Node && own.fault.is_some())
}

/// The completion log has it in minutes.
fn time_limit(job: &Job) -> String {
    let written = job.text("TimeLimit");
    written.parse::<i64>().map_or_else(|_| written.to_owned(), |minutes| duration(minutes.saturating_mul(60)))
}

fn out_of_memory(job: &Job) -> (String, String) {
    let tres = ["AllocTRES", "TRES", "Tres"].iter().find_map(|key| job.get(key)).unwrap_or_default();
    let had = tres.split(',').find_map(|item| item.strip_prefix("mem=")).map(|size| format!(", {size}"));
    (
        format!("it needed more memory than it asked for{}", had.unwrap_or_default()),
        "ask for more with --mem or --mem-per-cpu".to_owned(),
    )
}

fn by_exit_code(job: &Job, output_failed: bool) -> (String, String) {
    let (status, signal) = job.text("ExitCode").split_once(':').unwrap_or_default();
    let (status, signal) = (status.parse::<i32>().unwrap_or(0), signal.parse::<i32>().unwrap_or(0));
    let first = job.nodes("NodeList").into_iter().next();
    let (node, folder) =
        (job.get("BatchHost").or(first.as_deref()).unwrap_or("its node"), job.text("WorkDir"));
    if signal == OUTPUT_FAILED || output_failed {
        let output = job.get("StdOut").unwrap_or("its output file");
        return match job.evidence.has_folder {
            Some(false) => (
                format!(
                    "its working folder {folder} does not exist on {node}, so it could not write its output"
                ),
                "submit it from a shared folder, or name one with --chdir".to_owned(),
            ),
            _ => (
                format!("it could not open {output} on {node}"),
                "name with --output a file in a shared folder that exists, and that its owner can write in"
                    .to_owned(),
            ),
        };
    }
    // A shell reports a child's signal as 128 more.
    let (why, fix) =
        match (status, if signal == 0 && (129..160).contains(&status) { status - 128 } else { signal }) {
            (127, _) => (
                "a program or a library was not found",
                "install it on that node or put it in a share, and check PATH",
            ),
            (126, _) => {
                ("a program could not be run", "make it executable, and check that its mount allows programs")
            }
            (_, 4) => (
                "its program met an illegal instruction",
                "build it for the oldest processor, without -march=native",
            ),
            (_, 6) => ("its program aborted", "read its output for the failed assertion"),
            (_, 7 | 8 | 11) => {
                ("its program crashed", "run it under a debugger; a small `ulimit -s` can also do this")
            }
            (_, 9) => (
                "it was killed",
                "ask for more with --mem; `dmesg` on the node tells whether the kernel did it",
            ),
            (_, 1..) => ("a signal ended it", "find out who sent it; slurmd's log may say"),
            (0, _) => ("Slurm could not start it", "read slurmd's log on its node"),
            _ => {
                return (
                    format!("its script exited with status {status}"),
                    "correct what its output complains of".to_owned(),
                );
            }
        };
    (why.to_owned(), fix.to_owned())
}
