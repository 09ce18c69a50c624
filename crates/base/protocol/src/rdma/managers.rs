//! The subnet managers that a node's ports can reach.

use serde::{Deserialize, Serialize};

use super::PortName;
use crate::Speed;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FindManagers {
    /// Each may lead to another subnet.
    pub ports: Vec<PortName>,
    /// An ibsim's socket, in place of those.
    pub simulator: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FoundSubnets {
    pub managers: Vec<FoundManager>,
    /// Of all their links.
    pub fastest: Option<Speed>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FoundManager {
    pub port_guid: u64,
    /// Of the adapter or switch.
    pub description: String,
    pub is_on_switch: bool,
    pub is_master: bool,
    /// `None` if it does not answer.
    pub priority: Option<u8>,
}
