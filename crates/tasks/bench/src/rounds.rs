//! Which pairs to measure at the same time. No node is in two pairs of a round.

pub type Round = Vec<(usize, usize)>;

/// Each node with its two neighbours, which is the least that tells which end of a pair is slow.
pub fn ring(nodes: usize) -> Vec<Round> {
    let mut rounds = vec![Round::new(); 3];
    for first in 0..if nodes > 2 { nodes } else { nodes / 2 } {
        let second = (first + 1) % nodes;
        let closes_odd_ring = second == 0 && nodes % 2 == 1;
        rounds[if closes_odd_ring { 2 } else { first % 2 }].push((first.min(second), first.max(second)));
    }
    rounds.retain(|round| !round.is_empty());
    rounds
}

/// Every pair once, as in a tournament: one seat stays, and the others turn.
pub fn all_pairs(nodes: usize) -> Vec<Round> {
    let turning = (nodes + nodes % 2).saturating_sub(1);
    let round = |turn: usize| -> Round {
        let facing =
            (1..=turning / 2).map(|seat| ((turn + seat) % turning, (turn + turning - seat) % turning));
        let pairs = facing.chain([(turn, turning)]).map(|(a, b)| (a.min(b), a.max(b)));
        pairs.filter(|&(_, second)| second < nodes).collect()
    };
    (0..turning).map(round).filter(|round| !round.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_node_is_busy_twice_and_no_pair_comes_twice() {
        for nodes in 2..40 {
            let ring_pairs = if nodes == 2 { 1 } else { nodes };
            for (rounds, pairs, most) in
                [(ring(nodes), ring_pairs, 3), (all_pairs(nodes), nodes * (nodes - 1) / 2, nodes)]
            {
                assert!(rounds.len() <= most);
                assert_eq!(
                    (rounds.concat().len(), rounds.iter().flatten().collect::<HashSet<_>>().len()),
                    (pairs, pairs)
                );
                for round in rounds {
                    let busy: HashSet<_> =
                        round.iter().flat_map(|&(a, b)| [a, b]).filter(|&node| node < nodes).collect();
                    assert_eq!(busy.len(), round.len() * 2);
                }
            }
        }
    }
}
