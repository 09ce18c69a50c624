use std::collections::{BTreeMap, BTreeSet, HashMap};

use protocol::evidence::Loss;

use super::some_of;
use crate::{Finding, Rule};

pub const RULE: Rule = Rule {
    id: "packet-loss",
    summary: "A node loses packets",
    effect: "TCP sends them again, so everything works, but MPI and file transfers crawl and Slurm may time out. \
        The cause is a cable, a port, an adapter, or a rule of a firewall or a queue.",
    detection: "Nodes send each other a few hundred TCP handshakes, and as many large pings. A pair loses packets if \
        at least 4 and at least 0.5% get no answer. The node that loses them with most of its partners is \
        blamed. While a link is over half full, up to 5% count as congestion.",
    fix: "Look at the node's error counters, firewall and queue. Then swap its cable and its switch port.",
};

pub const FIX: &str = "look at `ip -s link`, `nft list ruleset` and `tc qdisc` there; then swap the cable and the switch's port";

const LEAST_LOST: u32 = 4;
const LEAST_SHARE: f64 = 0.005;
const CONGESTION_SHARE: f64 = 0.05;

/// One node's count on the way to another and back.
pub struct Count<'a> {
    pub from: &'a str,
    pub to: &'a str,
    pub loss: Loss,
}

/// One node, or several of which nothing sets one apart.
pub struct Suspects<'a> {
    pub nodes: Vec<&'a str>,
    pub evidence: String,
}

pub struct Verdict<'a> {
    pub suspects: Vec<Suspects<'a>>,
    /// Those whose own traffic accounts for what was lost.
    pub crowded: BTreeSet<&'a str>,
}

#[derive(Default)]
struct Pair {
    sent: u32,
    lost: u32,
    lost_small: bool,
}

impl Pair {
    fn share(&self) -> f64 {
        f64::from(self.lost) / f64::from(self.sent.max(1))
    }
}

pub fn judge<'a>(counts: &[Count<'a>]) -> Verdict<'a> {
    // Either node's count crosses the way in both directions.
    let mut pairs: BTreeMap<[&str; 2], Pair> = BTreeMap::new();
    for &Count { from, to, loss } in counts {
        let pair = pairs.entry([from.min(to), from.max(to)]).or_default();
        (pair.sent, pair.lost) = (pair.sent.saturating_add(loss.sent), pair.lost.saturating_add(loss.lost));
        pair.lost_small |= loss.lost > 0 && !loss.is_of_large;
    }
    let mut partners: HashMap<&str, (u32, u32)> = HashMap::new();
    for (node, pair) in pairs.iter().flat_map(|(ends, pair)| ends.map(|node| (node, pair))) {
        let (lossy, all) = partners.entry(node).or_default();
        (*lossy, *all) = (*lossy + u32::from(pair.lost > 0 && pair.share() >= LEAST_SHARE / 2.0), *all + 1);
    }
    let guilt = |node: &str| f64::from(partners[node].0) / f64::from(partners[node].1);
    let busy: BTreeSet<_> =
        counts.iter().filter(|count| count.loss.was_busy).map(|count| count.from).collect();

    let (mut blamed, mut crowded) = (BTreeMap::<&str, Vec<String>>::new(), BTreeSet::new());
    let mut between = Vec::new();
    for (&[a, b], pair) in
        pairs.iter().filter(|(_, pair)| pair.lost >= LEAST_LOST && pair.share() >= LEAST_SHARE)
    {
        if pair.share() < CONGESTION_SHARE && (busy.contains(a) || busy.contains(b)) {
            crowded.extend([a, b].into_iter().filter(|node| busy.contains(node)));
            continue;
        }
        let kind = if pair.lost_small { "packets" } else { "large packets" };
        let line = format!(
            "between {a} and {b}, {} of {} {kind} got no answer ({:.1}%)",
            pair.lost,
            pair.sent,
            pair.share() * 100.0
        );
        let is_guilty = |node, other| guilt(node) > guilt(other).max(0.5);
        match [(a, b), (b, a)].into_iter().find(|&(node, other)| is_guilty(node, other)) {
            Some((node, _)) => blamed.entry(node).or_default().push(line),
            None => between.push(([a, b], line)),
        }
    }
    // A pair of two that are at fault has nothing more to say.
    between.retain(|(ends, _)| !ends.iter().any(|node| blamed.contains_key(node)));
    let undecided: BTreeSet<_> = between.iter().flat_map(|(ends, _)| *ends).collect();

    let alone = |(node, mut lines): (&'a str, Vec<String>)| {
        let is_clean = |(ends, pair): &(&[&str; 2], &Pair)| pair.lost == 0 && !ends.contains(&node);
        let clean = pairs.iter().find(is_clean);
        lines.extend(
            clean.map(|([a, b], pair)| format!("between {a} and {b}, none of {} was lost", pair.sent)),
        );
        Suspects { nodes: vec![node], evidence: some_of(lines) }
    };
    let mut suspects: Vec<_> = blamed.into_iter().map(alone).collect();
    if !between.is_empty() {
        let evidence = some_of(between.into_iter().map(|(_, line)| line));
        suspects.push(Suspects { nodes: undecided.into_iter().collect(), evidence });
    }
    Verdict { suspects, crowded }
}

pub(super) fn check(counts: &[Count]) -> Vec<Finding> {
    let finding = |Suspects { nodes, evidence }| {
        let message = match nodes[..] {
            [node] => format!("{node} loses packets"),
            _ => format!(
                "packets are lost between {}; no other pair shows which is at fault",
                nodeset::fold(&nodes)
            ),
        };
        RULE.error(message).on(nodes).seen(evidence).fix(FIX)
    };
    judge(counts).suspects.into_iter().map(finding).collect()
}
