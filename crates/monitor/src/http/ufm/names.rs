//! How UFM spells things.

use fabric::{End, Guid, Kind, Node};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Time, api::Health};

pub const ABSENT: &str = "N/A";

/// In rising order. UFM's `Minor` has no counterpart here.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub enum UfmSeverity {
    #[default]
    Info,
    Warning,
    Critical,
}

impl From<Health> for UfmSeverity {
    fn from(health: Health) -> Self {
        match health {
            Health::Error => Self::Critical,
            Health::Warning => Self::Warning,
            Health::Unknown | Health::Ok => Self::Info,
        }
    }
}

impl UfmSeverity {
    pub fn name(self) -> &'static str {
        ["Info", "Warning", "Critical"][self as usize]
    }
}

pub fn guid(guid: Guid) -> String {
    format!("{:016x}", guid.0)
}

pub fn port(end: End) -> String {
    format!("{}_{}", guid(end.guid), end.port)
}

pub fn parse_port(name: &str) -> Option<End> {
    let (guid, port) = name.trim().split_once('_')?;
    Some(End { guid: guid.parse().ok()?, port: port.parse().ok()? })
}

/// A machine's name for an adapter, and the short name for a switch.
pub fn system(node: &Node) -> String {
    node.host_name().map_or_else(|| node.short_name().into_owned(), str::to_owned)
}

/// By its GUID or its name.
pub fn is_system(node: &Node, wanted: &str) -> bool {
    let wanted = wanted.trim();
    (wanted.len() >= 16 && wanted.parse() == Ok(node.guid))
        || node.host_name().map_or_else(|| node.short_name() == wanted, |host| host == wanted)
}

/// An empty list stands for all.
pub fn is_among(node: &Node, wanted: &[String]) -> bool {
    wanted.is_empty() || wanted.iter().any(|name| is_system(node, name))
}

/// `SWITCH:PORT`, or `HOST DEVICE`.
pub fn port_description(node: &Node, port: u8) -> String {
    if node.is_switch() { format!("{}:{port}", node.short_name()) } else { node.name().into_owned() }
}

pub fn class(node: &Node) -> &'static str {
    match node.kind {
        Kind::Switch => "Switch",
        Kind::Host => "Computer",
        Kind::Router => "Router",
    }
}

/// In UTC. UFM names no zone.
pub fn timestamp(time: Time) -> String {
    jiff::Timestamp::from_second(time as i64).unwrap_or_default().strftime("%F %T").to_string()
}
