use serde::{Deserialize, Deserializer, Serialize};

use super::{End, Guid, Port, plain_text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Switch,
    /// A channel adapter. A machine may have several.
    Host,
    Router,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub guid: Guid,
    pub kind: Kind,
    /// What the device says of itself, without control characters.
    #[serde(deserialize_with = "plain")]
    pub description: String,
    /// From a node-name-map, or empty.
    #[serde(default, deserialize_with = "plain", skip_serializing_if = "String::is_empty")]
    pub alias: String,
    pub system_guid: Guid,
    pub vendor_id: u32,
    pub device_id: u16,
    pub enhanced_port_0: bool,
    /// Where a switch's forwarding table ends.
    pub highest_lid: Option<u16>,
    /// By number. Only a switch uses port 0.
    pub ports: Vec<Port>,
}

fn plain<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    String::deserialize(deserializer).map(|text| plain_text(&text))
}

impl Node {
    pub fn new(guid: Guid, kind: Kind, ports: u8) -> Self {
        Self {
            guid,
            kind,
            description: String::new(),
            alias: String::new(),
            system_guid: guid,
            vendor_id: 0,
            device_id: 0,
            enhanced_port_0: false,
            highest_lid: None,
            ports: vec![Port::default(); usize::from(ports) + 1],
        }
    }

    pub fn is_switch(&self) -> bool {
        self.kind == Kind::Switch
    }

    /// An adapter in a machine, as against the aggregation node inside a switch.
    pub fn is_in_a_machine(&self) -> bool {
        const AGGREGATION_NODE: u16 = 0xcf09;
        self.kind == Kind::Host
            && self.device_id != AGGREGATION_NODE
            && !self.description.ends_with("Aggregation Node")
    }

    pub fn port_count(&self) -> u8 {
        self.ports.len().saturating_sub(1).min(254) as u8
    }

    pub fn port(&self, number: u8) -> Option<&Port> {
        self.ports.get(usize::from(number))
    }

    pub fn end(&self, port: u8) -> End {
        End { guid: self.guid, port }
    }

    /// Those that take a cable.
    pub fn outer_ports(&self) -> impl Iterator<Item = (End, &Port)> {
        (1..=self.port_count()).zip(self.ports.iter().skip(1)).map(|(number, port)| (self.end(number), port))
    }

    /// Each cable's near and far end.
    pub fn cabled(&self) -> impl Iterator<Item = (End, End)> {
        self.outer_ports().filter_map(|(end, port)| Some((end, port.peer?)))
    }

    pub fn addressable_ports(&self) -> impl Iterator<Item = (End, &Port)> {
        let own = self.port(0).filter(|_| self.is_switch()).map(|port| (self.end(0), port));
        let outer = self.outer_ports().take_while(|_| !self.is_switch());
        own.into_iter().chain(outer.filter(|(_, port)| port.peer.is_some() || port.status.is_some()))
    }

    /// Of its first port that has one.
    pub fn lid(&self) -> Option<u16> {
        self.addressable_ports().find_map(|(_, port)| port.lid)
    }
}
