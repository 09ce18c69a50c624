//! `/resources/links`.

use axum::extract::State;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    counters::{self, Statistics},
    fabrics::{Fabrics, Port},
    names::{self, UfmSeverity},
    query::Parameters,
    schemas::{LinkFilter, List},
};
use crate::{
    Service,
    http::reply::{LazyJson, Refusal},
};

/// A cable that is up. Its source is the end at the higher tier.
#[derive(Serialize, JsonSchema)]
pub struct UfmLink {
    /// `PORT:PORT`.
    name: String,
    source_guid: String,
    source_port: String,
    source_port_name: String,
    source_port_dname: String,
    source_port_node_description: String,
    destination_guid: String,
    destination_port: String,
    destination_port_name: String,
    destination_port_dname: String,
    destination_port_node_description: String,
    width: Option<String>,
    speed: Option<String>,
    severity: UfmSeverity,
    /// Only with `monitoring_counters_info=true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    source_port_statistics: Option<Statistics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    destination_port_statistics: Option<Statistics>,
}

fn describe([source, destination]: [Port; 2], with_counters: bool) -> UfmLink {
    let rate = source.device.subnet.layout.seen.cable(source.end).and_then(|cable| cable.rate());
    let description = |port: &Port| names::port_description(port.device.node(), port.end.port);
    UfmLink {
        name: format!("{}:{}", names::port(source.end), names::port(destination.end)),
        source_guid: names::guid(source.end.guid),
        source_port: source.end.port.to_string(),
        source_port_name: names::port(source.end),
        source_port_dname: source.end.port.to_string(),
        source_port_node_description: description(&source),
        destination_guid: names::guid(destination.end.guid),
        destination_port: destination.end.port.to_string(),
        destination_port_name: names::port(destination.end),
        destination_port_dname: destination.end.port.to_string(),
        destination_port_node_description: description(&destination),
        width: rate.map(|rate| rate.width.to_string()),
        speed: rate.map(|rate| rate.speed.to_string()),
        severity: source.severity(),
        source_port_statistics: with_counters.then(|| counters::of_port(&source)),
        destination_port_statistics: with_counters.then(|| counters::of_port(&destination)),
    }
}

/// Each cable once, from its source.
fn cable_from(port: Port) -> Option<[Port; 2]> {
    let layout = &port.device.subnet.layout;
    let is_source = layout.links[layout.link_at(port.end)?].ends[0] == port.end;
    let far = port.peer().filter(|_| is_source)?;
    Some([port, far])
}

pub async fn list(
    State(service): State<Service>,
    parameters: Parameters<LinkFilter>,
) -> Result<LazyJson<List<UfmLink>>, Refusal> {
    let systems = parameters.list("system");
    let with_counters = parameters.flag("monitoring_counters_info")?.unwrap_or(false);
    let fits = move |ends: &[Port; 2]| ends.iter().any(|end| names::is_among(end.device.node(), &systems));
    let cables = Fabrics::of(&service)?.ports().filter_map(cable_from);
    parameters.answer(cables, fits, move |ends| describe(ends, with_counters))
}
