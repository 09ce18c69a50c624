//! A device, from what a person types.

use super::{End, Guid, Node, Topology};
use crate::Error;

const CHOICES_NAMED: usize = 8;

impl Topology {
    /// By name, host name, GUID or LID. A port comes with it where the text picks one of an adapter's.
    pub fn find_all(&self, text: &str) -> Result<Vec<(&Node, Option<u8>)>, Error> {
        let (guid, lid) = (text.parse::<Guid>().ok().filter(|_| text.len() > 5), text.parse::<u16>().ok());
        let by_node = |fits: &dyn Fn(&Node) -> bool| -> Vec<_> {
            self.nodes().iter().filter(|node| fits(node)).map(|node| (node, None)).collect()
        };
        let by_port = || -> Vec<_> {
            let ports = self.addressable_ports();
            let fitting = ports.filter(|(_, port)| {
                (guid.is_some() && port.guid == guid) || port.lids().any(|own| Some(own) == lid)
            });
            fitting
                .filter_map(|(end, _)| Some((self.node(end.guid)?, Some(end.port).filter(|&port| port > 0))))
                .collect()
        };
        // Numbers go first, so that no description can pose as another device's GUID.
        let ways: [&dyn Fn() -> Vec<_>; 4] = [
            &|| by_node(&|node| Some(node.guid) == guid),
            &by_port,
            &|| by_node(&|node| node.name() == text || node.description == text),
            &|| by_node(&|node| node.host_name().unwrap_or(&node.short_name()).eq_ignore_ascii_case(text)),
        ];
        ways.iter().map(|way| way()).find(|found| !found.is_empty()).ok_or_else(|| {
            Error::input(
                format!("no device on the fabric has the name, GUID or LID `{text}`"),
                "`beowright fabric hosts` and `beowright fabric switches` list them",
            )
        })
    }

    /// Like `find_all`, where it must be one.
    pub fn find(&self, text: &str) -> Result<(&Node, Option<u8>), Error> {
        let found = self.find_all(text)?;
        if let [only] = found[..] {
            return Ok(only);
        }
        let choices =
            found.iter().take(CHOICES_NAMED).map(|(node, _)| format!("{} ({})", node.guid, node.name()));
        Err(Error::input(
            format!("`{text}` fits {} devices", found.len()),
            format!("name one by its GUID or whole name: {}", choices.collect::<Vec<_>>().join(", ")),
        ))
    }

    /// Without a number: an adapter's first cabled port, or a switch's own port 0.
    pub fn find_port(&self, text: &str, number: Option<u8>) -> Result<End, Error> {
        let (node, picked) = self.find(text)?;
        let own = node.addressable_ports().next().map(|(end, _)| end.port);
        let (port, lowest) = (number.or(picked).or(own).unwrap_or(1), u8::from(!node.is_switch()));
        if !(lowest..=node.port_count()).contains(&port) {
            let next = format!("name one from 1 to {}", node.port_count());
            return Err(Error::input(format!("{} has no port {port}", node.name()), next));
        }
        Ok(node.end(port))
    }
}
