//! `/resources/systems`.

use axum::extract::{Path, State};
use fabric::Kind;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    fabrics::{Device, Fabrics},
    names::{self, ABSENT, UfmSeverity},
    query::{self, Names, Parameters},
    schemas::{List, SystemFilter},
};
use crate::{
    Service,
    http::reply::{LazyJson, Refusal},
};

/// A switch, a router or one adapter.
#[derive(Serialize, JsonSchema)]
pub struct UfmSystem {
    /// The GUID.
    name: String,
    guid: String,
    system_guid: String,
    system_name: String,
    description: String,
    /// `switch`, `host` or `router`.
    r#type: &'static str,
    /// `tor` for a leaf, `core` for a switch above those, else `endpoint`.
    role: &'static str,
    state: &'static str,
    severity: UfmSeverity,
    /// The best speed of its ports.
    technology: String,
    /// Always `0.0.0.0`, as in UFM where it is not known.
    ip: &'static str,
    model: &'static str,
    fw_version: &'static str,
    /// By name.
    ports: Vec<String>,
}

fn type_of(device: &Device) -> &'static str {
    match device.node().kind {
        Kind::Switch => "switch",
        Kind::Host => "host",
        Kind::Router => "router",
    }
}

fn describe(device: Device) -> UfmSystem {
    let (node, layout) = (device.node(), &device.subnet.layout);
    let tier = layout.known.place(node.guid).map_or(0, |place| layout.tiers[place]);
    let speeds = node.outer_ports().filter_map(|(_, port)| {
        port.status.and_then(|status| status.speeds_supported.best()).or(port.rate.map(|rate| rate.speed))
    });
    UfmSystem {
        name: names::guid(node.guid),
        guid: names::guid(node.guid),
        system_guid: names::guid(node.system_guid),
        system_name: names::system(node),
        description: node.description.clone(),
        r#type: type_of(&device),
        role: ["endpoint", "tor", "core"][usize::from(tier.min(2))],
        state: "active",
        severity: device.severity(),
        technology: speeds.max().map_or(ABSENT.to_owned(), |speed| speed.to_string()),
        ip: "0.0.0.0",
        model: ABSENT,
        fw_version: ABSENT,
        ports: device.clone().ports().map(|port| names::port(port.end)).collect(),
    }
}

pub async fn list(
    State(service): State<Service>,
    parameters: Parameters<SystemFilter>,
) -> Result<LazyJson<List<UfmSystem>>, Refusal> {
    answer(&Fabrics::of(&service)?, &parameters, Vec::new())
}

pub async fn named(
    State(service): State<Service>,
    Path(Names { names: wanted }): Path<Names>,
    parameters: Parameters<SystemFilter>,
) -> Result<LazyJson<List<UfmSystem>>, Refusal> {
    let (fabrics, wanted) = (Fabrics::of(&service)?, query::split(&wanted));
    let is_unknown = |name: &&String| !fabrics.devices().any(|device| names::is_system(device.node(), name));
    if let Some(name) = wanted.iter().find(is_unknown) {
        return Err(Refusal::not_found(format!("no system has the GUID or name {name:?}")));
    }
    answer(&fabrics, &parameters, wanted)
}

fn answer(
    fabrics: &Fabrics,
    parameters: &Parameters<SystemFilter>,
    wanted: Vec<String>,
) -> Result<LazyJson<List<UfmSystem>>, Refusal> {
    let types: Vec<_> =
        ["switch", "host", "router"].into_iter().filter(|kind| parameters.allows("type", &[kind])).collect();
    let fits =
        move |device: &Device| types.contains(&type_of(device)) && names::is_among(device.node(), &wanted);
    parameters.answer(fabrics.devices(), fits, describe)
}
