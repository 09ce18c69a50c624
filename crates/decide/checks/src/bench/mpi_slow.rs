use std::collections::BTreeSet;

use super::{PingPong, rate, some_of, unhindered};
use crate::{Finding, Rule};

pub const RULE: Rule = Rule {
    id: "mpi-slow",
    summary: "MPI gets under half of a link's speed",
    effect: "Jobs that send large messages wait for the network.",
    detection: "The best of several round trips of 4 MiB, against the speed of the interface or RDMA port \
        that carried them.",
    fix: "Run `beowright bench net` on those nodes. If it finds nothing, the link is sound and MPI's \
        settings are at fault.",
};

pub fn check(pairs: &[PingPong]) -> Vec<Finding> {
    let is_slow = |(pair, speed): &(&PingPong, f64)| unhindered(pair.bandwidth, pair.cpu_wait) < speed / 2.0;
    let slow: Vec<_> =
        pairs.iter().filter_map(|pair| Some((pair, pair.link_speed?))).filter(is_slow).collect();
    if slow.is_empty() {
        return Vec::new();
    }
    let nodes: BTreeSet<_> = slow.iter().flat_map(|(pair, _)| [&pair.from, &pair.to]).collect();
    let line = |(pair, speed): &(&PingPong, f64)| {
        format!(
            "{} and {}: {} over {} on a link of {}",
            pair.from,
            pair.to,
            rate(pair.bandwidth),
            pair.transport,
            rate(*speed)
        )
    };
    let range = nodeset::fold(&nodes);
    let finding = RULE.warning(format!("MPI gets under half of the link's speed among {range}"));
    vec![
        finding
            .on(nodes)
            .seen(some_of(slow.iter().map(line)))
            .fix("run `beowright bench net`, which blames one node"),
    ]
}
