//! Fills a template with a node's and the cluster's values. The language is Jinja.

use std::io;

use minijinja::{AutoEscape, Environment, UndefinedBehavior, Value, syntax::SyntaxConfig};

use crate::{Cluster, Node, layout::ROLES, local::MAX_SMALL_BYTES};

/// Steps for one node. A loop over 10,000 nodes takes some 100,000.
const FUEL: u64 = 5_000_000;

pub struct Values {
    /// By position.
    nodes: Vec<Value>,
    cluster: Value,
}

pub struct Mistake {
    /// From 1.
    pub line: usize,
    /// In bytes.
    pub offset: Option<usize>,
    pub kind: String,
    /// It may quote the template.
    pub words: String,
}

pub const HELP: &str = "a template has node.name, .address, .addresses, .interfaces, .roles and .groups, and \
    cluster.name, .controller, .nodes, .groups and .networks; {% raw %} keeps other braces as they are";

fn map<K: Into<Value>, V: Into<Value>>(pairs: impl IntoIterator<Item = (K, V)>) -> Value {
    Value::from_pairs(pairs)
}

impl Values {
    pub fn of(cluster: &Cluster) -> Self {
        let groups = cluster.groups.by_name();
        let mut memberships = vec![Vec::new(); cluster.nodes.len()];
        for (name, members) in &groups {
            members.iter().for_each(|&position| memberships[position].push(name.as_str()));
        }
        let node = |(node, groups): (&Node, &Vec<&str>)| {
            let roles = ROLES.into_iter().zip(crate::section::role_flags(node.roles)).filter(|(_, has)| *has);
            let addresses =
                cluster.ports(node).map(|port| (port.network.name.as_str(), port.address.to_string()));
            let interfaces =
                cluster.ports(node).filter_map(|port| Some((port.network.name.as_str(), port.interface?)));
            map([
                ("name", Value::from(node.name.as_str())),
                ("address", node.address.to_string().into()),
                ("addresses", map(addresses)),
                ("interfaces", map(interfaces)),
                ("roles", roles.map(|(role, _)| role).collect()),
                ("groups", groups.iter().copied().collect()),
            ])
        };
        let nodes: Vec<_> = cluster.nodes.iter().zip(&memberships).map(node).collect();
        let of_group =
            |members: &[usize]| members.iter().map(|&position| nodes[position].clone()).collect::<Value>();
        let networks = cluster
            .networks
            .iter()
            .map(|network| (network.name.as_str(), map([("subnet", network.subnet.to_string())])));
        let cluster = map([
            ("name", Value::from(cluster.name.as_str())),
            ("controller", nodes[cluster.controller].clone()),
            ("nodes", nodes.iter().cloned().collect()),
            ("groups", map(groups.iter().map(|(name, members)| (name.as_str(), of_group(members))))),
            ("networks", map(networks)),
        ]);
        Self { nodes, cluster }
    }

    /// Hands each node's text to `take`, which returns whether to go on.
    pub fn fill(
        &self,
        text: &str,
        positions: impl IntoIterator<Item = usize>,
        mut take: impl FnMut(usize, Vec<u8>) -> bool,
    ) -> Result<(), Mistake> {
        let mut environment = Environment::new();
        let syntax = SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build();
        environment.set_syntax(syntax.map_err(mistake)?);
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_fuel(Some(FUEL));
        let template = environment.template_from_str(text).map_err(mistake)?;
        for position in positions {
            let (values, mut filled) =
                (map([("node", &self.nodes[position]), ("cluster", &self.cluster)]), Bounded(Vec::new()));
            template.render_captured_to(values, &mut filled).map_err(mistake)?;
            if !take(position, filled.0) {
                break;
            }
        }
        Ok(())
    }
}

fn mistake(error: minijinja::Error) -> Mistake {
    let kind = error.kind().to_string();
    let words = error.to_string();
    let words = words.rsplit_once(" (in ").map_or(&*words, |(words, _)| words).to_owned();
    Mistake { line: error.line().unwrap_or(1), offset: error.range().map(|range| range.start), kind, words }
}

struct Bounded(Vec<u8>);

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if (self.0.len() + bytes.len()) as u64 > MAX_SMALL_BYTES {
            return Err(io::Error::other("the text is over 16 MiB"));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
