//! `/resources/ports`.

use axum::extract::{Path, State};
use fabric::{Physical, Status};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    fabrics::{Fabrics, Port},
    names::{self, ABSENT, UfmSeverity},
    query::{self, Names, Parameters},
    schemas::{List, PortFilter},
};
use crate::{
    Service,
    http::reply::{LazyJson, Refusal},
};

/// What a port without a peer lacks is `N/A`.
#[derive(Serialize, JsonSchema)]
pub struct UfmPort {
    /// `GUID_NUMBER`.
    name: String,
    /// Its device's.
    guid: String,
    #[serde(rename = "systemID")]
    system_id: String,
    system_name: String,
    node_description: String,
    /// `Switch IB Port` or `Computer IB Port`.
    description: String,
    number: u8,
    external_number: u8,
    dname: String,
    lid: Option<u16>,
    mtu: Option<u16>,
    severity: UfmSeverity,
    /// `Active`, `Armed`, `Init` or `Down`.
    logical_state: Option<&'static str>,
    /// Such as `Link Up`, `Polling` or `Disabled`.
    physical_state: Option<String>,
    active_speed: Option<String>,
    active_width: Option<String>,
    enabled_speed: Vec<String>,
    enabled_width: Vec<String>,
    supported_speed: Vec<String>,
    supported_width: Vec<String>,
    /// A port's name.
    peer: String,
    peer_node_guid: String,
    peer_node_name: String,
    peer_node_description: String,
    peer_port_dname: String,
}

fn texts(members: impl Iterator<Item = impl ToString>) -> Vec<String> {
    members.map(|member| member.to_string()).collect()
}

fn describe(port: Port) -> UfmPort {
    let (node, data, end) = (port.device.node(), port.data(), port.end);
    let seen = &port.device.subnet.layout.seen;
    let rate = seen.cable(end).and_then(|cable| cable.rate());
    let linked = data.status.filter(Status::has_link);
    let of_link = |list: fn(Status) -> Vec<String>| linked.map(list).unwrap_or_default();
    let peer = data.peer.and_then(|far| Some((seen.node(far.guid)?, far)));
    let of_peer = |text: fn(&fabric::Node, fabric::End) -> String| {
        peer.map_or(ABSENT.to_owned(), |(node, far)| text(node, far))
    };
    UfmPort {
        name: names::port(end),
        guid: names::guid(node.guid),
        system_id: names::guid(node.guid),
        system_name: names::system(node),
        node_description: names::port_description(node, end.port),
        description: format!("{} IB Port", names::class(node)),
        number: end.port,
        external_number: end.port,
        dname: end.port.to_string(),
        lid: seen.lid(end),
        mtu: linked.and_then(|status| status.mtu),
        severity: port.severity(),
        logical_state: data.status.map(|status| if status.has_link() { status.state.name() } else { "Down" }),
        physical_state: data.status.map(|status| match status.physical {
            Physical::LinkUp => "Link Up".to_owned(),
            other => format!("{other:?}"),
        }),
        active_speed: rate.map(|rate| rate.speed.to_string()),
        active_width: rate.map(|rate| rate.width.to_string()),
        enabled_speed: of_link(|status| texts(status.speeds_enabled.iter())),
        enabled_width: of_link(|status| texts(status.widths_enabled.iter())),
        supported_speed: of_link(|status| texts(status.speeds_supported.iter())),
        supported_width: of_link(|status| texts(status.widths_supported.iter())),
        peer: of_peer(|_, far| names::port(far)),
        peer_node_guid: of_peer(|node, _| names::guid(node.guid)),
        peer_node_name: of_peer(|node, _| names::system(node)),
        peer_node_description: of_peer(|node, far| names::port_description(node, far.port)),
        peer_port_dname: of_peer(|_, far| far.port.to_string()),
    }
}

/// By `system`, `sys_type`, `active` and `show_disabled`.
pub fn filter(
    parameters: &Parameters<PortFilter>,
) -> Result<impl Fn(&Port) -> bool + Clone + Send + use<>, Refusal> {
    let systems = parameters.list("system");
    let classes: Vec<_> = [["Switch", "Switch"], ["Computer", "Host"], ["Router", "Router"]]
        .into_iter()
        .filter_map(|spellings| parameters.allows("sys_type", &spellings).then_some(spellings[0]))
        .collect();
    let only_active = parameters.flag("active")?.unwrap_or(false);
    let with_disabled = parameters.flag("show_disabled")?.unwrap_or(!only_active);
    Ok(move |port: &Port| {
        let (node, data) = (port.device.node(), port.data());
        let is_wanted = match data.status {
            Some(status) if status.physical == Physical::Disabled => with_disabled,
            Some(_) => !only_active || data.is_active(),
            // A dump has no states, and lists each cable that is up.
            None => !only_active || data.peer.is_some(),
        };
        is_wanted && classes.contains(&names::class(node)) && names::is_among(node, &systems)
    })
}

pub async fn list(
    State(service): State<Service>,
    parameters: Parameters<PortFilter>,
) -> Result<LazyJson<List<UfmPort>>, Refusal> {
    parameters.answer(Fabrics::of(&service)?.ports(), filter(&parameters)?, describe)
}

pub async fn named(
    State(service): State<Service>,
    Path(Names { names: wanted }): Path<Names>,
    parameters: Parameters<PortFilter>,
) -> Result<LazyJson<List<UfmPort>>, Refusal> {
    let fabrics = Fabrics::of(&service)?;
    let find = |name: &String| {
        let found = names::parse_port(name).and_then(|end| fabrics.port(end));
        found.ok_or_else(|| Refusal::not_found(format!("there is no port {name:?}; a name is GUID_NUMBER")))
    };
    let found = query::split(&wanted).iter().map(find).collect::<Result<Vec<_>, _>>()?;
    parameters.answer(found.into_iter(), filter(&parameters)?, describe)
}
