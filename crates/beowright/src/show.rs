//! Plans, reports and tables as people read them.

use connection::{NodeFailure, Outcome, Plan, Report, fold};
use protocol::{Action, Change, Subject};
use text::words::counted;

use crate::output::{self, BOLD, CYAN, GREEN, PLAIN, RED, YELLOW, paint};

pub fn change(nodes: &str, change: &Change) -> String {
    let style = match change.action {
        action if action.takes_away() => RED,
        Action::Create | Action::Install | Action::Start => GREEN,
        _ => YELLOW,
    };
    let interruption =
        plan::services::slurm::interruption(change).map(|what| format!("  (interrupts service: {what})"));
    let mut text = format!(
        "{} {} on {}{}\n",
        paint(style.bold(), &change.action.to_string()),
        paint(BOLD, &change.resource.to_string()),
        paint(PLAIN, nodes),
        paint(YELLOW, &interruption.unwrap_or_default())
    );
    for line in change.diff.split_terminator('\n') {
        text += &format!("    {}\n", diff_line(line));
    }
    text
}

pub fn diff_line(line: &str) -> String {
    let style = match line.chars().next() {
        Some('+') => GREEN,
        Some('-') => RED,
        Some('@') => CYAN,
        _ => PLAIN,
    };
    paint(style, line)
}

pub fn tally(changes: &[connection::NodeChange]) -> String {
    let nodes: std::collections::HashSet<_> = changes.iter().map(|change| &change.node).collect();
    format!("{} on {}", counted(changes.len(), "change"), counted(nodes.len(), "node"))
}

pub fn time(second: i64) -> String {
    let local =
        jiff::Timestamp::from_second(second).map(|time| time.to_zoned_datetime(jiff::tz::TimeZone::system()));
    local.map_or_else(|_| second.to_string(), |time| time.strftime("%Y-%m-%d %H:%M:%S %Z").to_string())
}

/// Who was at work last, and which nodes leave.
pub fn plan_head(plan: &Plan) -> String {
    let mut text = String::new();
    if let Some(run) = &plan.last_run {
        let verb = match (&run.undoes, &run.restored) {
            (Some(_), _) => "undo",
            (None, Some(_)) => "restore",
            (None, None) => "apply",
        };
        let end = match run.outcome {
            Outcome::Unfinished => "; it has not finished",
            Outcome::Failed => "; it had failures",
            Outcome::Succeeded => "",
        };
        let why = run.note.message.as_ref().map(|message| format!(", {message:?}")).unwrap_or_default();
        text += &paint(
            PLAIN,
            &format!("Last {verb}: {} at {} (run {}{why}){end}.\n\n", run.by, time(run.started), run.id),
        );
    }
    if let Some(connection::SlurmUpgrade { from, to, steps }) = &plan.upgrade {
        let heading = if from == to {
            format!("An upgrade of Slurm was cut off. To end up with {to}, apply will")
        } else {
            format!("Slurm goes from {from} to {to}, which cannot be undone. apply will")
        };
        text += &(paint(RED.bold(), &heading) + "\n");
        text.extend(steps.iter().zip(1..).map(|(step, number)| format!("  {number}. {step}\n")));
        text += "\n";
    }
    if !plan.removed_nodes.is_empty() {
        text += &paint(RED.bold(), &format!("Leaving the cluster: {}", nodeset::fold(&plan.removed_nodes)));
        text += "\n\n";
    }
    text
}

/// Every change with its whole diff.
pub fn plan(plan: &Plan) -> String {
    let mut text = plan_head(plan);
    for group in fold(plan.changes.iter().map(|planned| (&planned.node, &planned.change))) {
        text += &change(&group.nodes, group.what);
    }
    if plan.changes.is_empty() {
        text + no_changes(plan.failures.is_empty() && plan.refusals.is_empty())
    } else {
        text + &format!("\n{}.\n", tally(&plan.changes))
    }
}

/// It reads as "all is well", so it never stands above an error.
pub fn no_changes(is_well: bool) -> &'static str {
    if is_well { "No changes.\n" } else { "" }
}

pub fn report(report: &Report) -> String {
    let mut text = match &report.run {
        Some(run) => format!("Run {run}: made {}.\n", tally(&report.changes)),
        None => no_changes(report.failures.is_empty()).to_owned(),
    };
    for (heading, changes) in [
        ("Planned, but no longer needed", &report.unneeded),
        ("Needed, though not planned", &report.unplanned),
    ] {
        for group in fold(changes.iter().map(|one| (&one.node, (one.change.action, &one.change.resource)))) {
            text += &format!("{heading}: {} {} on {}.\n", group.what.0, group.what.1, group.nodes);
        }
    }
    if !report.proven.is_empty() {
        text += &format!("An MPI job ran on {}.\n", nodeset::fold(&report.proven));
    }
    for group in fold(report.unproven.iter().map(|unproven| (&unproven.node, &unproven.reason))) {
        text += &format!("Not proven: {} ({}). The next apply tries again.\n", group.nodes, group.what);
    }
    paint(PLAIN, &text)
}

pub fn warnings(warnings: &[impl ToString]) {
    warnings.iter().for_each(|warning| output::warn(&warning.to_string()));
}

pub fn failures(failures: &[NodeFailure]) {
    for group in fold(failures.iter().map(|failed| (&failed.node, &failed.failure))) {
        let (nodes, protocol::Failure { resource, message }) = (&group.nodes, group.what);
        output::complain(&match resource {
            Subject::Refused => format!("refused: {message}"),
            Subject::Connection
            | Subject::Node
            | Subject::Controller
            | Subject::Registration
            | Subject::Slurm
            | Subject::Lock => {
                format!("{nodes}: {message}")
            }
            _ => format!("{nodes}: {resource}: {message}"),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_changes_is_said_only_when_all_is_well() {
        assert_eq!([plan(&Plan::default()), report(&Report::default())], ["No changes.\n"; 2]);
        let failures = vec![NodeFailure::new(&"n1".parse().unwrap(), Subject::Connection, "it is off")];
        let refusals = vec![plan::Refusal::new("a job runs", "wait")];
        assert_eq!(plan(&Plan { refusals, ..Plan::default() }), "");
        assert_eq!(plan(&Plan { failures: failures.clone(), ..Plan::default() }), "");
        assert_eq!(report(&Report { failures, ..Report::default() }), "");
    }
}
