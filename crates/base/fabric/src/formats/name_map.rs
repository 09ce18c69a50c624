use std::{collections::HashMap, path::Path};

use super::{BadLine, read_text};
use crate::{Error, Guid, Topology, plain_text};

/// The standard tools' node-name-map: lines such as `0x0002c90200010001 "leaf1"`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NameMap(HashMap<Guid, String>);

impl NameMap {
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(&read_text(path)?).map_err(|bad| bad.of(path))
    }

    pub fn parse(text: &str) -> Result<Self, BadLine> {
        let lines = text
            .lines()
            .map(str::trim)
            .zip(1..)
            .filter(|(text, _)| !text.is_empty() && !text.starts_with('#'));
        let entries = lines.map(|(text, line)| {
            entry(text).ok_or(BadLine {
                line,
                cause: "this line is not a GUID and a name".to_owned(),
                next: "write it as 0x0002c90200010001 \"leaf1\"",
            })
        });
        entries.collect::<Result<_, _>>().map(Self)
    }

    pub fn apply(&self, topology: &mut Topology) {
        for (&guid, name) in &self.0 {
            if let Some(node) = topology.node_mut(guid) {
                node.alias.clone_from(name);
            }
        }
        if !self.0.is_empty() {
            topology.sort();
        }
    }
}

fn entry(line: &str) -> Option<(Guid, String)> {
    let (guid, rest) = line.split_at(line.find(|c: char| !c.is_ascii_alphanumeric())?);
    let name = match rest.trim_start().strip_prefix('"') {
        Some(quoted) => quoted.split_once('"')?.0,
        None => rest.strip_prefix(char::is_whitespace)?.split('#').next()?,
    };
    Some((guid.parse().ok()?, plain_text(name))).filter(|(_, name)| !name.is_empty())
}
