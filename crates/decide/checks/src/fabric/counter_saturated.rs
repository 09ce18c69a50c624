use fabric::{End, counters::Counter};

use super::{Verdicts, View, words};
use crate::Rule;

pub static RULE: Rule = Rule {
    id: "ib-counter-saturated",
    summary: "A counter has stopped at its highest value",
    effect: "It shows nothing new, so a failing cable looks as quiet as a sound one. Its rate is unknown.",
    detection: "A counter equals the highest value of its field, in the widest form that the port has.",
    fix: "`beowright fabric counters --reset-saturated` resets those counters and no others. Then check again.",
};

const RESET: &str = "Run `beowright fabric counters --reset-saturated`, and check again";

pub fn check(view: &View, verdicts: &mut Verdicts) {
    if view.evidence.counters.is_none() {
        return verdicts.skip(&RULE, words::NOT_LIVE);
    }
    let mut others: Vec<(End, String)> = Vec::new();
    for (&end, change) in &view.changes {
        let counters = &change.now.counters;
        let names: Vec<_> = counters.saturated().map(Counter::name).collect();
        if names.is_empty() {
            continue;
        }
        let line = format!("{}: {} stopped at the highest value", view.label(end), names.join(", "));
        match verdicts.cause_at([end]) {
            Some(cause) => verdicts.symptom(cause, line),
            None if counters.saturated().any(Counter::is_physical) => {
                let finding = RULE.warning(format!(
                    "{} has counted so many errors that its rate is unknown",
                    view.cable(end)
                ));
                let fix = format!(
                    "the cable is failing, or once was. {RESET}; if the errors rise, reseat or replace the cable"
                );
                verdicts.add(finding.on(view.hosts(end)).seen(line).fix(fix), view.ends(end));
            }
            None => others.push((end, line)),
        }
    }
    let Some(&(first, _)) = others.first() else { return };
    let finding = RULE
        .warning(format!(
            "counters are saturated on {}, such as {}",
            words::counted(others.len(), "port"),
            view.cable(first)
        ))
        .seen(words::lines(others.into_iter().map(|(_, line)| line)))
        .fix(format!("narrow counters fill up in normal use. {RESET}"));
    verdicts.add(finding, []);
}
