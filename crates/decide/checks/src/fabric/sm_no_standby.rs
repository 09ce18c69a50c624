use fabric::managers::Role;

use super::{Verdicts, View, words};
use crate::Rule;

pub static RULE: Rule = Rule {
    id: "sm-no-standby",
    summary: "The master subnet manager has no standby",
    effect: "While its machine is down, no node can join, and no failed cable is routed around.",
    detection: "One subnet manager is master and no other stands by. That is a note, as many small fabrics run so.",
    fix: "Run OpenSM on a second node, with the same configuration and a lower `sm_priority`.",
};

pub fn check(view: &View, verdicts: &mut Verdicts) {
    let Some(managers) = &view.evidence.managers else { return verdicts.skip(&RULE, words::NOT_LIVE) };
    let mut working =
        managers.iter().filter(|manager| manager.info.is_some_and(|info| info.role != Role::Inactive));
    let (Some(master), None) = (working.next().filter(|manager| manager.is(Role::Master)), working.next())
    else {
        return;
    };
    if !view.topology.gaps.is_empty() {
        return verdicts.skip(&RULE, "a standby may be in the part of the fabric that does not answer");
    }
    let finding = RULE
        .info(format!("the subnet manager on {} has no standby", view.topology.unique_name(master.end.guid)))
        .seen(words::lines(managers.iter().map(|manager| manager.describe(view.topology))))
        .fix("run OpenSM on a second node, with the same configuration and a lower `sm_priority`");
    verdicts.add(finding, []);
}
