use std::{
    io::{self, IsTerminal},
    os::fd::AsFd,
    time::Duration,
};

use connection::{NodeFailure, fold};
use fleet::{Input, Ran, RunAs};
use protocol::Subject;
use serde_json::json;

use super::{Done, Loaded};
use crate::{
    cli::{Global, Run},
    output::{self, BOLD, Ending, PLAIN, paint},
    show, terminal,
};

pub fn run(global: &Global, run: &Run) -> Done {
    let loaded = Loaded::new(global)?;
    let how = RunAs { root: run.sudo, limit: run.limit.map(|seconds| Duration::from_secs(seconds.into())) };
    let input =
        if run.no_input || io::stdin().is_terminal() {
            None
        } else {
            let input = io::stdin().as_fd().try_clone_to_owned().and_then(|stdin| Input::of(stdin.into()));
            Some(input.map_err(|error| {
                connection::Error::failed(format!("cannot pass standard input on: {error}"))
            })?)
        };
    let answers = operate::run(
        &loaded.cluster,
        &loaded.selection,
        &run.command,
        how,
        input.as_ref(),
        &terminal::access(global)?,
    )?;
    let ran = || answers.iter().filter_map(|(node, answer)| Some((node, answer.as_ref().ok()?)));
    let faults = answers.iter().filter_map(|(node, answer)| {
        Some(NodeFailure::new(node, Subject::Connection, answer.as_ref().err()?))
    });
    let faults: Vec<_> = faults.collect();

    if global.json {
        let result = |(node, ran): (_, &Ran)| json!({ "node": node, "exit_code": ran.code, "stdout": ran.stdout, "stderr": ran.stderr });
        output::print_json(&json!({ "results": ran().map(result).collect::<Vec<_>>(), "failures": faults }));
    } else {
        for group in
            fold(ran().map(|(node, ran)| (node, &ran.stdout))).iter().filter(|group| !group.what.is_empty())
        {
            output::print(&headed(&group.nodes, group.what));
        }
        for group in
            fold(ran().map(|(node, ran)| (node, &ran.stderr))).iter().filter(|group| !group.what.is_empty())
        {
            output::print_aside(&headed(&format!("{} (stderr)", group.nodes), group.what));
        }
    }
    for group in fold(ran().map(|(node, ran)| (node, ran.code))) {
        match group.what {
            Some(0) => {}
            Some(code) => output::complain(&format!("{}: exit status {code}", group.nodes)),
            None => output::complain(&format!(
                "{}: not finished within --limit; it may still be running",
                group.nodes
            )),
        }
    }
    show::failures(&faults);
    Ok(Ending::fine_if(faults.is_empty() && ran().all(|(_, ran)| ran.code == Some(0))))
}

fn headed(nodes: &str, text: &str) -> String {
    let text = text.replace("\r\n", "\n");
    format!(
        "{}\n{}\n",
        paint(BOLD, &format!("--- {nodes} ---")),
        paint(PLAIN, text.strip_suffix('\n').unwrap_or(&text))
    )
}
