//! `route`.

use std::{collections::HashMap, thread, time::Duration};

use connection::Error;
use fabric::{
    Cable, Depth, End, PortState, Topology,
    counters::{Change, Counter, Sweeper},
    formats::ListedLink,
    tables::Tables,
};
use protocol::Problem;
use serde::Serialize;
use serde_json::json;
use text::table;

use super::{
    Context, Done,
    context::completeness,
    failed,
    figures::{self, or_dash},
};
use crate::output::{self, Ending};

#[derive(Serialize)]
struct Hop {
    #[serde(flatten)]
    link: ListedLink,
    /// False if it is slow or not active, or its errors are rising. Unknown if its counters are.
    healthy: Option<bool>,
    notes: Vec<String>,
}

pub fn route(context: &Context, source: &str, destination: &str, watch: Option<Duration>) -> Done {
    let mut session = context.session()?;
    let topology = context.discover(&mut session, Depth::Ports)?;
    let [from, to] = [source, destination].map(|text| topology.find_port(text, None).map_err(failed));
    let (from, to) = (from?, to?);
    // With an LMC, each of a port's LIDs has a path of its own.
    let named_lid =
        topology.port(to).and_then(|port| port.lids().find(|&lid| destination.parse() == Ok(lid)));
    let lid = named_lid.or(topology.lid(to)).ok_or_else(|| {
        Error::Failed(Problem::new(
            format!("{} has no LID, so no route leads to it", topology.label(to)),
            "run `beowright fabric sm`",
        ))
    })?;
    let path = context
        .step("tables", &mut session, |session| Tables::read(session, &topology, [lid]))?
        .trace(&topology, from, to, lid);

    let cables: Vec<_> = path.hops.iter().filter_map(|&end| topology.cable(end)).collect();
    let (mut sweeper, ports): (_, Vec<_>) =
        (Sweeper::default(), cables.iter().flat_map(|cable| cable.ends).collect());
    let mut sweep =
        || context.step("counters", &mut session, |session| sweeper.sweep(session, &topology, &ports));
    let first = sweep()?;
    let second = watch.map(|watch| {
        thread::sleep(watch);
        sweep()
    });
    let changes: HashMap<_, _> = second
        .transpose()?
        .as_ref()
        .unwrap_or(&first)
        .since(&first)
        .map(|change| (change.now.end, change))
        .collect();
    let hops: Vec<_> =
        cables.iter().map(|cable| hop(&topology, cable, &changes, context.cluster.as_ref())).collect();

    let stop = path
        .stop
        .map(|(guid, stop)| format!("for LID {lid}, {} {}", topology.unique_name(guid), stop.describe()));
    if context.global.json {
        output::print_json(&json!({ "lid": lid, "hops": hops, "arrives": stop.is_none(), "stop": stop }));
    } else {
        let rows = hops.iter().zip(&cables).zip(1..).map(|((hop, cable), number): (_, usize)| {
            let word = hop.healthy.map_or("unknown", |healthy| if healthy { "ok" } else { "SICK" });
            let health = if hop.notes.is_empty() {
                word.to_owned()
            } else {
                format!("{word}: {}", hop.notes.join("; "))
            };
            let [out, into] = cable.ends.map(|end| topology.label(end));
            [number.to_string(), out, into, or_dash(cable.rate()), health]
        });
        output::print_raw(table(["HOP", "FROM", "TO", "RATE", "HEALTH"], rows).as_bytes());
    }
    completeness(&topology);
    match stop {
        Some(stop) => Err(Error::Failed(Problem::new(
            format!("the route ends early: {stop}"),
            "run `beowright fabric check`",
        ))),
        None => Ok(Ending::fine_if(hops.iter().all(|hop| hop.healthy == Some(true)))),
    }
}

/// The cluster file's rate where it gives one, else what both ends allow.
fn shortfall(topology: &Topology, cable: &Cable, cluster: Option<&spec::Cluster>) -> Option<fabric::Rate> {
    let declared = cluster.and_then(|cluster| {
        if cable.ends.iter().all(|end| topology.is_switch(end.guid)) {
            return cluster.infiniband.switch_link;
        }
        let host = cable.ends.iter().find_map(|end| topology.node(end.guid)?.host_name());
        let node = cluster
            .nodes
            .iter()
            .find(|node| host.is_some_and(|host| host.eq_ignore_ascii_case(node.name.as_str())));
        node.map_or(cluster.infiniband.link, |node| cluster.link_of(node))
    });
    match declared.zip(cable.rate()) {
        Some((declared, rate)) if rate.is_slower_than(declared) => Some(declared),
        Some((declared, rate)) if rate == declared => None,
        _ => cable.shortfall(),
    }
}

fn hop(
    topology: &Topology,
    cable: &Cable,
    changes: &HashMap<End, Change>,
    cluster: Option<&spec::Cluster>,
) -> Hop {
    let mut faults: Vec<_> =
        shortfall(topology, cable, cluster).map(|rate| format!("could run at {rate}")).into_iter().collect();
    faults.extend(
        cable.state().filter(|&state| state != PortState::Active).map(|state| format!("in {}", state.name())),
    );
    let (mut notes, mut is_known) = (Vec::new(), true);
    for Change { now, rise, .. } in cable.ends.iter().filter_map(|end| changes.get(end)) {
        let name = topology.unique_name(now.end.guid);
        if rise.errors().next().is_some() {
            faults.push(format!("rising at {name}: {}", figures::errors(rise)));
        } else if now.counters.errors().next().is_some() {
            notes.push(format!("counted at {name}: {}", figures::errors(&now.counters)));
        }
        notes.extend(now.failure.map(|failure| format!("no counters from {name}: {failure}")));
        is_known &= now.failure.is_none() && !now.counters.saturated().any(Counter::is_error);
    }
    let healthy = if faults.is_empty() { is_known.then_some(true) } else { Some(false) };
    Hop { link: ListedLink::new(topology, cable), healthy, notes: [faults, notes].concat() }
}
