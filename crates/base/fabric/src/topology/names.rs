//! What devices are called. A description is anybody's bytes.

use std::{borrow::Cow, cmp::Ordering, sync::OnceLock};

use foldhash::{HashMap, HashSet};
use nodeset::NodeName;

use super::{End, Guid, Node, Topology};

/// Blanks whatever a terminal or a file format would obey, as the standard tools do.
pub fn plain_text(text: &str) -> String {
    let is_obeyed = |c: char| text::is_control(c) || matches!(c, '\u{fffe}' | '\u{ffff}');
    text.replace(is_obeyed, " ").trim().to_owned()
}

/// With `leaf2` before `leaf10`.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    fn parts(text: &str) -> impl Iterator<Item = (u8, usize, &[u8])> {
        let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        runs.map(|run| (if run[0].is_ascii_digit() { b'0' } else { run[0] }, run.len(), run))
    }
    parts(a).cmp(parts(b))
}

impl Node {
    /// From the node-name-map, else its description, else its GUID.
    pub fn name(&self) -> Cow<'_, str> {
        match (self.alias.as_str(), self.description.as_str()) {
            ("", "") => self.guid.to_string().into(),
            ("", name) | (name, _) => name.into(),
        }
    }

    /// A managed switch's name without what surrounds it in `MF0;leaf1:MQM8700/U1`.
    pub fn short_name(&self) -> Cow<'_, str> {
        let inner = self.description.split_once(';').and_then(|(_, rest)| rest.split(':').next());
        inner.filter(|name| self.alias.is_empty() && !name.is_empty()).map_or_else(|| self.name(), Cow::from)
    }

    /// The machine that holds this adapter. By custom, that is the first word, as in `gpu01 mlx5_0`.
    pub fn host_name(&self) -> Option<&str> {
        let name = if self.alias.is_empty() { &self.description } else { &self.alias };
        let is_from_the_factory = name.ends_with("Mellanox Technologies") || name.ends_with("InfiniBand HCA");
        let word = name.split([' ', '.']).next()?;
        let is_a_name = word != "localhost" && word.parse::<NodeName>().is_ok();
        (self.is_in_a_machine() && !is_from_the_factory && is_a_name).then_some(word)
    }
}

/// The devices that share a name with another, found when they are first asked for.
#[derive(Debug, Clone, Default)]
pub(super) struct Namesakes(OnceLock<HashSet<Guid>>);

impl Namesakes {
    fn of(&self, nodes: &[Node]) -> &HashSet<Guid> {
        self.0.get_or_init(|| {
            let mut bearers = HashMap::default();
            let pair = |node| Some([bearers.insert(Node::name(node), node.guid)?, node.guid]);
            nodes.iter().filter_map(pair).flatten().collect()
        })
    }

    pub(super) fn forget(&mut self) {
        self.0.take();
    }
}

/// They follow from the nodes, so topologies cannot differ in them.
impl PartialEq for Namesakes {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Topology {
    pub fn name(&self, guid: Guid) -> Cow<'_, str> {
        self.node(guid).map_or_else(|| guid.to_string().into(), Node::name)
    }

    /// For texts: with its GUID where others have that name too, as unmanaged switches do.
    pub fn unique_name(&self, guid: Guid) -> Cow<'_, str> {
        match self.namesakes.of(self.nodes()).contains(&guid) {
            true => format!("{} ({guid})", self.name(guid)).into(),
            false => self.name(guid),
        }
    }

    /// Such as `leaf1 port 3`.
    pub fn label(&self, end: End) -> String {
        format!("{} port {}", self.unique_name(end.guid), end.port)
    }

    /// Both ends of the cable at `end`, where it has one.
    pub fn cable_label(&self, end: End) -> String {
        match self.peer(end) {
            Some(far) => format!("{} <-> {}", self.label(end), self.label(far)),
            None => self.label(end),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Kind;

    #[test]
    fn a_machines_name_is_taken_only_where_there_is_one() {
        for (description, wanted) in [
            ("gpu01 mlx5_0", Some("gpu01")),
            ("gpu01.example.org HCA-1", Some("gpu01")),
            ("MT4123 ConnectX6   Mellanox Technologies", None),
            ("Mellanox Technologies Aggregation Node", None),
            ("localhost mlx5_0", None),
            ("$(reboot) x", None),
            ("", None),
        ] {
            let node = Node { description: description.into(), ..Node::new(Guid(1), Kind::Host, 1) };
            assert_eq!(node.host_name(), wanted);
        }
    }

    #[test]
    fn a_label_has_the_guid_for_as_long_as_the_name_is_not_unique() {
        let switch = |guid| Node { description: "Quantum".into(), ..Node::new(Guid(guid), Kind::Switch, 2) };
        let (mut topology, end) = (Topology::from_iter([switch(1)]), switch(1).end(2));
        assert_eq!(topology.label(end), "Quantum port 2");
        topology.add(switch(2));
        assert_eq!(topology.label(end), "Quantum (0x0000000000000001) port 2");
        topology.node_mut(Guid(2)).unwrap().alias = "leaf2".into();
        assert_eq!(topology.label(end), "Quantum port 2");
    }

    #[test]
    fn numbers_sort_by_value() {
        let mut names = ["leaf10", "leaf2", "leaf", "leaf2b", "leaf-1"];
        names.sort_by(|a, b| natural_order(a, b));
        assert_eq!(names, ["leaf", "leaf-1", "leaf2", "leaf2b", "leaf10"]);
    }
}
