//! Gathers the evidence of `check`: each node by itself, then the nodes against each other.

mod accounting;
mod bundle;
mod infiniband;
mod job;
mod own;
mod pairs;
mod scrub;
mod trials;

use std::{collections::HashMap, time::UNIX_EPOCH};

pub use bundle::{Bundle, read_bundle};
use checks::cluster::{Absence, AbsenceKind, Clock, Evidence, Record};
use connection::{Access, Connection, Error, Selection, target, unreadable_self};
use fleet::{Fault, Fleet};
use nodeset::NodeName;
use protocol::{
    Problem,
    evidence::{Examine, Examined, ReadClock, Tidy},
    expected::Expected,
};
use spec::Cluster;

/// With three, the two that agree outvote the one that is wrong.
const WITNESSES: usize = 3;

#[derive(Default)]
pub struct Options {
    pub deep: bool,
    pub job: Option<String>,
    /// The socket of a simulated fabric on this machine.
    pub simulator: Option<String>,
}

pub fn gather(
    cluster: &Cluster,
    selection: &Selection,
    options: &Options,
    access: &Access,
) -> Result<Evidence, Error> {
    checks::check_silences(cluster, &[]).map_err(Error::Usage)?;
    options.job.as_deref().map(job::check_id).transpose()?;
    let positions = examined_nodes(cluster, selection);
    let targets: Vec<_> =
        positions.iter().map(|&position| target(cluster, &cluster.nodes[position])).collect();
    let mut fleet = access.fleet_of(cluster)?;
    let faults: HashMap<_, _> = fleet.connect(&targets).map_err(unreadable_self)?.into_iter().collect();
    if let Some(fault) = faults.values().find(|fault| matches!(fault, Fault::NoSsh(_))) {
        return Err(Error::failed(fault));
    }

    let nonce = nonce()?;
    let mut evidence = both_rounds(&fleet, cluster, &positions, faults, &nonce, access.fanout, Effort::Check);
    own::add(&fleet, cluster, &positions, &mut evidence)?;
    if let Some(id) = &options.job {
        evidence.job = Some(job::look_up(&fleet, &evidence, id)?);
    }
    evidence.accounting = accounting::look_up(&fleet, cluster, &evidence);
    evidence.others = infiniband::check(&fleet, cluster, &evidence, options.simulator.as_deref())?;
    if options.deep {
        access.console.progress("an MPI job on the idle nodes");
        evidence.trials = Some(trials::run(&fleet, &evidence, selection, &nonce));
        access.console.progress("the links between them");
        evidence.others.extend(trials::measure_links(cluster, &evidence, selection, access));
    }
    Ok(evidence)
}

/// A quick check of these nodes, over connections that stand already.
pub fn recheck(
    connection: &Connection,
    cluster: &Cluster,
    nodes: &[NodeName],
) -> Result<checks::Report, Error> {
    let positions = examined_nodes(cluster, &Selection::of(nodes.iter().cloned()));
    let (fleet, fanout) = (&connection.fleet, connection.access.fanout);
    Ok(checks::cluster::judge(&examine(fleet, cluster, &positions, HashMap::new(), &nonce()?, fanout)))
}

pub(crate) fn nonce() -> Result<String, Error> {
    let number = getrandom::u64().map_err(|error| Error::failed(format!("no random numbers: {error}")))?;
    Ok(format!("{number:x}"))
}

/// How much the nodes may be made to do.
#[derive(Clone, Copy, PartialEq)]
enum Effort {
    /// It comes again and again, so nothing runs as a user and no lost packets are counted.
    Watch,
    Check,
}

/// For the monitor.
pub(crate) fn examine(
    fleet: &Fleet,
    cluster: &Cluster,
    positions: &[usize],
    faults: HashMap<NodeName, Fault>,
    nonce: &str,
    fanout: usize,
) -> Evidence {
    let mut evidence = both_rounds(fleet, cluster, positions, faults, nonce, fanout, Effort::Watch);
    own::add_declared(cluster, positions, &mut evidence);
    evidence
}

