//! The JSON that scripts rely on. It can be read back, though it holds less than a snapshot.

use serde::{Deserialize, Serialize};

use crate::{Cable, End, Guid, Kind, Node, PortState, Rate, Speed, Topology, Width, plain_text};

#[derive(Debug, Serialize, Deserialize)]
pub struct Listing {
    pub switches: Vec<Listed>,
    pub hosts: Vec<Listed>,
    #[serde(default)]
    pub routers: Vec<Listed>,
    pub links: Vec<ListedLink>,
    /// A sentence on each place past which the fabric could not be seen.
    #[serde(default)]
    pub missing: Vec<String>,
    /// The same places as data, so that a partial listing reads back as one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<crate::Gap>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Listed {
    pub guid: Guid,
    pub name: String,
    pub description: String,
    pub lid: Option<u16>,
    pub ports: u8,
    pub vendor_id: u32,
    pub device_id: u16,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListedLink {
    pub a: ListedEnd,
    pub b: ListedEnd,
    pub width: Option<Width>,
    pub speed: Option<Speed>,
    pub state: Option<PortState>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ListedEnd {
    pub guid: Guid,
    pub port: u8,
    pub name: String,
    pub lid: Option<u16>,
}

impl Listed {
    pub fn new(node: &Node) -> Self {
        Self {
            guid: node.guid,
            name: node.name().into_owned(),
            description: node.description.clone(),
            lid: node.lid(),
            ports: node.port_count(),
            vendor_id: node.vendor_id,
            device_id: node.device_id,
        }
    }
}

impl ListedEnd {
    pub fn new(topology: &Topology, end: End) -> Self {
        Self {
            guid: end.guid,
            port: end.port,
            name: topology.name(end.guid).into_owned(),
            lid: topology.lid(end),
        }
    }
}

impl ListedLink {
    pub fn new(topology: &Topology, cable: &Cable) -> Self {
        let ([a, b], rate) = (cable.ends.map(|end| ListedEnd::new(topology, end)), cable.rate());
        Self {
            a,
            b,
            width: rate.map(|rate| rate.width),
            speed: rate.map(|rate| rate.speed),
            state: cable.state(),
        }
    }
}

impl Listing {
    pub fn new(topology: &Topology) -> Self {
        let listed = |kind| topology.of_kind(kind).map(Listed::new).collect();
        Self {
            switches: listed(Kind::Switch),
            hosts: listed(Kind::Host),
            routers: listed(Kind::Router),
            links: topology.cables().map(|cable| ListedLink::new(topology, &cable)).collect(),
            gaps: topology.gaps.clone(),
            missing: topology.gaps.iter().map(|&gap| topology.describe_gap(gap)).collect(),
        }
    }

    /// The error is an end of a link that no listed device has, or that has two links.
    pub(super) fn topology(&self) -> Result<Topology, End> {
        let kinds =
            [(Kind::Switch, &self.switches), (Kind::Host, &self.hosts), (Kind::Router, &self.routers)];
        let nodes = kinds.into_iter().flat_map(|(kind, all)| all.iter().map(move |listed| (kind, listed)));
        let node = |(kind, listed): (Kind, &Listed)| {
            let Listed { guid, ports, vendor_id, device_id, .. } = *listed;
            let mut node = Node {
                description: plain_text(&listed.name),
                vendor_id,
                device_id,
                ..Node::new(guid, kind, ports)
            };
            node.ports[0].lid = listed.lid.filter(|_| kind == Kind::Switch);
            node
        };
        let mut topology: Topology = nodes.map(node).collect();
        for link in &self.links {
            let ends =
                [&link.a, &link.b].map(|listed| (End { guid: listed.guid, port: listed.port }, listed.lid));
            for (end, lid) in ends {
                let is_switch = topology.is_switch(end.guid);
                let port =
                    topology.port_mut(end).filter(|port| end.port > 0 && port.peer.is_none()).ok_or(end)?;
                port.rate = link.width.zip(link.speed).map(|(width, speed)| Rate { width, speed });
                port.lid = lid.filter(|_| !is_switch);
            }
            topology.connect(ends[0].0, ends[1].0);
        }
        topology.gaps.clone_from(&self.gaps);
        topology.sort();
        Ok(topology)
    }
}
