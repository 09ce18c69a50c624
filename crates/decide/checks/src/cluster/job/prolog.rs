//! Whether one of the site's programs kept a job from starting.

use protocol::evidence::{NamedProgram, Stake};

use super::Job;
use crate::cluster::case::{Case, Seen};

/// What is left of Slurm's error number for a failed prolog, in the place of a signal.
const PROLOG_FAILED: &str = "0:54";

pub(super) struct Failure {
    pub why: String,
    pub fix: String,
    pub nodes: Vec<String>,
}

/// For a job that has ended badly, or is held after its start failed.
pub(super) fn failure(case: &Case, job: &Job) -> Option<Failure> {
    let own = job.nodes("NodeList");
    let mark = format!("[job {}] prolog failed", job.id);
    let logged = |node: &&Seen| {
        node.found.jobs.iter().flat_map(|jobs| &jobs.script_failures).any(|line| line.contains(&mark))
    };
    let says = |words: &str| job.evidence.log.iter().any(|line| line.contains(words));
    // A failed prolog requeues a job, and the logs keep it when the job has started again.
    let has_nodes =
        job.state() != "PENDING" && !own.is_empty() && job.get("NodeList") != Some("None assigned");
    let has_started_again = has_nodes && job.number("Restarts").is_some_and(|count| count > 0);
    let is_of_last_start =
        |node: &&Seen| !has_started_again && (!has_nodes || own.iter().any(|name| name == node.name));
    let mut nodes: Vec<_> = case.nodes.iter().filter(logged).filter(is_of_last_start).collect();
    let option = if says("TaskProlog failed") {
        "TaskProlog"
    } else if !nodes.is_empty()
        || (says(&mark) && !has_started_again)
        || job.get("ExitCode") == Some(PROLOG_FAILED)
    {
        "Prolog"
    } else {
        return unlogged(case, job, &own);
    };
    if nodes.is_empty() {
        nodes = case.nodes.iter().filter(|node| own.iter().any(|name| name == node.name)).collect();
    }
    let broken = |node: &&Seen<'_>| {
        Some((node.name.to_owned(), broken(node).find(|own| own.option == option)?.clone()))
    };
    if let Some((node, program)) = nodes.iter().find_map(broken) {
        return Some(of_program(&node, &program));
    }
    let path = nodes.first().and_then(|node| node.conf()?.get(option)).map(|path| format!(" {path}"));
    let names: Vec<_> = nodes.iter().map(|node| node.name.to_owned()).collect();
    let place = if names.is_empty() { "its node".to_owned() } else { nodeset::fold(&names) };
    Some(Failure {
        why: format!("the site's {option}{} failed on {place}", path.unwrap_or_default()),
        fix: format!("repair the {option} there, and resume the node if Slurm has drained it"),
        nodes: names,
    })
}

/// Where no log names the job, a program that cannot start accounts only for a job that never ran.
fn unlogged(case: &Case, job: &Job, own: &[String]) -> Option<Failure> {
    let is_held = job.state() == "PENDING";
    if !is_held && job.get("Reason") != Some("JobLaunchFailure") {
        return None;
    }
    let required = job.nodes("ReqNodeList");
    let wanted = if own.is_empty() { &required[..] } else { own };
    let is_its = |node: &&Seen| wanted.is_empty() || wanted.iter().any(|name| name == node.name);
    case.nodes.iter().filter(is_its).find_map(|node| Some(of_program(node.name, broken(node).next()?)))
}

fn broken<'a>(node: &Seen<'a>) -> impl Iterator<Item = &'a NamedProgram> + use<'a> {
    let programs = node.found.jobs.iter().flat_map(|jobs| &jobs.programs);
    programs.filter(|program| program.stake == Stake::Start && program.fault.is_some())
}

fn of_program(node: &str, NamedProgram { option, path, fault, .. }: &NamedProgram) -> Failure {
    Failure {
        why: format!(
            "the {option} {path} cannot be started on {node}: {}",
            fault.as_deref().unwrap_or_default()
        ),
        fix: format!("repair {path} there, and resume the node if Slurm has drained it"),
        nodes: vec![node.to_owned()],
    }
}
