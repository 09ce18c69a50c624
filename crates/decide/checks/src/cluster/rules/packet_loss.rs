use std::collections::BTreeMap;

pub use crate::bench::packet_loss::RULE;
use crate::{
    bench::packet_loss::{self, Count},
    cluster::case::{Case, Effect, Trouble},
};

pub fn judge(case: &mut Case) {
    let mut networks: BTreeMap<&str, Vec<Count>> = BTreeMap::new();
    for node in &case.nodes {
        for peer in node.peers() {
            let (from, to) = (node.name, peer.name.as_str());
            if [from, to].iter().any(|end| case.is_explained(end, Trouble::Traffic)) {
                continue;
            }
            for &loss in &peer.losses {
                if let Some(port) =
                    node.expected.ports.iter().find(|port| port.address.contains(&loss.address))
                {
                    networks.entry(&port.network).or_default().push(Count { from, to, loss });
                }
            }
        }
    }
    for (network, counts) in networks {
        let verdict = packet_loss::judge(&counts);
        for node in verdict.crowded {
            case.skip(&RULE, node, "its link is so busy that a few lost packets say nothing");
        }
        for suspects in verdict.suspects {
            let message = match suspects.nodes[..] {
                [_] => format!("it loses packets on the network {network}"),
                _ => format!("packets are lost between them on the network {network}"),
            };
            for node in &suspects.nodes {
                let finding = RULE.error(&message).seen(&suspects.evidence).fix(packet_loss::FIX);
                case.blame(node, finding, vec![Effect::Traffic]);
            }
        }
    }
}
