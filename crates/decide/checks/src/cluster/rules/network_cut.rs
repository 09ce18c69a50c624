use std::collections::BTreeMap;

use crate::{
    Rule,
    cluster::{
        case::{Case, Effect, Trouble},
        majority::{Attempt, culprits},
    },
};

pub const RULE: Rule = Rule {
    id: "network-cut",
    summary: "Nothing passes between a node and its peers",
    effect: "This machine reaches the node, but other nodes do not on one of the cluster's networks. \
        Slurm marks it down, or MPI hangs.",
    detection: "Neither a ping nor any connection gets through. The node that the failed pairs have in \
        common is named.",
    fix: "Check its cable, switch port, VLAN, routes and firewall, and that no other machine has \
        its address.",
};

pub fn judge(case: &mut Case) {
    let mut networks: BTreeMap<&str, Vec<Attempt>> = BTreeMap::new();
    for node in case.nodes.clone() {
        if let Some(cross) = node.cross.filter(|cross| cross.unfinished > 0) {
            case.skip(
                &RULE,
                node.name,
                &format!("{} of its tries of other nodes did not end in time", cross.unfinished),
            );
        }
        for (peer, ping) in
            node.peers().iter().flat_map(|peer| peer.pings.iter().map(move |ping| (peer, ping)))
        {
            let (from, to) = (node.name, peer.name.as_str());
            let port = node.expected.ports.iter().find(|port| port.address.contains(&ping.address));
            let Some(port) =
                port.filter(|_| [from, to].iter().all(|end| !case.is_explained(end, Trouble::Traffic)))
            else {
                continue;
            };
            let mut connections =
                peer.connections.iter().filter(|tried| *tried.address.ip() == ping.address).peekable();
            let is_cut = !ping.small_returns
                && connections.peek().is_some()
                && connections.all(|tried| tried.failure.is_some());
            let failure = is_cut.then(|| {
                format!(
                    "from {from} to {to} ({}), neither a ping nor a connection gets through",
                    ping.address
                )
            });
            networks.entry(&port.network).or_default().push(Attempt { from, to, failure });
        }
    }
    for (network, attempts) in networks {
        for (node, failures) in culprits(&attempts) {
            let finding = RULE
                .error(format!("it is cut off from its peers on the network {network}"))
                .seen(failures.join("\n"));
            let fix =
                "check its cable, switch port, routes and firewall, and that its address is not in use twice";
            case.blame(node, finding.fix(fix), vec![Effect::Traffic]);
        }
    }
}
