use connection::Error;

use super::Done;
use crate::{
    cli::Global,
    output::{self, BOLD, Ending, paint},
};

pub fn explain(global: &Global, rule: Option<&str>, markdown: bool) -> Done {
    match rule {
        Some(id) => one(global, id)?,
        None if markdown => output::print_raw(checks::manual().as_bytes()),
        None => list(global),
    }
    Ok(Ending::Fine)
}

fn one(global: &Global, id: &str) -> Result<(), Error> {
    let id = if id.starts_with("site-") { "site-script" } else { id };
    let rule = checks::find_rule(id).map_err(|problem| {
        Error::usage(problem.map_cause(|hint| format!("there is no rule `{id}`{hint}")))
    })?;
    if global.json {
        output::print_json(rule);
        return Ok(());
    }
    output::print(&format!("{}: {}\n", paint(BOLD, rule.id), rule.summary));
    for (heading, text) in [("Effect", rule.effect), ("Detection", rule.detection), ("Fix", rule.fix)] {
        output::print(&format!("\n{}\n{}\n", paint(BOLD, heading), wrapped(text)));
    }
    Ok(())
}

fn list(global: &Global) {
    let families = checks::families();
    if global.json {
        let rules: Vec<_> = families.iter().flat_map(|family| &family.rules).collect();
        return output::print_json(&serde_json::json!({ "rules": rules }));
    }
    for family in families {
        output::print(&(paint(BOLD, family.command) + "\n"));
        for rule in family.rules {
            output::print(&format!("  {:<30} {}\n", rule.id, rule.summary));
        }
    }
}

fn wrapped(text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < 100 => *line += &format!(" {word}"),
            _ => lines.push(format!("  {word}")),
        }
    }
    lines.join("\n")
}
