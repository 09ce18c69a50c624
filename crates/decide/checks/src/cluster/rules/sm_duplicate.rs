use std::collections::HashSet;

use protocol::rdma::PortState;

pub use crate::fabric::sm_duplicate::RULE;
use crate::{
    cluster::{
        Record,
        case::{Case, Effect},
        ports,
    },
    fabric::sm_duplicate::STRAY_FIX,
};

/// Two masters among the nodes may each have a subnet of their own, so only the plan can make one wrong.
pub fn judge(case: &mut Case) {
    let planned: Vec<_> =
        case.evidence.nodes.iter().filter(|record| record.expected.rdma.manages_subnet).collect();
    if planned.is_empty() || case.sweep_has_found(RULE.id) {
        return;
    }
    let names = nodeset::fold(planned.iter().map(|record| &record.expected.name));
    let nodes = ports::equipped(case, &RULE);
    let all: Vec<_> = nodes
        .iter()
        .flat_map(|&(node, devices)| {
            ports::infiniband(&devices.inventory).map(move |(adapter, port)| (node, adapter, port))
        })
        .filter(|(_, _, port)| port.state == PortState::Active)
        .collect();
    for (node, adapter, port) in
        all.iter().filter(|(node, _, port)| port.has_manager && !node.expected.rdma.manages_subnet)
    {
        let role = if ports::was_master(port) { "is master" } else { "stands by" };
        let finding = RULE
            .warning(format!("a subnet manager {role} there that the cluster file does not plan"))
            .seen(format!("{} announces one, and the file gives that role to {names}", adapter.name_of(port)))
            .fix(STRAY_FIX);
        case.blame(node.name, finding, vec![Effect::mention("opensm")]);
    }

    // Only while every planned one can be seen is a master that none of them runs a stranger.
    let is_seen = |record: &&Record| record.found.as_ref().is_ok_and(|found| found.known_devices().is_some());
    if !planned.iter().all(is_seen) {
        return case.skip(
            &RULE,
            &names,
            "a planned subnet manager cannot be examined, and may be the master",
        );
    }
    let known: HashSet<_> = nodes
        .iter()
        .flat_map(|(_, devices)| ports::infiniband(&devices.inventory))
        .filter_map(|(_, port)| port.lid)
        .collect();
    for (node, adapter, port) in
        all.iter().filter(|(node, _, port)| port.has_manager && node.expected.rdma.manages_subnet)
    {
        if let Some(lid) = port.sm_lid.filter(|lid| !known.contains(lid)) {
            let finding = RULE
                .warning("its subnet manager only stands by, under a master that is none of these nodes")
                .seen(format!("{} was set up by the subnet manager at LID {lid}", adapter.name_of(port)))
                .fix("`sminfo` names it, and it is mostly a switch's. Turn it off, or write take_over = true in [infiniband] and apply");
            case.blame(node.name, finding, Vec::new());
        }
    }
}
