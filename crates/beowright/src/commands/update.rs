//! `update`.

use connection::{Error, Report, fold, ledger::RunNote};
use deploy::{Task, UpdateOptions, UpdateReport};
use protocol::{Action, ResourceId};

use super::{Done, Loaded};
use crate::{
    cli::{Global, Queue, Update},
    output::{self, Ending},
    progress, show, terminal,
};

const NOTHING_DUE: &str = "No update is due.\n";

pub fn update(global: &Global, asked: Update) -> Done {
    progress::meanwhile("looking at the nodes");
    let loaded = Loaded::whole(global)?;
    let access = terminal::access(global)?;
    let task =
        Task { note: RunNote { message: asked.why.message, commit: None }, ..loaded.task(&Queue::default()) };
    let outcome = if asked.dry_run || asked.check {
        deploy::due_updates(&task, &access).map(|(plan, due)| (Some(plan), due))
    } else {
        let check: deploy::Check =
            &|connection, nodes| diagnose::check::recheck(connection, &loaded.cluster, nodes);
        deploy::update(&task, &UpdateOptions { batch: asked.rolling.batch, check }, &access)
            .map(|done| (None, done))
    };
    let (plan, done) = match outcome {
        Err(Error::Nodes { failures, .. }) => (
            None,
            UpdateReport { report: Report { failures, ..Report::default() }, ..UpdateReport::default() },
        ),
        other => other?,
    };
    let plan = plan.filter(|plan| !plan.changes.is_empty());
    match &plan {
        _ if global.json => output::print_json(&done),
        Some(plan) => output::print(&show::plan(plan)),
        None => output::print(&output::paint(output::PLAIN, &in_words(&done))),
    }
    show::warnings(&done.report.warnings);
    show::failures(&done.report.failures);
    Ok(Ending::fine_if(done.report.failures.is_empty() && !(asked.check && plan.is_some())))
}

fn in_words(UpdateReport { updated, rebooted, remaining, report, .. }: &UpdateReport) -> String {
    let Some(run) = &report.run else {
        return if report.failures.is_empty() { NOTHING_DUE } else { "" }.to_owned();
    };
    let mut text = format!("Run {run}.\n");
    for group in fold(report.changes.iter().map(|made| (&made.node, &made.change))) {
        let nodes = &group.nodes;
        text += &match (group.what.action, &group.what.resource) {
            (Action::Remove, _) => {
                let names: Vec<_> =
                    group.what.diff.lines().map(|line| line.trim_start_matches('-')).collect();
                format!("Removed again on {nodes}: {}.\n", names.join(" "))
            }
            (Action::Start, _) => format!("Resumed {nodes}.\n"),
            (_, ResourceId::File(path)) => {
                format!("Put {path} back on {nodes}, since a package had changed it.\n")
            }
            _ => continue,
        };
    }
    for (words, nodes) in [
        ("Updated", updated),
        ("Rebooted", rebooted),
        ("An MPI job ran on", &report.proven),
        ("Still due:", remaining),
    ] {
        text.extend((!nodes.is_empty()).then(|| format!("{words} {}.\n", nodeset::fold(nodes))));
    }
    for group in fold(report.unproven.iter().map(|unproven| (&unproven.node, &unproven.reason))) {
        text += &format!("Not proven: {} ({}). The next apply tries again.\n", group.nodes, group.what);
    }
    text
}
