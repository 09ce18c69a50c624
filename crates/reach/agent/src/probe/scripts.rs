//! The site's own checks.

use std::collections::BTreeMap;

use protocol::{
    evidence::Probed,
    expected::{Expected, SiteScript},
    wire::{Exec, Output},
    without_secrets,
};

use crate::probe::{
    background::Pending,
    installation::{Installation, run},
};

/// For a script that has to be killed.
const GRACE_SECONDS: u64 = 7;
const MOST_CHARACTERS: usize = 2000;

/// The result is a function that waits for them.
pub fn start(
    expected: &Expected,
    installation: &Installation,
) -> impl FnOnce() -> BTreeMap<String, Probed<Output>> + use<> {
    let start = |script: &SiteScript| {
        let mut exec = command(script);
        exec.env = installation.environment();
        exec.env.push(("BEOWRIGHT_NODE".to_owned(), expected.name.to_string()));
        (script.name.clone(), Pending::start(exec.seconds + GRACE_SECONDS, move || run(&exec)))
    };
    let started: Vec<_> = expected.scripts.iter().map(start).collect();
    || started.into_iter().map(|(name, pending)| (name, pending.wait().flatten().map(shortened))).collect()
}

fn command(script: &SiteScript) -> Exec {
    let seconds = script.seconds.into();
    let Some(first_line) = script.text.lines().next().and_then(|line| line.strip_prefix("#!")) else {
        return Exec::new(["sh", "-c", &script.text], seconds);
    };
    // So it needs no file, on a node whose disk may be full.
    Exec {
        stdin: script.text.as_str().into(),
        ..Exec::new(first_line.split_whitespace().chain(["/dev/stdin"]), seconds)
    }
}

fn shortened(output: Output) -> Output {
    let short =
        |text: &str| without_secrets(&text.chars().take(MOST_CHARACTERS).collect::<String>()).into_owned();
    Output { stdout: short(&output.stdout), stderr: short(&output.stderr), ..output }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_line_chooses_the_interpreter() {
        for (text, said) in [("echo $0", "sh\n"), ("#!/usr/bin/env bash\nx=(a b)\necho ${x[1]}", "b\n")] {
            let script =
                SiteScript { name: "a".into(), text: text.into(), seconds: 30, only_warns: false, fix: None };
            assert_eq!(run(&command(&script)).unwrap().stdout, said);
        }
    }
}
