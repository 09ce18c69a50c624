use protocol::update::DRAIN_MARK;
use slurm::nodes::NodeStatus;

use crate::{
    Finding, Rule,
    cluster::{
        case::{Case, NODES, Trouble},
        health,
        words::duration,
    },
};

pub const RULE: Rule = Rule {
    id: "node-left-down",
    summary: "Slurm gives no jobs to a node that passes every probe",
    effect: "A node stays down or drained until it is resumed, also after its fault is gone, as with \
        \"Node unexpectedly rebooted\".",
    detection: "Slurm's state of the node is read with its reason, author and age. Where another rule \
        has found an error on that node, the state is folded under it.",
    fix: "Resume it with `node resume`. Ask first if a person drained it.",
};

const LINES_SHOWN: usize = 3;

pub fn judge(case: &mut Case) {
    let parsed =
        case.view().map(|(controller, view)| (controller, view.now, slurm::nodes::parse(&view.nodes)));
    let Some((controller, now, Ok(statuses))) = parsed else {
        for node in case.nodes.clone().iter().filter(|node| node.expected.duties.compute) {
            case.skip(&RULE, node.name, "slurmctld gives no list of nodes");
        }
        return;
    };
    for status in &statuses {
        let is_out = status.drain || status.state == "down" || status.flags.iter().any(|flag| flag == "fail");
        let is_planned =
            status.flags.iter().any(|flag| flag.starts_with("power") || flag.starts_with("reboot"));
        let name = status.name.as_str();
        if is_planned || (!is_out && status.responding) || case.record(name).is_none() {
            continue;
        }
        let state = described(status, now);
        let is_slurms_own = status.reason.as_ref().is_none_or(|reason| reason.is_slurms_own());
        if case.fold(name, Trouble::Jobs, &state)
            || is_slurms_own && case.fold_under(controller.name, Trouble::Contact, name, &state)
        {
            continue;
        }
        let resume = format!("run `beowright node resume {NODES}`");
        let script = status.reason.as_ref().and_then(|reason| failed_script(&reason.text));
        let finding = match &status.reason {
            _ if case.node(name).is_none() => continue,
            _ if !is_out => RULE
                .info("Slurm has not heard from it lately, though it passes every probe")
                .fix("wait a minute or two, or restart its slurmd"),
            Some(reason) if health::is_ours(reason) => RULE
                .warning("the health check has drained it, and its fault is gone")
                .fix(format!("wait for its clean runs, or {resume}")),
            Some(reason) if reason.text.starts_with(DRAIN_MARK) => RULE
                .warning("an update has drained it, and has not finished there")
                .fix("unless that still runs, run `beowright update` again"),
            Some(_) if script.is_some() => {
                let option = script.unwrap_or_default();
                let node = case.node(name);
                let path = node.and_then(|node| node.conf()?.get(option)).map(|path| format!(" {path}"));
                let jobs = node.and_then(|node| node.found.jobs.as_ref());
                let log = jobs.map_or(&[][..], |jobs| &jobs.script_failures);
                let lines =
                    log[log.len().saturating_sub(LINES_SHOWN)..].iter().map(|line| format!("slurmd: {line}"));
                let message =
                    format!("Slurm has drained it, because its {option}{} failed", path.unwrap_or_default());
                lines
                    .fold(RULE.warning(message), Finding::seen)
                    .fix(format!("repair the {option} there, then {resume}"))
            }
            _ if is_slurms_own => {
                RULE.warning("Slurm keeps it out of service, though it passes every probe").fix(resume)
            }
            _ => RULE
                .warning("it is kept out of service, though it passes every probe")
                .fix(format!("if the reason no longer holds, {resume}")),
        };
        case.blame(name, finding.seen(state), Vec::new());
    }
}

/// The option whose program Slurm blames.
fn failed_script(reason: &str) -> Option<&'static str> {
    ["Prolog", "Epilog"].into_iter().find(|option| reason.starts_with(&format!("{option} error")))
}

fn described(status: &NodeStatus, now: i64) -> String {
    let mut text = format!(
        "Slurm has it as {}",
        status.flags.iter().fold(status.state.clone(), |all, flag| format!("{all}+{flag}"))
    );
    if let Some(reason) = &status.reason {
        text += &format!(": \"{}\"", reason.text.replace('\n', " "));
        text.extend(reason.user.iter().map(|user| format!(", set by {user}")));
        let set = reason.time.as_ref().and_then(|time| time.parse::<i64>().ok());
        text.extend(set.map(|set| format!(" {} ago", duration(now.saturating_sub(set)))));
    }
    text
}
