use std::cmp::Reverse;

use super::{Verdicts, View, words};
use crate::Rule;

pub static RULE: Rule = Rule {
    id: "ib-old-errors",
    summary: "Ports have counted errors that are not rising now",
    effect: "None for now. Plugging a cable in and rebooting a host both leave some.",
    detection: "A physical error counter is above zero, and did not rise while the check watched. That is a note.",
    fix: "To catch errors that come slowly, save the counters with `beowright fabric counters --save FILE`, and later run \
          `beowright fabric check --against FILE`.",
};

pub fn check(view: &View, verdicts: &mut Verdicts) {
    if view.evidence.counters.is_none() {
        return verdicts.skip(&RULE, words::NOT_LIVE);
    }
    let mut ports = Vec::new();
    for (&end, change) in view.changes.iter().filter(|&(&end, _)| verdicts.cause_at([end]).is_none()) {
        let counts: Vec<_> =
            change.now.counters.errors().filter(|(counter, _)| counter.is_physical()).collect();
        ports.extend((!counts.is_empty()).then_some((end, counts)));
    }
    if ports.is_empty() {
        return;
    }
    ports.sort_by_key(|(_, counts)| Reverse(counts.iter().map(|(_, count)| count).sum::<u128>()));
    let trend = if view.has_rates() { "are not rising" } else { "may or may not be rising" };
    let finding = RULE
        .info(format!("errors were counted on {}, and {trend}", words::counted(ports.len(), "port")))
        .seen(words::lines(ports.into_iter().map(|(end, counts)| format!("{}: {}", view.cable(end), words::counts(counts)))))
        .fix("to see whether they rise slowly, run `beowright fabric counters --save FILE` now and `beowright fabric check --against FILE` later");
    verdicts.add(finding, []);
}
