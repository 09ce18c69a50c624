use std::{collections::BTreeMap, net::Ipv4Addr};

use super::{PingPong, Transport, some_of};
use crate::{Finding, Rule};

pub const RULE: Rule = Rule {
    id: "mpi-wrong-transport",
    summary: "MPI does not use the way that it should",
    effect: "Jobs give right results, but wait many times longer for each message.",
    detection: "During the ping-pong, each rank reads the byte counts of its TCP connections and of the \
        RDMA ports. TCP is wrong within a node, outside the cluster file's network for MPI, and beside an \
        active InfiniBand port. On a node with an active InfiniBand or declared RoCE port, `check` reads whether Open \
        MPI's settings leave a way to it, and `--deep` counts the bytes that a job really sends over TCP.",
    fix: "For Open MPI, set `btl_tcp_if_include` to the network's subnet, leave the shared-memory \
        component in `btl`, and for InfiniBand install UCX and raise the memlock limit.",
};

/// `network` is the one for MPI, and `is_in_it` knows its addresses.
pub fn check(pairs: &[PingPong], network: &str, is_in_it: impl Fn(Ipv4Addr) -> bool) -> Vec<Finding> {
    let mut causes: BTreeMap<(String, &str), Vec<&PingPong>> = BTreeMap::new();
    for pair in pairs.iter().filter(|pair| pair.transport == Transport::Tcp) {
        let cause = if pair.from == pair.to {
            (
                "ranks on one node talk over TCP".to_owned(),
                "leave sm (vader before Open MPI 5) in the `btl` setting",
            )
        } else if pair.idle_port.is_some() {
            (
                "MPI uses TCP, though InfiniBand is up".to_owned(),
                "install UCX, and check `ulimit -l` inside a job",
            )
        } else if pair.address.is_some_and(|address| !is_in_it(address)) {
            (
                format!("MPI does not use the network `{network}`"),
                "set btl_tcp_if_include to that network's subnet",
            )
        } else {
            continue;
        };
        causes.entry(cause).or_default().push(pair);
    }
    let line = |pair: &&PingPong| {
        let address = pair.address.map(|address| format!(" from {address}")).unwrap_or_default();
        let idle =
            pair.idle_port.as_ref().map(|port| format!(", and nothing over {port}")).unwrap_or_default();
        format!("{} to {}: TCP{address}{idle}", pair.from, pair.to)
    };
    let finding = |((message, fix), pairs): ((String, &str), Vec<&PingPong>)| {
        RULE.warning(message)
            .on(pairs.iter().map(|pair| &pair.from))
            .seen(some_of(pairs.iter().map(line)))
            .fix(fix)
    };
    causes.into_iter().map(finding).collect()
}
