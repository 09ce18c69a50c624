use fabric::managers::{Manager, Role};

use super::{Verdicts, View, words};
use crate::Rule;

pub static RULE: Rule = Rule {
    id: "sm-duplicate",
    summary: "Two subnet managers are master, or one runs that is not planned",
    effect: "Two masters overwrite each other's LIDs and routes. Under a switch's, the host's routing and QoS settings \
             do not apply.",
    detection: "Each port that announces a subnet manager is asked for its state and priority. Where the cluster \
                file has `subnet-manager` nodes, any of them may be master or stand by, and no other. Without that role, \
                a standby on a host under a master on a host is fine. `check` also reads this from the nodes' own ports.",
    fix: "Stop the stray one, or give the one that should lead the highest priority and all the same `sm_key`.",
};

pub const STRAY_FIX: &str = "turn it off, on a node with `systemctl disable --now opensm`, or give that node the role \
                             `subnet-manager`";

pub(super) fn check(view: &View, verdicts: &mut Verdicts) {
    let Some(managers) = &view.evidence.managers else { return verdicts.skip(&RULE, words::NOT_LIVE) };
    let topology = view.topology;
    let masters: Vec<_> = managers.iter().filter(|manager| manager.is(Role::Master)).collect();
    let is_on_switch = |manager: &Manager| topology.is_switch(manager.end.guid);
    let displaced = managers.iter().find(|manager| manager.is(Role::Standby) && !is_on_switch(manager));
    let name = |manager: &Manager| topology.unique_name(manager.end.guid);
    let host = |manager: &Manager| view.node(manager.end.guid)?.host_name();
    let planned: Vec<_> = view.cluster.iter().flat_map(|cluster| cluster.subnet_managers()).collect();
    let is_stray = |manager: &&Manager| {
        let is_planned =
            |host: &str| planned.iter().any(|node| node.name.as_str().eq_ignore_ascii_case(host));
        // A switch's may stand by. An adapter that bears no host's name may be any node's.
        let counts = manager.is(Role::Master) || manager.is(Role::Standby) && !is_on_switch(manager);
        !planned.is_empty() && counts && host(manager).map_or(is_on_switch(manager), |host| !is_planned(host))
    };
    let strays: Vec<_> = managers.iter().filter(is_stray).collect();
    let finding = match (&masters[..], displaced) {
        ([_, _, ..], _) => {
            let names = words::capped(masters.iter().map(|master| name(master).into_owned())).join(" and ");
            RULE.error(format!("{} subnet managers are master: {names}", masters.len()))
                .on(masters.iter().filter_map(|master| host(master)))
                .fix("they differ in `sm_key`, or one was told to ignore the others. Stop the stray one")
        }
        ([master], Some(standby)) if is_on_switch(master) => RULE
            .warning(format!(
                "the switch {} is master, so the subnet manager on {} only stands by",
                name(master),
                name(standby)
            ))
            .fix("turn the switch's off, or raise `sm_priority` on the host above the switch's"),
        _ if !strays.is_empty() => {
            let told = |stray: &&Manager| format!("{} is {}", name(stray), stray.role_name());
            let strays_told = words::capped(strays.iter().map(told)).join(", ");
            RULE.warning(format!("a subnet manager runs that the cluster file does not plan: {strays_told}"))
                .on(strays.iter().filter_map(|stray| host(stray)))
                .fix(STRAY_FIX)
        }
        _ => return,
    };
    verdicts.add(finding.seen(words::lines(managers.iter().map(|manager| manager.describe(topology)))), []);
}
