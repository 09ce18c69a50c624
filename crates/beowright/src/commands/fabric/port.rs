//! `port`.

use fabric::{
    Depth, End, Port, Topology,
    control::{Action, Plan},
    formats::ListedEnd,
};
use serde_json::{Value, json};

use super::{Context, Done, context::completeness, failed, figures::or_dash};
use crate::{
    cli::fabric::PortChange,
    output::{self, Ending},
    terminal,
};

pub fn port(context: &Context, device: &str, number: Option<u8>, change: Option<PortChange>) -> Done {
    let action = match change {
        None => {
            let topology = context.topology(Depth::Ports)?;
            let end = topology
                .find_port(device, number)
                .map_err(failed)
                .inspect_err(|_| _ = completeness(&topology))?;
            show(context, &topology, end, topology.port(end), None);
            return Ok(Ending::Fine);
        }
        Some(PortChange::Enable) => Action::Enable,
        Some(PortChange::Disable) => Action::Disable,
        Some(PortChange::Reset) => Action::Reset,
        Some(PortChange::Speed { speed }) => Action::Speed(speed),
        Some(PortChange::Width { width }) => Action::Width(width),
    };
    let topology = context.discover(&mut context.session()?, Depth::Ports)?;
    completeness(&topology);
    let end = topology.find_port(device, number).map_err(failed)?;
    let Some(plan) = Plan::new(&topology, end, action).map_err(failed)? else {
        output::tell(&format!("{} is {action}d already.", topology.label(end)));
        show(context, &topology, end, topology.port(end), Some(Vec::new()));
        return Ok(Ending::Fine);
    };
    let cut_off: Vec<_> = plan.cut_off.iter().filter_map(|&guid| topology.node(guid)).collect();
    let names: Vec<_> = cut_off
        .iter()
        .map(|node| {
            node.host_name().map_or_else(|| topology.unique_name(node.guid).into_owned(), str::to_owned)
        })
        .collect();
    let effect = match action {
        Action::Enable => String::new(),
        Action::Speed(_) | Action::Width(_) => {
            " It takes effect when the link next trains, as after `reset`.".to_owned()
        }
        _ if names.is_empty() => {
            " No host is cut off; traffic on this cable stalls until it is rerouted.".to_owned()
        }
        Action::Disable => format!(" It cuts off {}.", folded(&names)),
        Action::Reset => format!(" It cuts off {} until the link is back.", folded(&names)),
    };
    output::tell(&format!("This will {action} {}.{effect}", topology.cable_label(plan.end)));
    if !context.global.yes {
        terminal::ask("Go on?")?;
    }
    let after =
        context.step("change", &mut context.session()?, |session| plan.carry_out(session, &topology))?;
    show(context, &topology, plan.end, Some(&after), Some(names));
    Ok(Ending::Fine)
}

/// Host names as ranges, and other names as they are.
fn folded(names: &[String]) -> String {
    let (hosts, others): (Vec<_>, Vec<_>) =
        names.iter().cloned().partition(|name| name.parse::<nodeset::NodeName>().is_ok());
    let ranges = Some(nodeset::fold(hosts)).filter(|ranges| !ranges.is_empty());
    ranges.into_iter().chain(others).collect::<Vec<_>>().join(", ")
}

fn show(context: &Context, topology: &Topology, end: End, port: Option<&Port>, cut_off: Option<Vec<String>>) {
    let (status, rate, peer) =
        (port.and_then(|port| port.status), port.and_then(|port| port.rate), topology.peer(end));
    let widths = status.map(|status| {
        [status.widths_enabled, status.widths_supported].map(|set| set.iter().collect::<Vec<_>>())
    });
    let speeds = status.map(|status| {
        [status.speeds_enabled, status.speeds_supported].map(|set| set.iter().collect::<Vec<_>>())
    });
    if context.global.json {
        let mut document = json!({
            "guid": end.guid, "port": end.port, "name": topology.name(end.guid), "lid": topology.lid(end),
            "state": status.map(|status| status.state), "physical_state": status.map(|status| status.physical),
            "width": rate.map(|rate| rate.width), "speed": rate.map(|rate| rate.speed), "mtu": status.and_then(|status| status.mtu),
            "widths_enabled": widths.as_ref().map(|sets| &sets[0]), "widths_supported": widths.as_ref().map(|sets| &sets[1]),
            "speeds_enabled": speeds.as_ref().map(|sets| &sets[0]), "speeds_supported": speeds.as_ref().map(|sets| &sets[1]),
            "peer": peer.map(|far| ListedEnd::new(topology, far)),
        });
        if let Some(names) = cut_off {
            document["cut_off"] = Value::from(names);
        }
        return output::print_json(&document);
    }
    let with_guid = |end: End| format!("{} port {} ({})", topology.name(end.guid), end.port, end.guid);
    let lines = [
        ("Port", with_guid(end)),
        ("Cabled to", or_dash(peer.map(with_guid))),
        ("State", or_dash(status.map(|status| status.summary()))),
        (
            "Rate",
            or_dash(rate.map(|rate| format!("{rate}, {} Gb/s", rate.bytes_per_second() as f64 * 8.0 / 1e9))),
        ),
        ("Widths", or_dash(widths.map(choices))),
        ("Speeds", or_dash(speeds.map(choices))),
        ("LID", or_dash(topology.lid(end))),
        ("MTU", or_dash(status.and_then(|status| status.mtu))),
    ];
    output::print_raw(lines.map(|(label, text)| format!("{label:<10} {text}\n")).concat().as_bytes());
}

fn choices<T: ToString>(sets: [Vec<T>; 2]) -> String {
    let [enabled, supported] = sets.map(|set| set.iter().map(T::to_string).collect::<Vec<_>>().join(" "));
    format!("{enabled} enabled, of {supported}")
}
