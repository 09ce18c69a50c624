//! One subsystem's part of a section, in words.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
};

use nodeset::NodeName;
use plan::Subsystem;
use text::words::count;

use super::item::{Item, Noun, Section, What};

const NODES_WIDTH: usize = 32;
const WHAT_WIDTH: usize = 88;
/// How many folders, other paths and other names a list may have. The first that fits is taken.
const NAMED: [[usize; 3]; 6] = [[4, 4, 12], [0, 2, 6], [0, 1, 3], [0, 0, 3], [0, 0, 1], [0, 0, 0]];

pub struct Group<'a> {
    pub section: Section,
    /// `None` for several.
    subsystem: Option<Subsystem>,
    pub items: Vec<Item<'a>>,
    /// It has a row for each set of nodes, and not one for all.
    pub is_split: bool,
}

pub struct Row<'a> {
    pub nodes: String,
    pub what: String,
    pub diff: &'a [&'a str],
}

impl<'a> Group<'a> {
    pub fn new(section: Section, subsystem: Subsystem) -> Self {
        Self { section, subsystem: Some(subsystem), items: Vec::new(), is_split: false }
    }

    pub fn absorb(&mut self, other: Self) {
        self.subsystem = None;
        self.items.extend(other.items);
    }

    pub fn label(&self) -> String {
        self.subsystem.map_or("the rest".to_owned(), |subsystem| subsystem.to_string())
    }

    /// The items of each row without a diff.
    fn plain_rows(&self) -> Vec<Vec<&Item<'a>>> {
        let plain = self.items.iter().filter(|item| !item.shows_diffs);
        grouped(plain, |item| self.is_split.then_some((&item.nodes, item.what.note)))
    }

    fn diffs(&self) -> impl Iterator<Item = (&What, &[&'a str], &[&'a NodeName])> {
        let shown = self.items.iter().filter(|item| item.shows_diffs);
        shown.flat_map(|item| item.diffs.iter().map(|(lines, nodes)| (&item.what, &lines[..], &nodes[..])))
    }

    pub fn height(&self) -> usize {
        self.plain_rows().len() + self.diffs().map(|(_, lines, _)| 1 + lines.len()).sum::<usize>()
    }

    pub fn rows(&self) -> Vec<Row<'_>> {
        let edits =
            self.diffs().map(|(what, diff, nodes)| Row { nodes: range(nodes), what: words(&[what]), diff });
        let others = self.plain_rows().into_iter().map(|items| {
            let mut seen = HashSet::new();
            let nodes = items.iter().flat_map(|item| &item.nodes).copied().filter(|node| seen.insert(*node));
            let nodes: Vec<_> = nodes.collect();
            let some = if items.iter().all(|item| item.nodes.len() >= nodes.len()) { "" } else { "among " };
            let whats: Vec<_> = items.iter().map(|item| &item.what).collect();
            Row { nodes: format!("{some}{}", range(&nodes)), what: words(&whats), diff: &[] }
        });
        edits.chain(others).collect()
    }
}

/// In the order of first appearance.
fn grouped<T, K: Eq + Hash>(things: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let (mut positions, mut groups) = (HashMap::new(), Vec::new());
    for thing in things {
        let position = *positions.entry(key(&thing)).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[position].push(thing);
    }
    groups
}

fn range(nodes: &[&NodeName]) -> String {
    match (nodeset::fold(nodes), nodes) {
        (range, [first, others @ ..]) if range.len() > NODES_WIDTH && !others.is_empty() => {
            format!("{first} and {} more", count(others.len() as u64))
        }
        (range, _) => range,
    }
}

/// Such as `create 3 files; start services munge, slurmd`. Whatever it does not name, it counts.
fn words(whats: &[&What]) -> String {
    let lists = grouped(whats.iter().copied(), |what| (what.action, what.noun));
    let say = |most| lists.iter().map(|list| listed(list, most)).collect::<Vec<_>>().join("; ");
    let fits = |text: &String| whats.len() == 1 || text.len() <= WHAT_WIDTH;
    let text = NAMED.into_iter().map(say).find(fits).unwrap_or_else(|| say([0; 3]));
    let notes: Vec<_> = grouped(whats.iter().filter_map(|what| what.note), |note| *note);
    notes.iter().fold(text, |text, note| format!("{text} ({})", note[0]))
}

/// Things of one action and one kind.
fn listed(list: &[&What], [most_folders, most_paths, most_names]: [usize; 3]) -> String {
    let What { action, noun, .. } = list[0];
    let mut names: Vec<_> = list.iter().map(|what| what.name.as_str()).collect();
    let (word, most) = match *noun {
        Noun::Folder => ("folder", most_folders),
        Noun::OfPaths(word) => {
            // The main file tends to have the shortest path.
            names.sort_by_key(|path| path.len());
            (word, most_paths)
        }
        Noun::OfNames(word) | Noun::Unsaid(word) => (word, most_names),
    };
    let word = match names.len() {
        1 => word.to_owned(),
        _ if word.ends_with('s') => format!("{word}es"),
        _ => format!("{word}s"),
    };
    if most == 0 {
        return format!("{action} {} {word}", count(names.len() as u64));
    }
    let unnamed = names.split_off(most.min(names.len())).len();
    let more = if unnamed > 0 { format!(" and {} more", count(unnamed as u64)) } else { String::new() };
    let word = if matches!(noun, Noun::Unsaid(_)) { String::new() } else { word + " " };
    format!("{action} {word}{}{more}", names.join(", "))
}
