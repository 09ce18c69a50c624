//! The fabric as Slurm's tree of switches.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap, HashSet},
};

use slurm::topology::{Below, Switch, Tree};

use crate::{Guid, Kind, Node, Tiers, Topology, natural_order};

/// `slurm_name` gives Slurm's name for a host, or `None` to leave it out.
///
/// Slurm weighs every switch for every job, so one is left out if another has all of its children. A machine
/// with several adapters goes under the leaf of its first.
pub fn slurm_tree(topology: &Topology, slurm_name: impl Fn(&str) -> Option<String>) -> Tree {
    let mut adapters: Vec<_> = topology.of_kind(Kind::Host).collect();
    adapters.sort_by(|a, b| natural_order(&a.name(), &b.name()).then(a.guid.cmp(&b.guid)));
    let (mut placed, mut hosts, mut direct) = (HashSet::new(), HashMap::<Guid, Vec<_>>::new(), Vec::new());
    for adapter in adapters {
        let Some(name) = adapter.host_name().and_then(&slurm_name) else { continue };
        if placed.insert(name.clone()) {
            match adapter.cabled().find(|(_, far)| topology.is_switch(far.guid)) {
                Some((_, far)) => hosts.entry(far.guid).or_default().push(name),
                None => direct.push(name),
            }
        }
    }

    let tiers = Tiers::new(topology);
    let mut switches: Vec<_> = topology.of_kind(Kind::Switch).collect();
    switches.sort_by_key(|switch| tiers.level(switch.guid));
    let mut builder = Builder::default();
    // The line that stands for each switch.
    let mut lines: HashMap<Guid, usize> = HashMap::new();
    for level in switches.chunk_by(|a, b| tiers.level(a.guid) == tiers.level(b.guid)) {
        let mut families = Vec::new();
        for &switch in level {
            let mut children: BTreeSet<_> =
                tiers.below(switch).iter().filter_map(|child| lines.get(child).copied()).collect();
            if let Some(nodes) = hosts.remove(&switch.guid) {
                // A line has either nodes or switches.
                let suffix = if children.is_empty() { "" } else { "-hosts" };
                children.insert(builder.add(word_for(switch) + suffix, Below::Nodes(nodes)));
            }
            families.push((switch, children));
        }
        families.sort_by_key(|(_, children)| Reverse(children.len()));
        for (switch, children) in families {
            lines.extend(builder.over(switch, children).map(|line| (switch.guid, line)));
        }
    }
    if !direct.is_empty() {
        builder.add("direct".to_owned(), Below::Nodes(direct));
    }
    Tree::joined(builder.switches)
}

#[derive(Default)]
struct Builder {
    switches: Vec<Switch>,
    /// How often each name has been asked for.
    names: HashMap<String, usize>,
    /// For each line, the lines that it is a child of.
    parents: HashMap<usize, BTreeSet<usize>>,
}

impl Builder {
    fn add(&mut self, word: String, below: Below) -> usize {
        let mut name = word.clone();
        while self.names.contains_key(&name) {
            let uses = self.names.entry(word.clone()).or_default();
            *uses += 1;
            name = format!("{word}-{uses}");
        }
        self.names.insert(name.clone(), 1);
        self.switches.push(Switch { name, below });
        self.switches.len() - 1
    }

    /// A switch above one line only would add nothing.
    fn over(&mut self, switch: &Node, children: BTreeSet<usize>) -> Option<usize> {
        if children.len() < 2 {
            return children.first().copied();
        }
        let parents = |child| self.parents.get(child).into_iter().flatten();
        let has_all = |parent: &&usize| children.iter().all(|child| parents(child).any(|own| own == *parent));
        if let Some(&twin) = parents(children.first()?).find(has_all) {
            return Some(twin);
        }
        let names = children.iter().map(|&child| self.switches[child].name.clone()).collect();
        let line = self.add(word_for(switch), Below::Switches(names));
        for child in children {
            self.parents.entry(child).or_default().insert(line);
        }
        Some(line)
    }
}

/// Its name, in letters that mean nothing to Slurm's parser.
fn word_for(switch: &Node) -> String {
    let name = switch.short_name();
    let parts: Vec<_> = name
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|part| !part.is_empty())
        .collect();
    let word: String = parts.join("-").chars().take(48).collect();
    // Slurm would take a long run of final digits for a number, and lose some.
    let digits = word.bytes().rev().take_while(u8::is_ascii_digit).count();
    let start = if word.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "sw" };
    format!("{start}{word}{}", if digits > 6 { "x" } else { "" })
}
