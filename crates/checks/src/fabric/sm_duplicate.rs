use fabric::managers::{Manager, Role};

use super::{Verdicts, View, words};
use crate::Rule;

pub static RULE: Rule = Rule {
    id: "sm-duplicate",
    summary: "Two subnet managers are master, or a switch's has displaced a host's",
    effect: "Two masters overwrite each other's LIDs and routes. Under a switch's, the host's routing and QoS settings \
             do not apply.",
    detection: "Each port that announces a subnet manager is asked for its state and priority. A standby on a host, \
                under a master on a host, is fine.",
    fix: "Stop the stray one, or give the one that should lead the highest priority and all the same `sm_key`.",
};

pub fn check(view: &View, verdicts: &mut Verdicts) {
    let Some(managers) = &view.evidence.managers else { return verdicts.skip(&RULE, words::NOT_LIVE) };
    let topology = view.topology;
    let masters: Vec<_> = managers.iter().filter(|manager| manager.is(Role::Master)).collect();
    let is_on_switch = |manager: &Manager| topology.is_switch(manager.end.guid);
    let displaced = managers.iter().find(|manager| manager.is(Role::Standby) && !is_on_switch(manager));
    let name = |manager: &Manager| topology.name(manager.end.guid);
    let finding = match (&masters[..], displaced) {
        ([_, _, ..], _) => {
            let names = words::capped(masters.iter().map(|master| name(master).into_owned())).join(" and ");
            RULE.error(format!("{} subnet managers are master: {names}", masters.len()))
                .on(masters.iter().filter_map(|master| view.node(master.end.guid)?.host_name()))
                .fix("they differ in `sm_key`, or one was told to ignore the others. Stop the stray one")
        }
        ([master], Some(standby)) if is_on_switch(master) => RULE
            .warning(format!(
                "the switch {} is master, so the subnet manager on {} only stands by",
                name(master),
                name(standby)
            ))
            .fix("turn the switch's off, or raise `sm_priority` on the host above the switch's"),
        _ => return,
    };
    verdicts.add(finding.seen(words::lines(managers.iter().map(|manager| manager.describe(topology)))), []);
}
