//! Blames each test on its own, and then gathers what the tests agree on.

use std::collections::{BTreeMap, BTreeSet};

use super::{Memory, RdmaFlow, RdmaPort, Verb};
use crate::bench::{
    Flow, Unit,
    blame::{self, Culprit},
    rate, some_of,
};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blamed {
    Node(String),
    Pair(String, String),
    Everyone,
}

/// One culprit on one rail, with all that was slow because of it.
pub struct Verdict<'a> {
    pub rail: usize,
    pub blamed: Blamed,
    pub thin: Vec<&'a RdmaFlow>,
    pub late: Vec<&'a RdmaFlow>,
}

impl Verdict<'_> {
    pub fn is_only_from_gpus(&self) -> bool {
        self.late.is_empty() && self.thin.iter().all(|flow| flow.memory == Memory::Gpu)
    }

    /// What the culprit does, as the end of a sentence.
    pub fn shortfall(&self) -> &'static str {
        match (self.thin.is_empty(), self.is_only_from_gpus()) {
            (true, _) => "takes over twice the expected latency",
            (false, true) => {
                "gets under half of the expected bandwidth from GPU memory, and not from host memory"
            }
            (false, false) => "gets under half of the expected bandwidth",
        }
    }

    pub fn port_of(&self, node: &str, ports: &[RdmaPort]) -> String {
        let port = ports.iter().find(|port| port.node == node && port.rail == self.rail);
        port.map_or_else(|| node.to_owned(), |port| format!("{node} ({})", port.name()))
    }

    pub fn evidence(&self) -> String {
        let thin = |flow: &&RdmaFlow| {
            let memory = if flow.memory == Memory::Gpu { " of GPU memory" } else { "" };
            let expected = flow.expected_bandwidth.map(|expected| format!(", of {}", rate(expected)));
            let RdmaFlow { verb, from, to, bandwidth, .. } = flow;
            format!(
                "{verb}{memory} from {from} to {to}: {}{}",
                rate(*bandwidth),
                expected.unwrap_or_default()
            )
        };
        let late = |flow: &&RdmaFlow| {
            let [seen, expected] =
                [flow.latency, flow.expected_latency].map(|time| Unit::Seconds.show(time.unwrap_or(0.0)));
            format!("{} between {} and {}: {seen}, against {expected}", flow.verb, flow.from, flow.to)
        };
        let once = self.late.iter().filter(|flow| flow.from < flow.to);
        some_of(self.thin.iter().map(thin).chain(once.map(late)))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Measure {
    Bandwidth,
    Latency,
}

/// As `bench net` sees it. The inverse of a latency is a rate, of which under half is slow too.
fn as_plain(flow: &RdmaFlow, measure: Measure) -> Option<Flow> {
    let (bandwidth, link_speed) = match measure {
        Measure::Bandwidth => (flow.bandwidth, flow.expected_bandwidth),
        Measure::Latency => (flow.latency?.recip(), Some(flow.expected_latency?.recip())),
    };
    let (from, to) = (flow.from.clone(), flow.to.clone());
    Some(Flow { from, to, bandwidth, latency: 0.0, link_speed, cpu_wait: 0.0 })
}

/// The flows of one test, by sender and receiver.
type Test<'a> = BTreeMap<(&'a str, &'a str), &'a RdmaFlow>;

pub fn all(flows: &[RdmaFlow]) -> Vec<Verdict<'_>> {
    let mut tests: BTreeMap<(usize, Memory, Verb), Test> = BTreeMap::new();
    for flow in flows {
        tests.entry((flow.rail, flow.memory, flow.verb)).or_default().insert((&flow.from, &flow.to), flow);
    }
    let mut signs = Vec::new();
    for (test, measure) in
        tests.values().flat_map(|test| [(test, Measure::Bandwidth), (test, Measure::Latency)])
    {
        let plain: Vec<_> = test.values().filter_map(|flow| as_plain(flow, measure)).collect();
        for suspect in blame::suspects(&plain) {
            let blamed = match suspect.culprit {
                Culprit::Sender(node) | Culprit::Receiver(node) | Culprit::Node(node) => {
                    Blamed::Node(node.into())
                }
                Culprit::Pair(a, b) => Blamed::Pair(a.min(b).into(), a.max(b).into()),
                Culprit::Everyone => Blamed::Everyone,
            };
            let slow = suspect.slow.iter().filter_map(|slow| test.get(&(&*slow.from, &*slow.to)).copied());
            signs.extend(slow.map(|flow| (blamed.clone(), measure, flow)));
        }
    }
    let guilty: BTreeSet<_> = signs.iter().map(|(blamed, _, flow)| (flow.rail, blamed.clone())).collect();
    let mut verdicts = BTreeMap::new();
    for (mut blamed, measure, flow) in signs {
        // A node that one test convicts explains its pairs in a test where it was near the line.
        if let Blamed::Pair(a, b) = blamed.clone() {
            let is_guilty = |node: &Blamed| guilty.contains(&(flow.rail, node.clone()));
            blamed = [Blamed::Node(a), Blamed::Node(b)].into_iter().find(is_guilty).unwrap_or(blamed);
        }
        let new = Verdict { rail: flow.rail, blamed: blamed.clone(), thin: Vec::new(), late: Vec::new() };
        let verdict = verdicts.entry((flow.rail, blamed)).or_insert(new);
        if measure == Measure::Latency { &mut verdict.late } else { &mut verdict.thin }.push(flow);
    }
    verdicts.into_values().collect()
}

/// Each as its rail and its two nodes.
pub fn slow_pairs(flows: &[RdmaFlow]) -> BTreeSet<(usize, String, String)> {
    let slow = all(flows).into_iter().flat_map(|verdict| verdict.thin.into_iter().chain(verdict.late));
    slow.map(|RdmaFlow { rail, from, to, .. }| (*rail, from.min(to).clone(), from.max(to).clone())).collect()
}
