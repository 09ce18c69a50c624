use std::collections::BTreeMap;

use super::{Verdicts, View, words};
use crate::Rule;

pub static RULE: Rule = Rule {
    id: "ib-duplicate-lid",
    summary: "Two active ports have the same LID",
    effect: "Packets for one of them reach the other, so its connections time out.",
    detection: "The LIDs of all active ports are compared, with the ranges that an LMC gives them.",
    fix: "`beowright fabric sm --sweep` has the master assign them anew. If it returns, look for a second master, or \
          for a LID that was set by hand.",
};

pub fn check(view: &View, verdicts: &mut Verdicts) {
    let mut holders: BTreeMap<u16, Vec<_>> = BTreeMap::new();
    for (end, port) in
        view.topology.addressable_ports().filter(|(_, port)| port.status.is_none() || port.is_active())
    {
        port.lids().for_each(|lid| holders.entry(lid).or_default().push(end));
    }
    for (lid, ends) in holders.into_iter().filter(|(_, ends)| ends.len() > 1) {
        if ends.iter().all(|&end| verdicts.cause_at([end]).is_some()) {
            continue;
        }
        let names = words::capped(ends.iter().map(|&end| view.label(end))).join(" and ");
        let finding = RULE
            .error(format!("{names} have the same LID, {lid}"))
            .on(ends.iter().flat_map(|&end| view.hosts(end)))
            .seen(words::lines(ends.iter().map(|&end| view.cable(end))))
            .fix("two subnets were joined, or a LID was set by hand. Run `beowright fabric sm --sweep`");
        verdicts.add(finding, ends.iter().flat_map(|&end| view.ends(end)));
    }
}
