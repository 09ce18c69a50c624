//! Devices and the cables between them.

mod cable;
mod find;
mod guid;
mod names;
mod node;
mod port;
mod routes;
mod tiers;

use std::cmp::Ordering;

pub use cable::Cable;
pub use guid::Guid;
use names::Namesakes;
pub use names::{natural_order, plain_text};
pub use node::{Kind, Node};
pub(crate) use port::UNICAST_LIDS;
pub use port::{End, Port, Set, Speeds, Status, Widths};
pub(crate) use routes::{Route, Routes};
use serde::{Deserialize, Serialize};
pub use tiers::Tiers;

/// One subnet. A GUID names one device: a second device with the same one is a [`Gap`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored")]
pub struct Topology {
    /// The port from which it was seen.
    pub origin: Option<End>,
    nodes: Vec<Node>,
    /// Where discovery could not see on.
    pub gaps: Vec<Gap>,
    #[serde(skip)]
    places: foldhash::HashMap<Guid, usize>,
    #[serde(skip)]
    namesakes: Namesakes,
}

#[derive(Deserialize)]
struct Stored {
    origin: Option<End>,
    nodes: Vec<Node>,
    gaps: Vec<Gap>,
}

impl From<Stored> for Topology {
    fn from(Stored { origin, nodes, gaps }: Stored) -> Self {
        Self { origin, gaps, ..nodes.into_iter().collect() }
    }
}

impl FromIterator<Node> for Topology {
    fn from_iter<I: IntoIterator<Item = Node>>(nodes: I) -> Self {
        let mut topology = Self::default();
        for node in nodes {
            topology.add(node);
        }
        topology
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Gap {
    pub at: End,
    pub kind: GapKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GapKind {
    /// The port has a link, but what is at its other end gives no sound answer.
    Silent,
    /// The device itself answered only some requests.
    Unread,
    /// The device at the other end claims to be this port, which is cabled elsewhere.
    Duplicate(End),
    /// A directed route cannot be longer.
    TooFar,
    /// A saved dump tells of a request without an answer, but not where that went. `at` means nothing.
    Unplaced,
}

impl Topology {
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(move |node| node.kind == kind)
    }

    /// The position in `nodes`.
    pub fn place(&self, guid: Guid) -> Option<usize> {
        self.places.get(&guid).copied()
    }

    pub fn node(&self, guid: Guid) -> Option<&Node> {
        Some(&self.nodes[self.place(guid)?])
    }

    pub fn node_mut(&mut self, guid: Guid) -> Option<&mut Node> {
        self.place(guid).map(|place| self.node_at_mut(place))
    }

    pub(crate) fn node_at_mut(&mut self, place: usize) -> &mut Node {
        self.namesakes.forget();
        &mut self.nodes[place]
    }

    pub fn is_switch(&self, guid: Guid) -> bool {
        self.node(guid).is_some_and(Node::is_switch)
    }

    pub fn port(&self, end: End) -> Option<&Port> {
        self.node(end.guid)?.port(end.port)
    }

    pub fn port_mut(&mut self, end: End) -> Option<&mut Port> {
        self.node_mut(end.guid)?.ports.get_mut(usize::from(end.port))
    }

    pub fn peer(&self, end: End) -> Option<End> {
        self.port(end)?.peer
    }

    pub fn status(&self, end: End) -> Option<&Status> {
        self.port(end)?.status.as_ref()
    }

    /// The LID under which this port's agents answer.
    pub fn lid(&self, end: End) -> Option<u16> {
        let node = self.node(end.guid)?;
        node.port(if node.is_switch() { 0 } else { end.port })?.lid
    }

    /// Every port that has an address: each switch's port 0, and the others' ports.
    pub fn addressable_ports(&self) -> impl Iterator<Item = (End, &Port)> {
        self.nodes.iter().flat_map(|node| node.addressable_ports())
    }

    /// Returns its place. A node whose GUID is here already is dropped.
    pub fn add(&mut self, node: Node) -> usize {
        self.namesakes.forget();
        *self.places.entry(node.guid).or_insert_with(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        })
    }

    pub fn connect(&mut self, a: End, b: End) {
        for (near, far) in [(a, b), (b, a)] {
            if let Some(port) = self.port_mut(near) {
                port.peer = Some(far);
            }
        }
    }

    /// Each once, in the order of the nodes.
    pub fn cables(&self) -> impl Iterator<Item = Cable<'_>> {
        self.nodes.iter().enumerate().flat_map(move |(place, node)| {
            let starts_here = move |&(end, far): &(End, End)| {
                self.place(far.guid).is_some_and(|other| (place, end.port) <= (other, far.port))
            };
            node.cabled().filter(starts_here).filter_map(|(end, _)| self.cable(end))
        })
    }

    /// With `end` as its first end.
    pub fn cable(&self, end: End) -> Option<Cable<'_>> {
        let near = self.port(end)?;
        let far = near.peer?;
        Some(Cable { ends: [end, far], ports: [near, self.port(far)?] })
    }

    /// Switches first, and each kind by name.
    pub fn sort(&mut self) {
        self.sort_by(|a, b| a.kind.cmp(&b.kind).then_with(|| natural_order(&a.name(), &b.name())));
    }

    pub fn sort_by(&mut self, order: impl Fn(&Node, &Node) -> Ordering) {
        self.nodes.sort_by(|a, b| order(a, b).then(a.guid.cmp(&b.guid)));
        self.places.extend(self.nodes.iter().map(|node| node.guid).zip(0..));
        self.gaps.sort();
    }

    /// One sentence.
    pub fn describe_gap(&self, gap: Gap) -> String {
        let at = self.label(gap.at);
        match gap.kind {
            GapKind::Silent => format!("{at} has a link, but the device at its other end does not answer"),
            GapKind::Unread => format!("{} answered only some requests", self.unique_name(gap.at.guid)),
            GapKind::Duplicate(twin) => {
                format!("the device at {at} has the same GUID as {}, {}", self.name(twin.guid), twin.guid)
            }
            GapKind::TooFar => format!("what is behind {at} is more than 63 hops away"),
            GapKind::Unplaced => "a device did not answer, and the dump does not show which".to_owned(),
        }
    }
}
