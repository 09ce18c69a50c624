use std::collections::HashSet;

use fabric::{End, Kind, PortState};

use super::{Verdicts, View, sm_missing, words};
use crate::Rule;

pub static RULE: Rule = Rule {
    id: "ib-port-inactive",
    summary: "A link is up but stuck in Init or Armed",
    effect: "It carries no data, though its lights are on.",
    detection: "A link is not active in two discoveries a few seconds apart, while a master runs. All the cables of one \
                switch make one finding.",
    fix: "`beowright fabric sm --sweep` has the master look again. If that does not help, its log says why it passes \
          the port over.",
};

const FIX: &str = "the master has missed or refused it. Run `beowright fabric sm --sweep`; if it stays so, look for the \
                   GUID in opensm.log, and for another M_Key on the device";

pub(super) fn check(view: &View, verdicts: &mut Verdicts) {
    if !view.has_states() {
        return verdicts.skip(&RULE, words::NOT_LIVE);
    }
    if verdicts.has_any_of(&[&sm_missing::RULE]) {
        return verdicts.skip(&RULE, "no port becomes active without a master");
    }
    let topology = view.topology;
    let state = |end| {
        topology.cable(end)?.state().filter(|state| matches!(state, PortState::Init | PortState::Armed))
    };
    let line = |end: End| format!("{}: {}", view.cable(end), state(end).map_or("", PortState::name));
    let mut reported = HashSet::new();
    for switch in topology.of_kind(Kind::Switch) {
        let ends: Vec<_> = switch.cabled().map(|(near, _)| near).collect();
        let is_new = |end: &End| !reported.contains(end) && verdicts.cause_at([*end]).is_none();
        if ends.len() > 1 && ends.iter().all(|&end| state(end).is_some()) && ends.iter().any(is_new) {
            let finding = RULE.error(format!(
                "all {} links of {} are up but not active",
                ends.len(),
                topology.unique_name(switch.guid)
            ));
            reported.extend(ends.iter().flat_map(|&end| view.ends(end)));
            let finding = finding.seen(words::lines(ends.iter().map(|&end| line(end)))).fix(FIX);
            verdicts.add(finding, ends.iter().flat_map(|&end| view.ends(end)));
        }
    }
    for cable in topology.cables().filter(|cable| !reported.contains(&cable.ends[0])) {
        let end = cable.ends[0];
        match (state(end), verdicts.cause_at(cable.ends)) {
            (None, _) => {}
            (Some(_), Some(cause)) => verdicts.symptom(cause, line(end)),
            (Some(state), None) => {
                let finding = RULE.error(format!("a link is stuck in {}: {}", state.name(), view.cable(end)));
                verdicts.add(finding.on(view.hosts(end)).seen(line(end)).fix(FIX), cable.ends);
            }
        }
    }
}
