//! Who is right when nodes disagree.

use std::{
    collections::{BTreeMap, HashMap},
    hash::Hash,
};

use super::case::Seen;

/// The value that most nodes have, and those nodes. Between equals the primary controller decides, and
/// then the written order.
pub fn usual<'a, 'v, T: Eq + Hash>(values: &'v [(Seen<'a>, T)]) -> Option<(&'v T, Vec<&'a str>)> {
    let mut votes: HashMap<&T, (usize, bool)> = HashMap::new();
    for (node, value) in values {
        let vote = votes.entry(value).or_default();
        *vote = (vote.0 + 1, vote.1 || node.expected.duties.primary);
    }
    let (_, winner) = values.iter().rev().max_by_key(|(_, value)| votes[value])?;
    Some((winner, values.iter().filter(|(_, value)| value == winner).map(|(node, _)| node.name).collect()))
}

/// One node's try of another.
pub struct Attempt<'a> {
    pub from: &'a str,
    pub to: &'a str,
    /// What went wrong, in words.
    pub failure: Option<String>,
}

/// The nodes that account for the failures, each with its own.
///
/// A node at fault fails all of its tries as a target or as a source, while its victims pass their others.
pub fn culprits<'a>(attempts: &[Attempt<'a>]) -> Vec<(&'a str, Vec<String>)> {
    let mut tallies: HashMap<(&str, bool), (usize, usize)> = HashMap::new();
    let mut in_all: HashMap<&str, usize> = HashMap::new();
    for attempt in attempts {
        let failed = usize::from(attempt.failure.is_some());
        for side in [(attempt.to, true), (attempt.from, false)] {
            let tally = tallies.entry(side).or_default();
            *tally = (tally.0 + failed, tally.1 + 1);
            *in_all.entry(side.0).or_default() += failed;
        }
    }
    let guilt = |side: (&str, bool)| {
        let (failed, tried) = tallies[&side];
        (failed * 1000 / tried, in_all[side.0], side.1)
    };
    let (mut found, mut positions) = (Vec::<(&str, Vec<String>)>::new(), HashMap::new());
    for attempt in attempts {
        let Some(failure) = &attempt.failure else { continue };
        let node =
            if guilt((attempt.to, true)) > guilt((attempt.from, false)) { attempt.to } else { attempt.from };
        let position = *positions.entry(node).or_insert_with(|| {
            found.push((node, Vec::new()));
            found.len() - 1
        });
        found[position].1.push(failure.clone());
    }
    found
}

/// For a fault that fails a pair both ways. Where no try passes, nothing sets one node apart.
pub fn culprits_or_all<'a>(attempts: &[Attempt<'a>]) -> Vec<(&'a str, Vec<String>)> {
    if attempts.iter().any(|attempt| attempt.failure.is_none()) {
        return culprits(attempts);
    }
    let mut all: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for attempt in attempts {
        all.entry(attempt.from).or_default().extend(attempt.failure.clone());
        all.entry(attempt.to).or_default();
    }
    all.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blamed(fails: impl Fn(&str, &str) -> bool) -> Vec<&'static str> {
        let names = ["a", "b", "c", "d"];
        let pairs = names.iter().flat_map(|from| names.map(|to| (*from, to))).filter(|(from, to)| from != to);
        let attempts: Vec<_> = pairs
            .map(|(from, to)| Attempt { from, to, failure: fails(from, to).then(String::new) })
            .collect();
        culprits(&attempts).into_iter().map(|(node, _)| node).collect()
    }

    #[test]
    fn the_node_common_to_the_failures_is_blamed() {
        assert_eq!(blamed(|_, to| to == "c"), ["c"]);
        assert_eq!(blamed(|from, _| from == "c"), ["c"]);
        assert_eq!(blamed(|from, to| from == "a" || to == "a"), ["a"]);
        assert_eq!(blamed(|_, to| to == "b" || to == "d"), ["b", "d"]);
        assert_eq!(blamed(|from, to| (from, to) == ("a", "b")), ["b"]);
        assert_eq!(blamed(|_, _| false), [""; 0]);
    }
}
