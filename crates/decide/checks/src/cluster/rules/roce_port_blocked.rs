use std::collections::BTreeMap;

use crate::{
    Rule,
    cluster::{
        case::{Case, Trouble},
        majority::{Attempt, culprits_or_all},
        ports::{self, NO_RDMA},
    },
};

pub const RULE: Rule = Rule {
    id: "roce-port-blocked",
    summary: "RoCE v2 does not get through, since UDP port 4791 is blocked",
    effect: "Ping and TCP work, while RDMA connections time out with \"transport retry counter exceeded\".",
    detection: "On each `roce` network, a node's kernel sends its peers' a request in a real RoCE packet, three times. The \
        node that the unanswered pairs have in common is named; of just two nodes, both are.",
    fix: "Let UDP port 4791 pass both ways. A real adapter bypasses the node's firewall, so look at the switches and \
        routers, and at the RoCE version. Soft-RoCE obeys the firewall.",
};

pub fn judge(case: &mut Case) {
    let mut networks: BTreeMap<&str, Vec<Attempt>> = BTreeMap::new();
    for node in case.nodes.clone() {
        for (peer, ping) in
            node.peers().iter().flat_map(|peer| peer.roce_pings.iter().map(move |ping| (peer, ping)))
        {
            let (from, to) = (node.name, peer.name.as_str());
            let is_known = |end: &&str| {
                [Trouble::Traffic, NO_RDMA].iter().any(|&trouble| case.is_explained(end, trouble))
            };
            let port = node.expected.ports.iter().find(|port| port.address.contains(&ping.address));
            let Some(port) = port.filter(|_| ![from, to].iter().any(is_known)) else { continue };
            match &ping.is_answered {
                Err(why) => case.skip(&RULE, from, why),
                Ok(is_answered) => {
                    let failure =
                        format!("a RoCE request from {from} to {to} ({}) gets no answer", ping.address);
                    let failure = (!is_answered).then_some(failure);
                    networks.entry(&port.network).or_default().push(Attempt { from, to, failure });
                }
            }
        }
    }
    for (network, attempts) in networks {
        for (node, failures) in culprits_or_all(&attempts) {
            let finding = RULE
                .error(format!("UDP port 4791 is blocked on its way to the network {network}"))
                .seen(failures.join("\n"))
                .fix("let UDP port 4791 pass both ways, in its switch's access lists and in its own firewall (`nft list ruleset`)");
            case.blame(node, finding, ports::effects(false));
        }
    }
}
