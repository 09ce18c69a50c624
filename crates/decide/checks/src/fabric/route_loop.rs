use fabric::tables::{Flaw, Stop};

use super::{Verdicts, View, duplicate_guid, duplicate_lid, words};
use crate::Rule;

pub static RULE: Rule = Rule {
    id: "ib-route-loop",
    summary: "Forwarding tables send packets in a circle",
    effect: "Those packets never arrive, and they block the links of the circle for all other traffic.",
    detection: "Every host's LID is followed through the switches' tables, from every switch that has hosts.",
    fix: "Restart the master, which then writes every table anew. If the loop returns, look for a second master.",
};

/// OpenSM writes only what differs from its own copy, so a sweep does not repair a table that changed behind its back.
pub const REWRITE: &str =
    "Run `beowright fabric sm --sweep`; if it stays, restart the master, which then writes every table anew";

pub fn check(view: &View, verdicts: &mut Verdicts) {
    for flaw in flaws(view, verdicts, &RULE).iter().filter(|flaw| flaw.stop == Stop::Loop) {
        let circle =
            words::capped(flaw.switches.iter().map(|&guid| view.topology.unique_name(guid).into_owned()))
                .join(", ");
        let finding = RULE
            .error(format!("packets for {} go round in a loop: {circle}", victims(view, flaw)))
            .seen(words::lines(
                flaw.examples.iter().map(|&(lid, end)| format!("LID {lid} of {}", view.label(end))),
            ))
            .fix(format!("a master was interrupted, or two wrote at once. {REWRITE}"));
        verdicts.add(finding, []);
    }
}

/// None where the tables cannot be judged, and then `rule` is skipped.
pub fn flaws<'a>(view: &View<'a>, verdicts: &mut Verdicts, rule: &Rule) -> &'a [Flaw] {
    let reason = match &view.evidence.routing {
        None => words::NOT_LIVE,
        Some(_) if !view.has_master() => "no master maintains the forwarding tables",
        Some(_) if verdicts.has_any_of(&[&duplicate_guid::RULE, &duplicate_lid::RULE]) => {
            "addresses are not unique"
        }
        Some(routing) => {
            if let Some(&first) = routing.unread.first() {
                let tables = words::counted(routing.unread.len(), "table");
                verdicts.skip(
                    rule,
                    format!(
                        "{tables} could not be read, such as that of {}",
                        view.topology.unique_name(first)
                    ),
                );
            }
            return &routing.flaws;
        }
    };
    verdicts.skip(rule, reason);
    &[]
}

pub fn victims(view: &View, flaw: &Flaw) -> String {
    match flaw.examples[..] {
        [(_, end)] => view.label(end),
        _ => words::counted(flaw.count, "LID"),
    }
}
