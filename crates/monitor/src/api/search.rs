use fabric::Guid;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Health, Job};

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchQuery {
    /// A name or a part of one, a node set, a GUID, a LID, a port such as `leaf2 port 3`, or words of a job.
    pub q: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Found {
    /// As it was asked.
    pub q: String,
    /// The best first.
    pub devices: Vec<FoundDevice>,
    /// The best fifty.
    pub jobs: Vec<FoundJob>,
    pub jobs_total: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct FoundDevice {
    pub subnet: String,
    #[schemars(with = "String")]
    pub guid: Guid,
    pub name: String,
    /// Where the text picks one.
    pub port: Option<u8>,
    pub lid: Option<u16>,
    /// That of the port's cable, or else of the device.
    pub health: Health,
    /// Whether the text names it, and is not just a part of its name.
    pub exact: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct FoundJob {
    pub job: Job,
    /// Whether the text is its id.
    pub exact: bool,
}
