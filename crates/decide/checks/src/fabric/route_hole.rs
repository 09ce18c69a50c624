use fabric::{
    End,
    tables::{Flaw, Stop},
};

use super::{
    Verdicts, View,
    route_loop::{REWRITE, flaws, victims},
    words,
};
use crate::Rule;

pub static RULE: Rule = Rule {
    id: "ib-route-hole",
    summary: "A forwarding table has no way to a host",
    effect: "Some pairs of hosts cannot reach each other, while each of them reaches others.",
    detection: "Every host's LID is followed from every switch that has hosts. It ends at an empty entry, at a port \
                without a link, or at the wrong host.",
    fix: "`beowright fabric sm --sweep` has the master route around a new fault. If the hole stays, restart the master, \
          and check that its routing engine suits the cabling.",
};

pub fn check(view: &View, verdicts: &mut Verdicts) {
    let mut open = Vec::new();
    for flaw in flaws(view, verdicts, &RULE).iter().filter(|flaw| flaw.stop != Stop::Loop) {
        let Some(&guid) = flaw.switches.first() else { continue };
        let dead_port = if let Stop::DeadPort(port) = flaw.stop { Some(End { guid, port }) } else { None };
        match verdicts.cause_at(dead_port) {
            Some(cause) => verdicts.symptom(cause, format!("not yet rerouted: {}", describe(view, flaw))),
            None => open.push((flaw, dead_port)),
        }
    }
    let Some(&(first, _)) = open.first() else { return };
    let more = if open.len() > 1 {
        format!(", and there are {} more such places", open.len() - 1)
    } else {
        String::new()
    };
    let example = |flaw: &Flaw| {
        flaw.examples.first().map(|&(lid, end)| format!(", such as LID {lid} of {}", view.label(end)))
    };
    let finding = RULE
        .error(format!("{}{more}", describe(view, first)))
        .seen(words::lines(open.iter().map(|(flaw, _)| describe(view, flaw) + &example(flaw).unwrap_or_default())))
        .fix(format!("the master has not caught up with a change, or its routing engine does not suit the cabling. {REWRITE}"));
    verdicts.add(finding, open.iter().filter_map(|&(_, dead_port)| dead_port));
}

fn describe(view: &View, flaw: &Flaw) -> String {
    let switch = flaw.switches.first().map(|&guid| view.topology.unique_name(guid)).unwrap_or_default();
    format!("for {}, {switch} {}", victims(view, flaw), flaw.stop.describe())
}
