//! `plan`, `apply`, `undo`, `history` and `render`.

use std::path::Path;

use connection::{Error, Plan, Report, Undone, ledger::RunNote};
use deploy::Task;
use platform::Platform;
use protocol::{Problem, Warnings};
use slurm::Version;
use text::words::counted;

use super::{Done, Loaded};
use crate::{
    cli::{Changing, Detail, Global, Queue, Why},
    commit,
    output::{self, Ending},
    progress, show, summary, terminal,
};

const LOOKING: &str = "looking at the nodes";

pub fn plan(global: &Global, how: &Changing, check: bool) -> Done {
    progress::meanwhile(LOOKING);
    let plan = match deploy::plan(&Loaded::whole(global)?.changing(how), &terminal::access(global)?) {
        Err(Error::Nodes { failures, unreachable }) => {
            let warnings = Warnings::from_iter(["nothing can be planned without the controller"]);
            Plan { failures, unreachable, warnings, ..Plan::default() }
        }
        other => other?,
    };
    if global.json {
        output::print_json(&plan)
    } else {
        output::print(&wording(how.detail)(&plan))
    }
    show::warnings(&plan.warnings);
    show::failures(&plan.failures);
    plan.refusals.iter().for_each(|refusal| output::complain(&format!("apply would refuse: {refusal}")));
    let has_changes = !plan.changes.is_empty() || !plan.removed_nodes.is_empty();
    Ok(Ending::fine_if(plan.failures.is_empty() && plan.refusals.is_empty() && !(check && has_changes)))
}

pub fn apply(global: &Global, how: &Changing, why: Why) -> Done {
    progress::meanwhile(LOOKING);
    let loaded = Loaded::whole(global)?;
    let access = terminal::access_showing(global, wording(how.detail))?;
    let note = RunNote { message: why.message, commit: commit::of(&global.file) };
    conclude(global, deploy::apply(&Task { note, ..loaded.changing(how) }, &access))
}

pub fn undo(global: &Global, queue: &Queue, detail: Detail, run: Option<&str>, why: Why) -> Done {
    progress::meanwhile(LOOKING);
    let loaded = Loaded::new(global)?;
    let access = terminal::access_showing(global, wording(detail))?;
    let note = RunNote { message: why.message, commit: None };
    conclude(global, deploy::undo(&Task { note, ..loaded.task(queue) }, run, &access))
}

pub fn wording(detail: Detail) -> fn(&Plan) -> String {
    if detail.diff { show::plan } else { summary::plan }
}

pub fn conclude(global: &Global, outcome: Result<Report, Error>) -> Done {
    let report = match outcome {
        Err(Error::Nodes { failures, .. }) => Report { failures, ..Report::default() },
        other => other?,
    };
    if global.json {
        output::print_json(&report)
    } else {
        output::print(&show::report(&report))
    }
    show::warnings(&report.warnings);
    show::failures(&report.failures);
    Ok(Ending::fine_if(report.failures.is_empty()))
}

pub fn history(global: &Global, run: Option<&str>, last_file: bool) -> Done {
    let loaded = Loaded::new(global)?;
    let history = deploy::history(&loaded.cluster, &loaded.selection, run, &terminal::access(global)?)?;
    if global.json {
        output::print_json(&history);
    } else if last_file {
        output::print_raw(history.file.ok_or_else(|| Error::failed("no file has been applied"))?.as_bytes());
    } else if history.runs.is_empty() {
        output::print("No runs yet.\n");
    } else {
        let row = |run: &connection::Run| {
            let what = match (&run.undoes, run.undone) {
                _ if run.update => "update".to_owned(),
                (Some(other), _) => format!("undo of {other}"),
                _ if run.restored.is_some() => "restore".to_owned(),
                (None, Undone::No) => "apply".to_owned(),
                (None, Undone::Partly) => "apply, partly undone".to_owned(),
                (None, Undone::Yes) => "apply, undone".to_owned(),
            };
            let outcome = format!("{:?}", run.outcome).to_lowercase();
            [
                run.id.clone(),
                show::time(run.started),
                run.by.clone(),
                what,
                outcome,
                run.changes.to_string(),
                run.nodes.clone(),
                run.note.commit.as_ref().map_or_else(String::new, |commit| {
                    format!("{:.10}{}", commit.id, if commit.edited { "+edits" } else { "" })
                }),
                run.note.message.clone().unwrap_or_default(),
            ]
        };
        output::print(&text::table(
            ["RUN", "STARTED", "BY", "WHAT", "OUTCOME", "CHANGES", "NODES", "COMMIT", "MESSAGE"],
            history.runs.iter().map(row),
        ));
        if let Some(detail) = history.detail {
            output::print(
                &detail
                    .changes
                    .iter()
                    .fold("\n".to_owned(), |text, group| text + &show::change(&group.nodes, &group.what)),
            );
            for connection::NodeFailure { node, failure } in detail.failures {
                output::print(&output::paint(
                    output::RED,
                    &format!("failed {} on {node}: {}\n", failure.resource, failure.message),
                ));
            }
        }
    }
    Ok(Ending::Fine)
}

pub fn render(global: &Global, dir: &Path, assume: Option<&str>, slurm: Option<Version>) -> Done {
    let loaded = Loaded::whole(global)?;
    let task = loaded.task(&Queue::default());
    if let Some(version) = slurm.filter(|version| !(Version::OLDEST_SAFE..=Version::NEWEST).contains(version))
    {
        return Err(Error::Usage(Problem::new(
            format!("Slurm {version} is not supported"),
            format!("choose one from {} to {}", Version::OLDEST_SAFE, Version::NEWEST),
        )));
    }
    let rendered = match assume.and_then(Platform::named) {
        Some(platform) => deploy::render_assumed(&task, dir, platform, slurm)?,
        None => deploy::render(&task, dir, &terminal::access(global)?)?,
    };
    if global.json {
        output::print_json(&rendered);
    } else {
        let (files, nodes) = (counted(rendered.files, "file"), counted(rendered.nodes, "node"));
        output::print(&output::paint(
            output::PLAIN,
            &format!("Wrote {files} for {nodes} to {}.\n", dir.display()),
        ));
    }
    show::warnings(&rendered.warnings);
    show::failures(&rendered.failures);
    Ok(Ending::fine_if(rendered.failures.is_empty()))
}
