//! The catalogue of rules, from which `explain` and the manual take their text.

use std::fmt::Write;

use protocol::Problem;

use crate::{Finding, Severity, Skipped};

/// What a rule says of itself. Each text is Markdown that also reads well in a terminal.
#[derive(Debug, serde::Serialize)]
pub struct Rule {
    pub id: &'static str,
    /// The fault, in one line without a full stop.
    pub summary: &'static str,
    /// What users see, and why.
    pub effect: &'static str,
    pub detection: &'static str,
    pub fix: &'static str,
}

impl Rule {
    pub fn error(&self, message: impl Into<String>) -> Finding {
        Finding::new(self.id, Severity::Error, message)
    }

    pub fn warning(&self, message: impl Into<String>) -> Finding {
        Finding::new(self.id, Severity::Warning, message)
    }

    pub fn info(&self, message: impl Into<String>) -> Finding {
        Finding::new(self.id, Severity::Info, message)
    }

    pub fn skipped(&self, reason: impl Into<String>) -> Skipped {
        Skipped::new(self.id, reason)
    }
}

/// The rules of one command.
pub struct Family {
    pub command: &'static str,
    pub rules: Vec<&'static Rule>,
}

pub fn families() -> Vec<Family> {
    vec![
        Family { command: "check", rules: crate::cluster::rules() },
        crate::lint::family(),
        crate::fabric::family(),
        crate::bench::family(),
    ]
}

/// The rule of that id, or else the end of a message: the id that is nearest to it, and the next step.
pub fn find_rule(id: &str) -> Result<&'static Rule, Problem> {
    let rules: Vec<_> = families().into_iter().flat_map(|family| family.rules).collect();
    let likeness = |rule: &Rule| strsim::jaro_winkler(rule.id, id) + f64::from(rule.id.contains(id));
    rules.iter().copied().find(|rule| rule.id == id).ok_or_else(|| {
        let nearest = rules.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let guess =
            nearest.filter(|rule| likeness(rule) > 0.8).map(|rule| format!("; did you mean `{}`?", rule.id));
        Problem::new(guess.unwrap_or_default(), "`beowright explain` lists the rules")
    })
}

/// Every rule that the file or `more` silences must exist, or a misspelt one would go unnoticed.
pub fn check_silences(cluster: &spec::Cluster, more: &[String]) -> Result<(), Problem> {
    let is_a_script = |id: &String| cluster.health.scripts.iter().any(|script| script.what.rule() == *id);
    let in_file = cluster.health.silenced.iter().map(|silence| (&silence.what, "`ignore` in [health]"));
    for (id, place) in
        in_file.chain(more.iter().map(|id| (id, "--ignore"))).filter(|(id, _)| !is_a_script(id))
    {
        find_rule(id).map_err(|problem| {
            problem.map_cause(|hint| format!("{place} names `{id}`, which is no rule{hint}"))
        })?;
    }
    Ok(())
}

/// The text of `docs/rules.md`.
pub fn manual() -> String {
    let mut text = "# Rules\n\n`beowright explain RULE` shows the same text, and `beowright explain --markdown` writes this page.\n"
        .to_owned();
    for family in families() {
        let _ = write!(text, "\n## `{}`\n", family.command);
        for Rule { id, summary, effect, detection, fix } in family.rules {
            let _ = write!(
                text,
                "\n### {id}\n\n{summary}. {effect}\n\n- **Detection:** {detection}\n- **Fix:** {fix}\n"
            );
        }
    }
    text
}
