//! The warnings that ibnetdiscover and iblinkinfo print for a request without an answer. Nothing else in a dump
//! shows that a device is missing from it.
//!
//! Each names the request's directed route. Releases word the rest differently:
//!
//! ```text
//! src/query_smp.c:195; umad (DR path slid 0; dlid 0; 0,1,3 Attr 0x11:0) bad status 110; Connection timed out
//! src/ibnetdisc.c:402; Query remote node (DR path slid 0; dlid 0; 0,1,3) failed, skipping port
//! ibwarn: [4242] handle_port: NodeInfo on DR path 0,1,3 failed, skipping port
//! ibwarn: [4242] discover: can't reach node DR path [0][1] port 3
//! ```

use crate::{End, Gap, GapKind, Guid, Topology};

const NODE_INFO: u16 = 0x11;
const PORT_INFO: u16 = 0x15;
/// A device need not know the attributes from here on, and discovery does without them.
const FIRST_OF_VENDORS: u16 = 0xff00;

struct Failure {
    /// The port to leave by at each hop. `None` if the route is unreadable, or begins elsewhere.
    route: Option<Vec<u8>>,
    attribute: u16,
}

fn failure(line: &str) -> Option<Failure> {
    // Only a device's description stands in quotes, and it may say anything.
    let (before, after) =
        line.split_once("DR path").filter(|_| !line.contains('"') && !line.contains(" '"))?;
    let is_about_a_port = before.contains("can't reach");
    let is_warning = is_about_a_port
        || ["mad (", "NodeInfo on", "Query remote node", "failed"].iter().any(|words| before.contains(words))
        || ["bad status", "failed"].iter().any(|words| after.contains(words));
    let attribute = after.split_once("Attr 0x").and_then(|(_, rest)| {
        u16::from_str_radix(rest.split(|c: char| !c.is_ascii_hexdigit()).next()?, 16).ok()
    });
    let attribute = attribute.unwrap_or(if is_about_a_port { PORT_INFO } else { NODE_INFO });
    let route = route(after).filter(|_| !before.contains("Lid "));
    (is_warning && attribute < FIRST_OF_VENDORS).then_some(Failure { route, attribute })
}

fn route(text: &str) -> Option<Vec<u8>> {
    let hops = text.split_once("dlid").map_or(Some(text), |(_, rest)| Some(rest.split_once(';')?.1))?;
    let hops = hops.trim_start().split([' ', ')']).next()?;
    let ports = hops.trim_matches(['[', ']']).split([',', '[']).map(|port| port.trim_end_matches(']'));
    let ports: Vec<_> = ports.map(|port| port.parse::<u8>().ok()).collect::<Option<_>>()?;
    Some(ports.strip_prefix(&[0])?.to_vec())
}

enum Destination {
    Device(Guid),
    /// The route's last port, at which the dump has no cable.
    Behind(End),
}

fn follow(topology: &Topology, origin: Guid, route: &[u8]) -> Option<Destination> {
    let Some((&last, earlier)) = route.split_last() else { return Some(Destination::Device(origin)) };
    let next = |guid, &port: &u8| {
        Some(topology.peer(End { guid, port })?.guid).filter(|&far| topology.is_switch(far))
    };
    let end = End { guid: earlier.iter().try_fold(origin, next)?, port: last };
    let port = topology.port(end).filter(|_| last > 0)?;
    Some(port.peer.map_or(Destination::Behind(end), |far| Destination::Device(far.guid)))
}

/// Adds a gap for each warning. `likely_origin` is for a format that does not say from where it was taken, and
/// counts only if it leads each unanswered route to a port without a cable.
pub fn add_gaps(topology: &mut Topology, text: &str, likely_origin: Option<Guid>) {
    let failures: Vec<_> =
        text.lines().filter_map(|line| failure(&super::dump_line::as_shown(line))).collect();
    let destination = |origin, failure: &Failure| follow(topology, origin, failure.route.as_ref()?);
    let fits = |&origin: &Guid| {
        let mut unanswered = failures.iter().filter(|failure| failure.attribute == NODE_INFO);
        unanswered.all(|failure| matches!(destination(origin, failure), Some(Destination::Behind(_))))
    };
    let origin = topology.origin.map(|end| end.guid).or(likely_origin.filter(fits));
    let (mut gaps, mut has_unplaced) = (Vec::new(), false);
    for failure in &failures {
        match origin.and_then(|origin| destination(origin, failure)) {
            Some(Destination::Behind(at)) => gaps.push(Gap { at, kind: GapKind::Silent }),
            // It was asked again, or the cable was found from its other end.
            Some(Destination::Device(_)) if failure.attribute == NODE_INFO => {}
            Some(Destination::Device(guid)) => {
                gaps.push(Gap { at: End { guid, port: 0 }, kind: GapKind::Unread })
            }
            None => has_unplaced = true,
        }
    }
    topology.gaps.extend(gaps);
    if let Some(node) = topology.nodes().first().filter(|_| has_unplaced && topology.gaps.is_empty()) {
        topology.gaps.push(Gap { at: node.end(0), kind: GapKind::Unplaced });
    }
    topology.gaps.sort();
    topology.gaps.dedup();
}
