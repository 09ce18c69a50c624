use std::collections::HashSet;

use fabric::{End, Kind, Node};
use spec::NodeLink;

use super::{Verdicts, View, shortfall::preferring, words};
use crate::Rule;

pub static RULE: Rule = Rule {
    id: "ib-node-missing",
    summary: "A node of the cluster file is not on the fabric",
    effect: "Its jobs fall back to Ethernet, or fail.",
    detection: "No adapter has the node's name as the first word of its description, or of its name in the node-name-map. \
                Nodes with `link = \"none\"` are left out, and in `serve` those on another subnet. A file that \
                declares no InfiniBand counts only if most of its nodes are on the fabric.",
    fix: "Check its power, its driver and its cable. If its adapter is there under another name, run `rdma-ndd` on it.",
};

pub(super) fn check(view: &View, verdicts: &mut Verdicts) {
    let Some(scope) = view.scope else {
        return verdicts.skip(&RULE, "no cluster file says which nodes there are");
    };
    if let Some(reason) = scope.exemption().filter(|_| scope.has_seen_all_subnets()) {
        return verdicts.leave_out(&RULE, reason);
    }
    let adapters = || view.topology.of_kind(Kind::Host).filter(|node| node.is_in_a_machine());
    let present: HashSet<_> = adapters().filter_map(Node::host_name).map(str::to_lowercase).collect();
    let is_missing = |name: &&str| {
        let name = name.to_lowercase();
        !present.contains(&name) && !verdicts.lost_hosts.contains(&name) && !scope.is_elsewhere(&name)
    };
    let declared = scope
        .cluster
        .nodes
        .iter()
        .filter(|node| node.link != NodeLink::Absent)
        .map(|node| node.name.as_str());
    let missing: Vec<_> = declared.filter(is_missing).collect();
    if missing.is_empty() {
        return;
    }
    if !scope.has_seen_all_subnets() {
        return verdicts.skip(&RULE, "nodes may be on a subnet that has not been seen yet");
    }
    let names = nodeset::fold(&missing);

    // Without a baseline, a port that is at fault for another reason may be the way to these nodes.
    let at_fault = view
        .loose_ports()
        .filter(|_| view.baseline.is_none())
        .filter(|&end| {
            view.was_up(end)
                || view.leads_to_a_host(end) == Some(true)
                || view.topology.status(end).is_some_and(|status| status.has_link())
        })
        .filter_map(|end| Some((end, verdicts.cause_at([end])?)));
    let (for_hosts, others): (Vec<_>, Vec<_>) =
        at_fault.partition(|&(end, _)| view.leads_to_a_host(end) != Some(false));
    let uplinks: HashSet<_> = view.shortfalls.iter().flat_map(|shortfall| shortfall.ends()).collect();
    let hides_a_leaf = |(end, _): &&(End, _)| view.tiers.level(end.guid) == 1 && !uplinks.contains(end);
    if let Some(&(_, cause)) =
        for_hosts.first().filter(|_| missing.len() <= for_hosts.len()).or(others.iter().find(hides_a_leaf))
    {
        return verdicts.strand(cause, "not on the fabric, probably for this reason", &missing);
    }

    let free = view
        .loose_ports()
        .filter(|&end| view.leads_to_a_host(end) == Some(true) && verdicts.cause_at([end]).is_none());
    let likely = preferring(free.collect(), |end| view.was_up(end));
    let unnamed: Vec<_> = adapters().filter(|node| node.host_name().is_none()).collect();
    let place = match (&missing[..], &likely[..]) {
        ([_], &[end]) if unnamed.is_empty() => format!("; its cable probably ends at {}", view.label(end)),
        _ => String::new(),
    };
    let finding = RULE
        .error(format!("{names} {} not on the fabric{place}", if missing.len() == 1 { "is" } else { "are" }))
        .on(&missing)
        .seen(format!("none of {} has that name", words::counted(adapters().count(), "adapter")))
        .seen(words::lines(unnamed.iter().map(|node| format!("{} bears no host's name: {}", node.guid, node.name()))))
        .seen(words::lines(likely.iter().map(|&end| format!("{} has no link, where other leaves have a host", view.label(end)))))
        .fix(match unnamed.is_empty() {
            true => "it is off, its driver is not loaded, or its cable is out; for many neighbours at once, suspect their \
                     switch. Run `ibstat` there. For a node without InfiniBand, write link = \"none\" in its [[nodes]]",
            false => "if it is one of the nameless adapters, run `rdma-ndd` there, or name it in a node-name-map. Otherwise \
                      it is off, its driver is not loaded, or its cable is out",
        });
    verdicts.add(finding, likely);
}
