//! `topology.conf`, as the plugin topology/tree reads it.

use std::{
    collections::{HashMap, HashSet},
    fmt,
};

/// slurmctld takes a deeper tree for a cycle, and ends.
const MOST_LEVELS: usize = 20;
const MOST_NAMES: usize = 1_000_000;

/// Every switch comes after those below it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tree(Vec<Switch>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Switch {
    pub name: String,
    pub below: Below,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Below {
    Nodes(Vec<String>),
    Switches(Vec<String>),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct BadTree {
    pub line: usize,
    pub cause: String,
}

impl Switch {
    fn children(&self) -> &[String] {
        match &self.below {
            Below::Nodes(_) => &[],
            Below::Switches(names) => names,
        }
    }
}

impl Tree {
    /// Adds a switch on top unless one is above all leaves: no job may span two separate trees.
    pub fn joined(switches: Vec<Switch>) -> Self {
        let mut tree = Self(switches);
        let below_another: HashSet<_> = tree.0.iter().flat_map(Switch::children).collect();
        let tops: Vec<_> = tree
            .0
            .iter()
            .map(|switch| switch.name.clone())
            .filter(|name| !below_another.contains(name))
            .collect();
        if tops.len() > 1 {
            tree.0.push(Switch { name: tree.unused("fabric"), below: Below::Switches(tops) });
        }
        tree
    }

    pub fn switches(&self) -> &[Switch] {
        &self.0
    }

    fn unused(&self, word: &str) -> String {
        let mut name = word.to_owned();
        while self.0.iter().any(|switch| switch.name == name) {
            name.push('_');
        }
        name
    }

    /// The tree for exactly these nodes, and those of them that it had no place for.
    ///
    /// They get a leaf of their own, since Slurm starts no job on a node that is under no switch.
    pub fn fitted(&self, nodes: &[&str]) -> (Self, Vec<String>) {
        let known: HashSet<_> = nodes.iter().copied().collect();
        let (mut placed, mut kept, mut switches) = (HashSet::new(), HashSet::new(), Vec::new());
        for switch in &self.0 {
            let mut fitted = switch.clone();
            match &mut fitted.below {
                Below::Nodes(names) => {
                    names.retain(|name| known.contains(name.as_str()));
                    placed.extend(names.iter().cloned());
                }
                Below::Switches(names) => names.retain(|name| kept.contains(name)),
            }
            if matches!(&fitted.below, Below::Nodes(names) | Below::Switches(names) if !names.is_empty()) {
                kept.insert(&switch.name);
                switches.push(fitted);
            }
        }
        let unplaced: Vec<_> =
            nodes.iter().filter(|&&node| !placed.contains(node)).map(|&node| node.to_owned()).collect();
        if !unplaced.is_empty() {
            switches.push(Switch { name: self.unused("unplaced"), below: Below::Nodes(unplaced.clone()) });
        }
        (Self::joined(switches), unplaced)
    }

    /// Refuses all that would end slurmctld.
    pub fn parse(text: &str) -> Result<Self, BadTree> {
        let (mut switches, mut lines, mut names, mut joined) = (Vec::new(), HashMap::new(), 0, String::new());
        for (text, line) in text.lines().zip(1..) {
            let text = text.split('#').next().unwrap_or_default().trim();
            joined += text.trim_end_matches('\\');
            if text.ends_with('\\') || joined.is_empty() {
                continue;
            }
            let switch = parse_line(&std::mem::take(&mut joined)).map_err(|cause| BadTree { line, cause })?;
            let (Below::Nodes(below) | Below::Switches(below)) = &switch.below;
            names += below.len();
            if names > MOST_NAMES {
                return Err(BadTree { line, cause: format!("the file lists more than {MOST_NAMES} names") });
            }
            if let Some(first) = lines.insert(switch.name.clone(), line) {
                return Err(BadTree {
                    line,
                    cause: format!("the switch {} is on line {first} already", switch.name),
                });
            }
            switches.push(switch);
        }
        if switches.is_empty() {
            return Err(BadTree { line: 1, cause: "the file has no switch".to_owned() });
        }
        in_rising_order(switches, &lines).map(Self)
    }
}

fn parse_line(line: &str) -> Result<Switch, String> {
    let (mut name, mut below) = (None, Vec::new());
    for word in line.split_whitespace() {
        let (key, value) = word.split_once('=').ok_or_else(|| format!("`{word}` is not KEY=VALUE"))?;
        let value = value.trim_matches('"');
        let names = || nodeset::expand(value).map_err(|error| format!("`{word}`: {error}"));
        match key.to_ascii_lowercase().as_str() {
            "switchname" => name = Some(value),
            "nodes" => below.push(Below::Nodes(names()?)),
            "switches" => below.push(Below::Switches(names()?)),
            // Slurm reads it and makes no use of it.
            "linkspeed" => {}
            _ => return Err(format!("topology/tree has no key `{key}`")),
        }
    }
    let is_plain = |name: &&str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let name = name.filter(is_plain).ok_or("it needs a SwitchName of letters, digits and `-_.`")?;
    let [below] =
        below.try_into().map_err(|_| format!("the switch {name} needs either Nodes or Switches"))?;
    Ok(Switch { name: name.to_owned(), below })
}

fn in_rising_order(mut rest: Vec<Switch>, lines: &HashMap<String, usize>) -> Result<Vec<Switch>, BadTree> {
    let mut ordered: Vec<Switch> = Vec::new();
    for _ in 0..MOST_LEVELS {
        let done: HashSet<_> = ordered.iter().map(|switch| switch.name.clone()).collect();
        ordered
            .extend(rest.extract_if(.., |switch| switch.children().iter().all(|child| done.contains(child))));
    }
    let unknown = rest.iter().find_map(|switch| {
        Some((switch, switch.children().iter().find(|child| !lines.contains_key(*child))?))
    });
    match (unknown, rest.first()) {
        (Some((switch, child)), _) => {
            Err(BadTree { line: lines[&switch.name], cause: format!("no line describes the switch {child}") })
        }
        (None, Some(switch)) => Err(BadTree {
            line: lines[&switch.name],
            cause: format!(
                "the switches below {} form a cycle, or more than {MOST_LEVELS} levels",
                switch.name
            ),
        }),
        (None, None) => Ok(ordered),
    }
}

impl fmt::Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|Switch { name, below }| match below {
            Below::Nodes(names) => writeln!(f, "SwitchName={name} Nodes={}", nodeset::fold(names)),
            Below::Switches(names) => writeln!(f, "SwitchName={name} Switches={}", nodeset::fold(names)),
        })
    }
}
