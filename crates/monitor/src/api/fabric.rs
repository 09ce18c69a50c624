use std::collections::BTreeMap;

use fabric::Guid;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Alert, Count, Health, JobRef, Seen, Source};
use crate::Time;

/// Goes with every list of a link's jobs or a job's links.
pub const PATHS_NOTE: &str = "Paths follow the forwarding tables. Under adaptive routing packets may take others, so this is approximate.";

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SubnetQuery {
    /// The default is the first that fits.
    pub subnet: Option<String>,
}

/// A whole subnet, in little space. It has what has gone too.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Map {
    pub subnet: String,
    pub source: Source,
    /// Switches first, and each kind by name.
    pub devices: Vec<Device>,
    pub links: Vec<MapLink>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Device {
    #[schemars(with = "String")]
    pub guid: Guid,
    pub name: String,
    /// `switch`, `host` or `router`.
    #[schemars(with = "String")]
    pub kind: fabric::Kind,
    /// 0 for what is no switch, 1 for a leaf, 2 for the switches above those, and so on.
    pub tier: u8,
    /// The machine that holds this adapter.
    pub host: Option<String>,
    pub lid: Option<u16>,
    /// Whether the last sweep found it. If not, `presence` tells why.
    pub present: bool,
    pub presence: Presence,
    /// When it last answered.
    pub seen: Seen,
    /// The worst of its links.
    pub health: Health,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Presence {
    Present,
    /// A cable to it has a link, but it does not answer.
    Silent,
    /// The cables to it that are in reach have no link.
    Gone,
    /// It lies behind what has gone, or behind the monitor's own dead cable, or its source is not ok.
    Unseen,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct MapLink {
    /// A position in `devices`. This is the end at the higher tier.
    pub a: usize,
    pub a_port: u8,
    pub b: usize,
    pub b_port: u8,
    pub state: LinkState,
    pub health: Health,
    /// The busier direction's share of the link's rate, from 0 to 1.
    pub load: Option<f32>,
    /// Physical errors at both ends within the last hour.
    pub error_count: Count,
    /// The same as a number, which may be a lower bound.
    pub errors: Option<u64>,
    /// How many jobs cross it.
    pub job_count: Count,
    /// The same as a number, which may be a lower bound.
    pub jobs: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LinkState {
    Active,
    /// Up, but no subnet manager has activated it.
    Inactive,
    Down,
    /// Unreachable, from a dump, or of a source that is not ok.
    Unknown,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LinkQuery {
    /// The default is all.
    pub subnet: Option<String>,
    /// Either end, as for `search`, or a job's id. Parts of names count where no name fits whole.
    pub search: Option<String>,
    /// Only those that the job of this id crosses.
    pub job: Option<String>,
    /// Only those with an error or a warning.
    pub sick: Option<bool>,
    pub sort: Option<LinkOrder>,
    pub offset: Option<usize>,
    /// The default is all.
    pub limit: Option<usize>,
}

/// The highest, or worst, first. The default is by name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LinkOrder {
    Health,
    Errors,
    Load,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Links {
    /// Before `offset` and `limit`.
    pub total: usize,
    pub note: String,
    pub links: Vec<Link>,
}

/// One cable.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Link {
    pub subnet: String,
    /// The end at the higher tier.
    pub a: LinkEnd,
    pub b: LinkEnd,
    pub seen: Seen,
    pub state: LinkState,
    /// Such as `4x`.
    pub width: Option<String>,
    /// Such as `HDR`.
    pub speed: Option<String>,
    /// Of data, in each direction.
    pub capacity_bytes_per_second: Option<u64>,
    pub health: Health,
    /// What is wrong with it.
    pub trouble: Option<String>,
    /// The busier direction's share of its rate, from 0 to 1.
    pub load: Option<f32>,
    /// Physical errors at both ends within the last hour.
    pub error_count: Count,
    /// The same as a number, which may be a lower bound.
    pub errors: Option<u64>,
    /// Those whose paths are known to cross it; `null` if `job_count` is unknown.
    pub jobs: Option<Vec<JobRef>>,
    /// Not exact without Slurm, without forwarding tables, or where paths lead to an unreachable device.
    pub job_count: Count,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LinkEnd {
    #[serde(flatten)]
    pub at: PortAddress,
    pub xmit_bytes_per_second: Option<f32>,
    /// Physical errors within the last hour, or a lower bound.
    pub errors: Option<u64>,
}

/// A port, and the subnet that it is on.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Address {
    pub subnet: String,
    #[serde(flatten)]
    pub at: PortAddress,
}

/// A port by name, with its addresses as they were last seen.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PortAddress {
    #[schemars(with = "String")]
    pub guid: Guid,
    pub port: u8,
    /// Its device's.
    pub name: String,
    /// Only an adapter's port has one.
    #[schemars(with = "Option<String>")]
    pub port_guid: Option<Guid>,
    pub lid: Option<u16>,
}

/// A port by name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PortRef {
    #[schemars(with = "String")]
    pub guid: Guid,
    pub port: u8,
    /// Its device's.
    pub name: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct DeviceDetail {
    pub subnet: String,
    pub source: Source,
    pub device: Device,
    pub description: String,
    pub vendor_id: u32,
    pub device_id: u16,
    pub ports: Vec<Port>,
    pub alerts: Vec<Alert>,
    pub note: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PortDetail {
    pub subnet: String,
    pub source: Source,
    pub device: Device,
    pub port: Port,
    /// Those of its cable.
    pub alerts: Vec<Alert>,
    pub note: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Port {
    pub port: u8,
    /// That of its counters.
    pub seen: Seen,
    /// Such as `Active` or `Down (Polling)`.
    pub state: Option<String>,
    /// By the names of `fabric counters --json`.
    pub counters: BTreeMap<String, Option<u128>>,
    pub saturated: Vec<String>,
    /// Why counters are missing.
    pub error: Option<String>,
    pub xmit_bytes_per_second: Option<f32>,
    pub rcv_bytes_per_second: Option<f32>,
    pub link: Option<Link>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PortHistory {
    /// Oldest first. There is no point where nothing was read, and older points span more time.
    pub points: Vec<Point>,
    /// That of the last point.
    pub seen: Seen,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Point {
    /// Its end.
    pub time: Time,
    /// How long the port was watched for it. A rise divided by this is a rate.
    pub seconds: f64,
    /// How much each known counter rose, by the names of `fabric counters --json`, without unicast and multicast.
    pub rise: BTreeMap<String, u64>,
    /// Those of `rise` that are lower bounds, since the counter filled up or was not read throughout.
    pub at_least: Vec<String>,
    /// Whether the port was not watched for some time since the point before.
    pub after_gap: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Manager {
    #[serde(flatten)]
    pub at: PortRef,
    /// `master`, `standby`, `discovering`, `inactive` or `silent`.
    pub state: String,
    pub priority: Option<u8>,
}
