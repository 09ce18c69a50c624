//! A sweep takes a while, and a switch that dies during it looks like many dead cables. So what has changed is looked
//! at again, until the sweep shows one moment.

use fabric::{
    Error, Node, Topology,
    counters::{Counter, Sweep},
    managers::Manager,
};

use super::known;

/// A link that keeps flapping must not keep the sweep from ending.
const MOST_FURTHER_WALKS: usize = 3;

/// The stages of a sweep.
pub trait Stages {
    fn walk(&mut self) -> Result<Topology, Error>;

    fn read(&mut self, topology: &Topology) -> Result<(Vec<Manager>, Sweep), Error>;
}

/// `last` and `last_counters` are those of the sweep before.
pub fn sweep(
    fabric: &mut impl Stages,
    last: Option<&Topology>,
    last_counters: &Sweep,
) -> Result<(Topology, Vec<Manager>, Sweep), Error> {
    let mut topology = fabric.walk()?;
    if last.is_none_or(|last| !is_alike(last, &topology)) {
        topology = confirmed(fabric, topology)?;
    }
    let (mut managers, mut counters) = fabric.read(&topology)?;
    if shows_a_loss(&counters, last_counters) {
        let again = fabric.walk()?;
        if !is_alike(&topology, &again) {
            topology = confirmed(fabric, again)?;
            (managers, counters) = fabric.read(&topology)?;
        }
    }
    Ok((topology, managers, counters))
}

/// Walks until two walks in a row agree.
fn confirmed(fabric: &mut impl Stages, mut topology: Topology) -> Result<Topology, Error> {
    for _ in 0..MOST_FURTHER_WALKS {
        let earlier = std::mem::replace(&mut topology, fabric.walk()?);
        if is_alike(&earlier, &topology) {
            break;
        }
    }
    Ok(topology)
}

/// A walk may find a cable, and later find its port without a link.
fn is_alike(one: &Topology, other: &Topology) -> bool {
    fn links(node: &Node) -> impl Iterator<Item = Option<bool>> {
        node.outer_ports().map(|(_, port)| port.status.map(|status| status.has_link()))
    }
    known::is_cabled_alike(one, other)
        && one.gaps == other.gaps
        && one.nodes().iter().zip(other.nodes()).all(|(a, b)| links(a).eq(links(b)))
}

fn shows_a_loss(counters: &Sweep, earlier: &Sweep) -> bool {
    let failed_before: foldhash::HashSet<_> = earlier.failures().map(|(end, _)| end).collect();
    counters.failures().any(|(end, _)| !failed_before.contains(&end))
        || counters.since(earlier).any(|change| change.rise.get(Counter::LinkDowned) > Some(0))
}
