//! Which end of a slow pair is at fault.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Flow, rate, some_of, unhindered};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Culprit<'a> {
    Sender(&'a str),
    Receiver(&'a str),
    /// Slow both ways.
    Node(&'a str),
    /// No other pair tells which end it is.
    Pair(&'a str, &'a str),
    Everyone,
}

pub struct Suspect<'a> {
    pub culprit: Culprit<'a>,
    pub slow: Vec<&'a Flow>,
    /// The opposite directions that are not slow.
    pub fast: Vec<&'a Flow>,
}

impl Suspect<'_> {
    pub fn is_one_way(&self) -> bool {
        match self.culprit {
            Culprit::Sender(_) | Culprit::Receiver(_) => true,
            Culprit::Pair(..) => self.slow.len() == 1,
            Culprit::Node(_) | Culprit::Everyone => false,
        }
    }

    pub fn nodes(&self) -> Vec<&str> {
        match self.culprit {
            Culprit::Sender(node) | Culprit::Receiver(node) | Culprit::Node(node) => vec![node],
            Culprit::Pair(a, b) => vec![a, b],
            Culprit::Everyone => Vec::new(),
        }
    }

    pub fn evidence(&self) -> String {
        let line = |flow: &&Flow| {
            let link = flow.link_speed.map(|speed| format!(" on a link of {}", rate(speed)));
            format!("{} to {}: {}{}", flow.from, flow.to, rate(flow.bandwidth), link.unwrap_or_default())
        };
        [&self.slow, &self.fast].map(|flows| some_of(flows.iter().map(line))).join("\n")
    }
}

/// Those under half of their link's speed, or of the fastest flow where the link's is unknown.
pub fn slow_flows(flows: &[Flow]) -> Vec<&Flow> {
    let unrated = flows.iter().filter(|flow| flow.link_speed.is_none());
    let fastest = unrated.map(|flow| flow.bandwidth).fold(0.0, f64::max);
    let is_slow = |flow: &&Flow| {
        flow.bandwidth == 0.0
            || unhindered(flow.bandwidth, flow.cpu_wait) < flow.link_speed.unwrap_or(fastest) / 2.0
    };
    flows.iter().filter(is_slow).collect()
}

/// A node, and whether it is the sender.
type End<'a> = (&'a str, bool);

fn ends(flow: &Flow) -> [End<'_>; 2] {
    [(&flow.from, true), (&flow.to, false)]
}

pub fn suspects(flows: &[Flow]) -> Vec<Suspect<'_>> {
    let slow = slow_flows(flows);
    if slow.len() == flows.len() && flows.len() > 2 {
        return vec![Suspect { culprit: Culprit::Everyone, slow, fast: Vec::new() }];
    }
    let guilty = guilty_ends(flows, &slow);
    let mut groups: BTreeMap<(&str, &str), (Culprit, Vec<&Flow>)> = BTreeMap::new();
    for &flow in &slow {
        let mut culprits: Vec<_> = ends(flow)
            .into_iter()
            .filter(|end| guilty.contains(end))
            .map(|end| blame(end, &guilty))
            .collect();
        if culprits.is_empty() {
            let (from, to) = (flow.from.as_str(), flow.to.as_str());
            culprits.push(((from.min(to), from.max(to)), Culprit::Pair(from, to)));
        }
        for (key, culprit) in culprits {
            groups.entry(key).or_insert((culprit, Vec::new())).1.push(flow);
        }
    }
    let mut fast: HashMap<_, _> = flows.iter().map(|flow| ((&flow.from, &flow.to), flow)).collect();
    for flow in slow {
        fast.remove(&(&flow.from, &flow.to));
    }
    let mut suspects = Vec::new();
    for (culprit, slow) in groups.into_values() {
        let back = slow.iter().filter_map(|flow| fast.get(&(&flow.to, &flow.from)).copied()).collect();
        suspects.push(Suspect { culprit, slow, fast: back });
    }
    suspects
}

/// With the key under which its flows are gathered.
fn blame<'a>((node, sends): End<'a>, guilty: &HashSet<End<'a>>) -> ((&'a str, &'a str), Culprit<'a>) {
    let culprit = match (guilty.contains(&(node, !sends)), sends) {
        (true, _) => Culprit::Node(node),
        (false, true) => Culprit::Sender(node),
        (false, false) => Culprit::Receiver(node),
    };
    ((node, ""), culprit)
}

/// The ends that are slow with every partner, of which they have several.
fn guilty_ends<'a>(flows: &'a [Flow], slow: &[&'a Flow]) -> HashSet<End<'a>> {
    let mut tally: BTreeMap<End, (usize, Vec<&Flow>)> = BTreeMap::new();
    flows.iter().flat_map(ends).for_each(|end| tally.entry(end).or_default().0 += 1);
    for &flow in slow {
        ends(flow).into_iter().for_each(|end| tally.entry(end).or_default().1.push(flow));
    }
    tally.retain(|_, (all, slow)| *all > 1 && *all == slow.len());
    let mut guilty: HashSet<_> = tally.keys().copied().collect();
    // A healthy node whose partners all send slowly looks like a slow receiver.
    for (end, (_, slow)) in &tally {
        if slow.iter().all(|flow| ends(flow).iter().all(|end| guilty.contains(end))) {
            guilty.remove(end);
        }
    }
    guilty
}
