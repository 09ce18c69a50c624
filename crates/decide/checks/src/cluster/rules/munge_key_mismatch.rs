use std::collections::{HashMap, HashSet};

use protocol::evidence::{Daemon, Decoded};

use crate::{
    Rule,
    cluster::{
        case::{Case, Effect, Seen},
        majority::usual,
    },
};

pub const RULE: Rule = Rule {
    id: "munge-key-mismatch",
    summary: "A node's munged uses another key",
    effect: "Slurm logs \"Invalid credential\" or \"Protocol authentication error\", and the node \
        stops responding. The key files may be equal, since munged reads its key only when it \
        starts.",
    detection: "Credentials made on each node are decoded on others, in both directions. The nodes \
        outside the largest group that agrees are at fault.",
    fix: "Copy `/etc/munge/munge.key` from a good node if it differs, and restart munge.",
};

pub fn judge(case: &mut Case) {
    let mut groups = Groups::default();
    let mut refusals: HashMap<&str, Vec<String>> = HashMap::new();
    let mut compared = HashSet::new();
    for node in &case.nodes {
        for peer in node.peers() {
            let ends = [node.name, peer.name.as_str()];
            match &peer.credential {
                Some(Decoded::Valid | Decoded::WrongTime(_)) => groups.join(ends),
                Some(Decoded::WrongKey) => {
                    let line = format!(
                        "a credential from {} gives \"Invalid credential\" on {}",
                        peer.name, node.name
                    );
                    ends.iter().for_each(|end| refusals.entry(end).or_default().push(line.clone()));
                }
                Some(Decoded::Unknown(_)) | None => continue,
            }
            compared.extend(ends);
        }
    }
    let with_munge =
        case.nodes.iter().copied().filter(|node| node.found.daemons.contains_key(&Daemon::Munge));
    let (compared, others): (Vec<_>, Vec<_>) = with_munge.partition(|node| compared.contains(node.name));
    for node in others.iter().filter(|node| !node.expected.is_alone) {
        case.skip(&RULE, node.name, "no credential could be exchanged with it");
    }
    let members: Vec<_> = compared.into_iter().map(|node| (node, groups.leader(node.name))).collect();
    let Some((right, holders)) = usual(&members) else { return };
    let good = holders[0];
    let key_tag = |node: Seen<'_>| node.inventory()?.munge_key_tag.clone();
    let good_tag = case.node(good).and_then(key_tag);
    for (node, _) in members.iter().filter(|(_, leader)| leader != right) {
        let Some(lines) = refusals.get(node.name) else { continue };
        let (files, fix) = if good_tag.is_some() && key_tag(*node) == good_tag {
            (
                format!("its key file equals that of {good}, but munged has not read it"),
                "run `systemctl restart munge` there".to_owned(),
            )
        } else {
            (
                format!("its key file differs from that of {good}"),
                format!("copy /etc/munge/munge.key from {good}, then run `systemctl restart munge` there"),
            )
        };
        let finding = RULE
            .error("its munged uses another key than the other nodes'")
            .seen(files)
            .seen(lines.join("\n"));
        case.blame(
            node.name,
            finding.fix(fix),
            vec![Effect::Contact, Effect::mention("credential"), Effect::mention("authentication")],
        );
    }
}

/// Sets of nodes that have one key.
#[derive(Default)]
struct Groups<'a> {
    follows: HashMap<&'a str, &'a str>,
}

impl<'a> Groups<'a> {
    fn leader(&mut self, node: &'a str) -> &'a str {
        let chain: Vec<_> =
            std::iter::successors(Some(node), |node| self.follows.get(node).copied()).collect();
        let leader = chain[chain.len() - 1];
        self.follows.extend(chain.into_iter().filter(|node| *node != leader).map(|node| (node, leader)));
        leader
    }

    fn join(&mut self, ends: [&'a str; 2]) {
        let [first, second] = ends.map(|end| self.leader(end));
        if first != second {
            self.follows.insert(first, second);
        }
    }
}
