//! `discover`, `hosts`, `switches`, `links` and `topology-conf`.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use connection::Error;
use fabric::{
    Depth, Kind, Node, PortState, Snapshot, Status, Topology,
    formats::{self, Listed, ListedLink, Listing},
    slurm_tree::slurm_tree,
};
use protocol::Problem;
use serde_json::json;
use text::table;

use super::{Context, Done, context::completeness, failed, figures::or_dash};
use crate::{cli::fabric::Format, output};

pub fn discover(context: &Context, format: Format, save: Option<&Path>) -> Done {
    if context.global.json && format != Format::Summary {
        return Err(Error::Usage(Problem::new(
            "--json and --format both say what to print",
            "leave one out",
        )));
    }
    let judges_links = save.is_some() || matches!(format, Format::Dot | Format::Svg);
    let topology = context.topology(if judges_links { Depth::Ports } else { Depth::Cables })?;
    save.map(|path| Snapshot::save(path, &topology, None)).transpose().map_err(failed)?;
    match format {
        Format::Summary if context.global.json => output::print_json(&Listing::new(&topology)),
        Format::Summary => output::print_raw(summary(&topology).as_bytes()),
        Format::Ibnetdiscover => output::print_raw(formats::dump(&topology).as_bytes()),
        Format::Dot => output::print_raw(formats::dot(&topology).as_bytes()),
        Format::Svg => output::print_raw(formats::svg(&topology).as_bytes()),
    }
    Ok(completeness(&topology))
}

fn summary(topology: &Topology) -> String {
    let mut links: BTreeMap<_, usize> = BTreeMap::new();
    topology.cables().for_each(|cable| *links.entry((cable.rate(), cable.state())).or_default() += 1);
    let counts = [(Kind::Switch, "Switches"), (Kind::Host, "Hosts"), (Kind::Router, "Routers")];
    let counts = counts.map(|(kind, word)| (kind, word, topology.of_kind(kind).count()));
    let mut text =
        topology.origin.map(|end| format!("Seen from {}\n", topology.label(end))).unwrap_or_default();
    for (_, word, count) in counts.into_iter().filter(|&(kind, _, count)| kind != Kind::Router || count > 0) {
        text += &format!("{word}: {count}\n");
    }
    text += &format!("Links: {}\n", links.values().sum::<usize>());
    for ((rate, state), count) in links.into_iter().rev() {
        let rate = rate.map_or_else(|| "an unknown rate".to_owned(), |rate| rate.to_string());
        text += &format!(
            "  {count} at {rate}{}\n",
            state.map(|state| format!(", {}", state.name())).unwrap_or_default()
        );
    }
    text
}

pub fn hosts(context: &Context) -> Done {
    let topology = context.topology(Depth::Cables)?;
    let chosen = context.chosen(&topology, None)?;
    let hosts = topology
        .of_kind(Kind::Host)
        .filter(|node| chosen.as_ref().is_none_or(|chosen| chosen.contains(&node.guid)));
    if context.global.json {
        output::print_json(&json!({ "hosts": hosts.map(Listed::new).collect::<Vec<_>>() }));
        return Ok(completeness(&topology));
    }
    let rows = hosts.flat_map(Node::addressable_ports).map(|(end, port)| {
        [
            topology.name(end.guid).into_owned(),
            end.guid.to_string(),
            end.port.to_string(),
            or_dash(port.lid),
            or_dash(port.status.as_ref().map(Status::summary)),
            or_dash(port.rate),
            or_dash(port.peer.map(|far| topology.label(far))),
        ]
    });
    output::print_raw(table(["NAME", "GUID", "PORT", "LID", "STATE", "RATE", "CABLED TO"], rows).as_bytes());
    Ok(completeness(&topology))
}

