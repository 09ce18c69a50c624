//! Follows every host's LID from every switch that has hosts.
//!
//! Routes between switches are left out: the up/down and fat-tree engines omit some on purpose.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Stop, Tables, cross};
use crate::{End, Error, Guid, Node, Session, Topology};

const EXAMPLES: usize = 8;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Routing {
    pub flaws: Vec<Flaw>,
    /// Switches whose tables could not be read whole.
    pub unread: Vec<Guid>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flaw {
    /// The switch where packets stop, or all those of a loop.
    pub switches: Vec<Guid>,
    pub stop: Stop,
    /// How many LIDs it affects.
    pub count: usize,
    /// The first of them, with their ports.
    pub examples: Vec<(u16, End)>,
}

/// What lies behind a switch's port.
#[derive(Clone, Copy)]
enum Beyond {
    Switch(usize),
    Other(End),
    Stop(Stop),
}

impl Routing {
    pub fn read(session: &mut Session, topology: &Topology) -> Result<Self, Error> {
        let lids = destinations(topology).map(|(lid, _)| lid);
        Ok(Self::of(&Tables::read(session, topology, lids)?, topology))
    }

    /// Visits each switch at most once for each LID.
    pub fn of(tables: &Tables, topology: &Topology) -> Self {
        let nodes = topology.nodes();
        let beyond: Vec<_> = nodes.iter().map(|node| neighbours(topology, node)).collect();
        let is_host = |guid| topology.node(guid).is_some_and(Node::is_in_a_machine);
        let has_hosts = |node: &Node| node.is_switch() && node.cabled().any(|(_, far)| is_host(far.guid));
        let starts: Vec<_> = (0..nodes.len()).filter(|&place| has_hosts(&nodes[place])).collect();

        let mut flaws = BTreeMap::new();
        // The number of the walk that was last at each switch.
        let (mut visits, mut walk, mut trail) = (vec![0usize; nodes.len()], 0, Vec::new());
        for (lid, owner) in destinations(topology) {
            let (column, first_walk) = (tables.column(lid), walk + 1);
            for &start in &starts {
                walk += 1;
                trail.clear();
                let mut at = start;
                let stop = loop {
                    if visits[at] >= first_walk {
                        break (visits[at] == walk).then_some(Stop::Loop);
                    }
                    visits[at] = walk;
                    trail.push(at);
                    let next =
                        tables.entry(at, column, lid).map(|port| (port, beyond[at].get(usize::from(port))));
                    match next {
                        Ok((_, Some(&Beyond::Switch(next)))) => at = next,
                        Ok((_, Some(&Beyond::Other(far)))) if far == owner => break None,
                        Ok((_, Some(&Beyond::Stop(stop)))) | Err(stop) => break Some(stop),
                        Ok((port, _)) => break Some(Stop::WrongPort(port)),
                    }
                };
                if let Some(stop) = stop.filter(|&stop| stop != Stop::Unknown) {
                    let culprits = trail.iter().skip_while(|&&place| place != at);
                    let mut switches: Vec<_> = culprits.map(|&place| nodes[place].guid).collect();
                    switches.sort();
                    let (count, examples) = flaws.entry((switches, stop)).or_insert((0, Vec::new()));
                    *count += 1;
                    examples.extend((*count <= EXAMPLES).then_some((lid, owner)));
                }
            }
        }
        let flaws = flaws.into_iter().map(|((switches, stop), (count, examples))| Flaw {
            switches,
            stop,
            count,
            examples,
        });
        Self { flaws: flaws.collect(), unread: tables.unread(topology) }
    }
}

fn destinations(topology: &Topology) -> impl Iterator<Item = (u16, End)> {
    let ports =
        topology.nodes().iter().filter(|node| node.is_in_a_machine()).flat_map(Node::addressable_ports);
    ports.filter(|(_, port)| port.is_active()).flat_map(|(end, port)| port.lids().map(move |lid| (lid, end)))
}

/// By port number.
fn neighbours(topology: &Topology, node: &Node) -> Vec<Beyond> {
    let beyond = |port| match cross(topology, node.end(port)) {
        Ok(far) => topology
            .place(far.guid)
            .filter(|_| topology.is_switch(far.guid))
            .map_or(Beyond::Other(far), Beyond::Switch),
        Err(stop) => Beyond::Stop(stop),
    };
    (0..=node.port_count()).take_while(|_| node.is_switch()).map(beyond).collect()
}
