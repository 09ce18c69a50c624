//! Options that hold a list about nodes, which must survive new names and a new order.

use std::collections::HashMap;

use slurm::Conf;

use super::hosts::Host;
use crate::file::Options;

/// Of the hosts that were renamed, by their old names.
pub struct NewNames<'a>(HashMap<&'a str, &'a str>);

impl<'a> NewNames<'a> {
    pub fn of(hosts: &'a [Host<'_>]) -> Self {
        let renamed = hosts.iter().filter(|host| host.name != host.old_name);
        Self(renamed.map(|host| (host.old_name, host.name.as_str())).collect())
    }

    pub fn put_into(&self, options: &mut Options) {
        for (key, value) in options {
            if ["SuspendExcNodes", "AllocNodes"].contains(&*key) {
                *value = self.list(value);
            }
        }
    }

    fn list(&self, written: &str) -> String {
        let mut in_brackets = false;
        let ends_an_item = |c: char| {
            in_brackets = c == '[' || (in_brackets && c != ']');
            c == ',' && !in_brackets
        };
        written.split(ends_an_item).map(|item| self.item(item)).collect::<Vec<_>>().join(",")
    }

    /// It may end in a count, as `n[1-9]:2` does.
    fn item(&self, written: &str) -> String {
        let (range, count) = written.split_at(written.find(':').unwrap_or(written.len()));
        let old = nodeset::expand(range).unwrap_or_default();
        if !old.iter().any(|name| self.0.contains_key(name.as_str())) {
            return written.to_owned();
        }
        nodeset::fold(old.iter().map(|name| self.0.get(name.as_str()).copied().unwrap_or(name.as_str())))
            + count
    }
}

/// Each node's item of the lists that Slurm deals out to the nodes of a line, by the node's old name.
pub struct OwnItems<'a>(HashMap<(&'a str, &'a str), String>);

impl<'a> OwnItems<'a> {
    pub fn of(conf: &'a Conf) -> Self {
        let mut own = HashMap::new();
        for line in conf.nodes().chunk_by(|a, b| a.settings.head().index == b.settings.head().index) {
            for key in ["BcastAddr", "Port"] {
                let Some(list) = line[0].get(key) else { continue };
                let lacks_brackets = key == "Port" && !list.starts_with('[') && list.contains(['-', ',']);
                let list = if lacks_brackets { format!("[{list}]") } else { list.to_owned() };
                let items = nodeset::expand(&list).unwrap_or_default();
                if items.len() == line.len() {
                    own.extend(line.iter().map(|node| (node.name.as_str(), key)).zip(items));
                }
            }
        }
        Self(own)
    }

    pub fn put_into(&self, options: &mut Options, node: &'a str) {
        for (key, value) in options {
            if let Some(item) = self.0.get(&(node, *key)) {
                value.clone_from(item);
            }
        }
    }
}