/// `faults` has the nodes that could not be reached.
fn both_rounds(
    fleet: &Fleet,
    cluster: &Cluster,
    positions: &[usize],
    mut faults: HashMap<NodeName, Fault>,
    nonce: &str,
    fanout: usize,
    effort: Effort,
) -> Evidence {
    let expected: Vec<_> = positions.iter().map(|&position| cluster.expected(position)).collect();
    let present: Vec<_> = expected.iter().filter(|node| !faults.contains_key(&node.name)).collect();
    let mut clocks = read_clocks(fleet, &present, fanout);
    let witnesses = witnesses(&present);
    let rehearses = effort == Effort::Check;
    let call = |node: &&Expected| {
        let is_witness = witnesses.contains(&node.name);
        (
            node.name.clone(),
            Examine { expected: (*node).clone(), nonce: nonce.to_owned(), is_witness, rehearses },
        )
    };
    let mut examined: HashMap<NodeName, Examined> = HashMap::new();
    for (node, answer) in fleet.call_each(present.iter().map(call)) {
        match answer {
            Ok(answer) => drop(examined.insert(node, answer)),
            Err(fault) => drop(faults.insert(node, fault)),
        }
    }
    let mut crossed: HashMap<_, _> =
        fleet.call_each(pairs::calls(&expected, &examined, &witnesses, effort)).into_iter().collect();
    fleet.call_each(witnesses.into_iter().map(|node| (node, Tidy)));

    let record = |expected: Expected| {
        let name = &expected.name;
        let (cross, fault) = match crossed.remove(name) {
            Some(Ok(cross)) => (Some(cross), None),
            Some(Err(fault)) => (None, Some(fault)),
            None => (None, faults.remove(name)),
        };
        let found = examined.remove(name).filter(|_| fault.is_none()).map(|examined| examined.evidence);
        let found = found.ok_or_else(|| absence(&fault.unwrap_or(Fault::NotConnected)));
        Record { found, clock: clocks.remove(name), cross, expected }
    };
    Evidence {
        cluster: cluster.name.clone(),
        taken: jiff::Timestamp::now().as_second(),
        nodes: expected.into_iter().map(record).collect(),
        ..Evidence::default()
    }
}

/// The chosen nodes, the controllers, the subnet managers, and a few more to compare them with.
fn examined_nodes(cluster: &Cluster, selection: &Selection) -> Vec<usize> {
    let is_chosen = |position: &usize| {
        let node = &cluster.nodes[*position];
        selection.has(node.name.as_str()) || node.roles.controller || node.roles.subnet_manager
    };
    let (mut chosen, others): (Vec<_>, Vec<_>) = (0..cluster.nodes.len()).partition(is_chosen);
    chosen.extend(
        others.into_iter().filter(|&position| cluster.nodes[position].roles.compute).take(WITNESSES - 1),
    );
    chosen.sort_unstable();
    chosen
}

/// The controller and nodes from both ends of the file, and each share's server.
fn witnesses(present: &[&Expected]) -> Vec<NodeName> {
    let candidates = present.iter().filter(|node| node.duties.primary).chain(present.last()).chain(present);
    let mut chosen: Vec<NodeName> = Vec::new();
    for node in candidates {
        let serves = node.shares.iter().any(|share| share.server.as_ref() == Some(&node.name));
        if (chosen.len() < WITNESSES || serves) && !chosen.contains(&node.name) {
            chosen.push(node.name.clone());
        }
    }
    chosen
}

/// Each clock was read at some moment of its batch's round trip.
fn read_clocks(fleet: &Fleet, nodes: &[&Expected], fanout: usize) -> HashMap<NodeName, Clock> {
    let now = || UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    let mut clocks = HashMap::new();
    for batch in nodes.chunks(fanout.max(1)) {
        let before = now();
        let answers = fleet.call_each(batch.iter().map(|node| (node.name.clone(), ReadClock)));
        let margin = (now() - before) / 2.0;
        let clock = |time: f64| Clock { ahead: time - before - margin, margin };
        clocks.extend(answers.into_iter().filter_map(|(node, time)| Some((node, clock(time.ok()?)))));
    }
    clocks
}

fn absence(fault: &Fault) -> Absence {
    let Problem { cause, next } = fault.into();
    let next = next.unwrap_or_else(|| "look at its console and its sshd".to_owned());
    let kind = match fault {
        Fault::Unreachable(_) | Fault::Hangs { .. } | Fault::Ended(_) | Fault::NotConnected => {
            AbsenceKind::Silent
        }
        Fault::DiskFull => AbsenceKind::DiskFull,
        _ => AbsenceKind::Refusing,
    };
    Absence { cause, next, kind }
}