pub fn switches(context: &Context) -> Done {
    let topology = context.topology(Depth::Cables)?;
    let switches = topology.of_kind(Kind::Switch);
    if context.global.json {
        output::print_json(&json!({ "switches": switches.map(Listed::new).collect::<Vec<_>>() }));
        return Ok(completeness(&topology));
    }
    let rows = switches.map(|switch| {
        let to_switches = switch.cabled().filter(|(_, far)| topology.is_switch(far.guid)).count();
        let counts = [switch.port_count().into(), switch.cabled().count() - to_switches, to_switches];
        let [ports, to_hosts, to_switches] = counts.map(|count: usize| count.to_string());
        [
            switch.name().into_owned(),
            switch.guid.to_string(),
            or_dash(switch.lid()),
            ports,
            to_hosts,
            to_switches,
        ]
    });
    output::print_raw(table(["NAME", "GUID", "LID", "PORTS", "TO HOSTS", "TO SWITCHES"], rows).as_bytes());
    Ok(completeness(&topology))
}

pub fn links(context: &Context, device: Option<&str>) -> Done {
    let topology = context.topology(Depth::Ports)?;
    let chosen = context.chosen(&topology, device)?;
    let cables = topology.cables().filter(|cable| {
        chosen.as_ref().is_none_or(|chosen| cable.ends.iter().any(|end| chosen.contains(&end.guid)))
    });
    if context.global.json {
        let links: Vec<_> = cables.map(|cable| ListedLink::new(&topology, &cable)).collect();
        output::print_json(&BTreeMap::from([("links", links)]));
        return Ok(completeness(&topology));
    }
    let rows = cables.map(|cable| {
        let [[a, a_port, a_lid], [b, b_port, b_lid]] = cable.ends.map(|end| {
            [topology.unique_name(end.guid).into_owned(), end.port.to_string(), or_dash(topology.lid(end))]
        });
        let shortfall = cable.shortfall().map(|rate| format!(" (could be {rate})")).unwrap_or_default();
        [
            a,
            a_port,
            a_lid,
            b,
            b_port,
            b_lid,
            or_dash(cable.state().map(PortState::name)),
            or_dash(cable.rate()) + &shortfall,
        ]
    });
    output::print_raw(
        table(["DEVICE", "PORT", "LID", "DEVICE", "PORT", "LID", "STATE", "RATE"], rows).as_bytes(),
    );
    Ok(completeness(&topology))
}

pub fn topology_conf(context: &Context) -> Done {
    let topology = context.topology(Depth::Cables)?;
    if topology.cables().next().is_none() {
        return Err(Error::Failed(Problem::new(
            "no fabric was seen, so nothing says how the nodes are cabled",
            "`beowright fabric check` names the cause",
        )));
    }
    let compute = context.cluster.as_ref().map(spec::Cluster::compute_names);
    let spellings: Option<HashMap<_, _>> =
        compute.as_ref().map(|names| names.iter().map(|&name| (name.to_lowercase(), name)).collect());
    let mut tree = slurm_tree(&topology, |host| match &spellings {
        Some(spellings) => spellings.get(&host.to_lowercase()).map(|&name| name.to_owned()),
        None => Some(host.to_owned()),
    });
    let naming =
        "run `rdma-ndd` on the hosts, which puts their names into their adapters, or give a --node-name-map";
    if tree.switches().is_empty() {
        let whose = if compute.is_some() { "a compute node of the cluster file" } else { "a host" };
        return Err(Error::Failed(Problem::new(
            format!("no adapter on the fabric bears the name of {whose}"),
            naming,
        )));
    }
    let nameless =
        topology.nodes().iter().filter(|node| node.is_in_a_machine() && node.host_name().is_none()).count();
    if let Some(compute) = &compute {
        let unplaced;
        (tree, unplaced) = tree.fitted(compute);
        if !unplaced.is_empty() {
            output::warn(&format!(
                "not on the fabric, and so under a switch that does not exist: {}",
                nodeset::fold(unplaced)
            ));
        }
    } else if nameless > 0 {
        output::warn(&format!("adapters that bear no host's name are left out: {nameless}; {naming}"));
    }
    let text =
        format!("# Written by `beowright fabric topology-conf`, for TopologyPlugin=topology/tree.\n{tree}");
    match context.global.json {
        true => output::print_json(&json!({ "topology_conf": text })),
        false => output::print_raw(text.as_bytes()),
    }
    Ok(completeness(&topology))
}
