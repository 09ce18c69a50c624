//! `[health]`.

use protocol::expected::{HealthPolicy, SiteScript};

use super::nodes::Nodes;
use crate::{
    Health, Scoped, Slurm, SlurmDefaults,
    fault::{Fault, Faults, gather},
    field::{Field, Table, Text},
    layout::{CLEAN_RUNS, HEALTH_ACTIONS, HEALTH_SECONDS, PERCENT, SCRIPT_SECONDS, SEVERITIES},
    values::Word,
};

const RULE: Word = Word { what: "a rule", punctuation: "-_", max_length: 63 };
const SCRIPT_NAME: Word = Word { what: "a script's name", punctuation: "-_", max_length: 40 };
const OWN_PROGRAM: &str = "HealthCheckProgram";

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Report,
    Drain,
    Off,
}

pub fn read(root: &Table, nodes: &Nodes, slurm: Option<&Slurm>) -> Result<Health, Faults> {
    let table = root.optional("health", Field::table)?;
    let number = |key, range, default| match &table {
        Some(table) => Ok(table.optional(key, |field| field.number(range))?.unwrap_or(default)),
        None => Ok::<_, Fault>(default),
    };
    let program = slurm.and_then(|slurm| slurm.options.iter().find(|option| option.key == OWN_PROGRAM));
    let has_own_program = program.is_some_and(|program| program.value != Health::PROGRAM);
    let is_asked_for = table.is_some()
        || program.is_some()
        || slurm.is_none_or(|slurm| slurm.defaults == SlurmDefaults::Beowright);
    let action = if is_asked_for { action(table.as_ref(), has_own_program)? } else { Action::Off };
    let workers = nodes.all.iter().filter(|node| node.roles.compute).count();
    let percent = number("max_drained_percent", &PERCENT, Health::USUAL_DRAINED_PERCENT)?;
    let max_drained = Health::share_of(workers, percent);
    let policy = HealthPolicy {
        max_drained: if action == Action::Drain { max_drained } else { 0 },
        resume_after: number("resume_after", &CLEAN_RUNS, 3)?,
    };
    let mut health = Health {
        policy: (action != Action::Off).then_some(policy),
        interval_seconds: number("interval_seconds", &HEALTH_SECONDS, 300)?,
        max_drained,
        silenced: Vec::new(),
        scripts: Vec::new(),
    };
    let Some(table) = table else { return Ok(health) };
    let ignored = table.optional("ignore", Field::texts)?.unwrap_or_default();
    health.silenced = gather(ignored.iter().map(|text| silence(text, nodes)))?;
    health.scripts = gather(table.fields_of("scripts")?.iter().map(|field| script(field, nodes)))?;
    Ok(health)
}

/// A site that has a health check of its own keeps it.
fn action(table: Option<&Table>, has_own_program: bool) -> Result<Action, Fault> {
    let choose = |field: &Field| field.choice(HEALTH_ACTIONS, [Action::Report, Action::Drain, Action::Off]);
    match table.map(|table| table.located("action", choose)).transpose()?.flatten() {
        Some((action, span)) if action != Action::Off && has_own_program => Err(Fault::new(
            &span,
            format!("`action` contradicts `{OWN_PROGRAM}` in [slurm.options]: Slurm runs only one"),
            "remove that option, and name your program in [health.scripts.NAME]",
        )),
        Some((action, _)) => Ok(action),
        None => Ok(if has_own_program { Action::Off } else { Action::Report }),
    }
}

fn silence(text: &Text, nodes: &Nodes) -> Result<Scoped<String>, Fault> {
    let part = |value| Text { value, span: text.span.clone() };
    let Some((rule, range)) = text.value.split_once(':') else {
        return Ok(Scoped { what: RULE.check(text)?, nodes: None });
    };
    let nodes = nodes.set_of(&[part(range)], &text.span)?;
    Ok(Scoped { what: RULE.check(&part(rule))?, nodes: Some(nodes) })
}

fn script(field: &Field, nodes: &Nodes) -> Result<Scoped<SiteScript>, Fault> {
    let table = field.table()?;
    let run = table.require("run", "\"test -w /scratch\"")?;
    let lines: Vec<_> = run.raw_texts()?.iter().map(|text| text.value.replace("\r\n", "\n")).collect();
    let text = lines.join("\n");
    if text.trim().is_empty() {
        return Err(Fault::new(
            &run.span(),
            "the script is empty",
            "write a command that fails on a sick node",
        ));
    }
    let what = SiteScript {
        name: SCRIPT_NAME.check(&field.key)?,
        text,
        seconds: table.optional("timeout_seconds", |field| field.number(&SCRIPT_SECONDS))?.unwrap_or(10),
        only_warns: table.optional("severity", |field| field.choice(SEVERITIES, [false, true]))?
            == Some(true),
        fix: table.optional("fix", Field::text)?.map(|text| text.value.to_owned()),
    };
    Ok(Scoped { what, nodes: nodes.chosen(&table)? })
}
