use crate::{Finding, Rule};

pub const RULE: Rule = Rule {
    id: "bench-failed",
    summary: "A measurement could not be made, or gave a wrong result",
    effect: "Two nodes cannot exchange data, an MPI job does not run, or its arithmetic is wrong. Users' \
        jobs meet the same.",
    detection: "A connection or a program fails, or the built-in kernel's result is not the known one.",
    fix: "Read the evidence, and run `beowright check`. For `bench net` behind a firewall, name an open \
        port with `--port`.",
};

pub fn finding(what: &str, nodes: impl IntoIterator<Item = impl ToString>, why: &str) -> Finding {
    RULE.error(what).on(nodes).seen(why).fix("run `beowright check`, which looks for the cause")
}
