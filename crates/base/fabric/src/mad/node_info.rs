//! NodeInfo, NodeDescription and SwitchInfo.

use super::Field;
use crate::{Guid, Kind, Node, topology::plain_text};

pub struct NodeInfo {
    pub guid: Guid,
    pub kind: Kind,
    pub ports: u8,
    /// The port through which the request came in.
    pub port: u8,
    pub port_guid: Guid,
    system_guid: Guid,
    vendor_id: u32,
    device_id: u16,
}

impl NodeInfo {
    /// `None` where it contradicts itself.
    pub fn read(data: &[u8]) -> Option<Self> {
        let kind = match Field::at(16, 8).get(data) {
            1 => Kind::Host,
            2 => Kind::Switch,
            3 => Kind::Router,
            _ => return None,
        };
        let info = Self {
            kind,
            ports: Field::at(24, 8).byte(data),
            system_guid: Guid(Field::at(32, 64).get(data)),
            guid: Guid(Field::at(96, 64).get(data)),
            port_guid: Guid(Field::at(160, 64).get(data)),
            device_id: Field::at(240, 16).get(data) as u16,
            port: Field::at(288, 8).byte(data),
            vendor_id: Field::at(296, 24).get(data) as u32,
        };
        (info.port <= info.ports && info.ports < u8::MAX).then_some(info)
    }

    pub fn node(&self) -> Node {
        let Self { system_guid, vendor_id, device_id, .. } = *self;
        Node { system_guid, vendor_id, device_id, ..Node::new(self.guid, self.kind, self.ports) }
    }
}

/// Whoever is root on a host chooses these bytes, and they need not end in a zero.
pub fn description(data: &[u8]) -> String {
    let bytes = data[..64].split(|&byte| byte == 0).next().unwrap_or_default();
    plain_text(&String::from_utf8_lossy(bytes))
}

pub fn read_switch_info(data: &[u8], switch: &mut Node) {
    switch.highest_lid = Some(Field::at(48, 16).get(data) as u16);
    switch.enhanced_port_0 = Field::at(132, 1).get(data) == 1;
}
