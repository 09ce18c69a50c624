//! The keys of Slurm's configuration files, and the releases in which each works.

mod choices;
mod forms;
mod kind;
mod refusal;
mod values;

use std::sync::LazyLock;

pub use choices::{Choices, Standing};
pub use kind::Kind;
pub(crate) use kind::count;
pub use refusal::{Plugins, RefusedWord};
pub use values::{release_problem, value_problem};

use crate::Version;

/// The kind of line that a key stands on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scope {
    Global,
    /// After `NodeName=`.
    Node,
    /// After `PartitionName=`.
    Partition,
}

/// A [`Scope`], or one of the other places where a key may stand.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Section {
    Global,
    Node,
    Partition,
    NodeSet,
    DownNodes,
    Frontend,
    PowerAction,
    /// In `cgroup.conf`.
    Cgroup,
    /// In `gres.conf`.
    Gres,
}

impl Section {
    fn of_heading(line: &str) -> Option<Self> {
        Some(match line {
            "[global]" => Self::Global,
            "[node]" => Self::Node,
            "[partition]" => Self::Partition,
            "[nodeset]" => Self::NodeSet,
            "[downnodes]" => Self::DownNodes,
            "[frontend]" => Self::Frontend,
            "[poweraction]" => Self::PowerAction,
            "[cgroup]" => Self::Cgroup,
            "[gres]" => Self::Gres,
            _ => return None,
        })
    }
}

impl From<Scope> for Section {
    fn from(scope: Scope) -> Self {
        match scope {
            Scope::Global => Self::Global,
            Scope::Node => Self::Node,
            Scope::Partition => Self::Partition,
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Known {
    /// In Slurm's spelling.
    pub name: &'static str,
    /// A comma-separated list whose items stand alone, so that two lists can be merged.
    pub list: bool,
    /// The first release that knows it; `None` if the oldest does.
    pub added: Option<Version>,
    /// The first release that refuses or ignores it, or the oldest if that one does already.
    pub removed: Option<Version>,
    /// The first release that does not start with it.
    pub refused: Option<Version>,
    pub kind: Kind,
    pub section: Section,
}

impl Known {
    /// From 24.05 Slurm runs every script that a line with this key names. Before, it runs the last.
    pub fn may_repeat(&self) -> bool {
        ["Prolog", "Epilog", "PrologSlurmctld", "EpilogSlurmctld"].contains(&self.name)
    }

    pub fn works_in(&self, version: Version) -> bool {
        self.added.is_none_or(|added| added <= version) && self.removed.is_none_or(|gone| version < gone)
    }
}

static TABLE: LazyLock<Vec<Known>> = LazyLock::new(|| {
    let mut section = Section::Global;
    let mut table = Vec::new();
    for line in include_str!("table.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(next) = Section::of_heading(line) {
            section = next;
            continue;
        }
        let release = |sign| line.split(' ').find_map(|word| release_after(word, sign));
        table.push(Known {
            name: line.split(' ').next().unwrap_or_default(),
            list: line.ends_with(" list"),
            added: release('+'),
            removed: release('-'),
            refused: release('!'),
            kind: line.split(' ').find_map(Kind::named).unwrap_or(Kind::Text),
            section,
        });
    }
    table
});

fn release_after(word: &str, sign: char) -> Option<Version> {
    word.split_once(sign)?.1.parse().ok()
}

fn in_section(section: Section) -> impl Iterator<Item = &'static Known> {
    TABLE.iter().filter(move |known| known.section == section)
}

/// Finds a key in any case, as Slurm does.
pub fn lookup(section: impl Into<Section>, key: &str) -> Option<&'static Known> {
    in_section(section.into()).find(|known| known.name.eq_ignore_ascii_case(key))
}

/// Every key that some release knows.
pub fn names(section: impl Into<Section>) -> impl Iterator<Item = &'static str> {
    in_section(section.into()).map(|known| known.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_works_between_its_releases() {
        let works =
            |key, year, month| lookup(Scope::Global, key).unwrap().works_in(Version::new(year, month));
        assert!(works("fastschedule", 19, 5) && !works("FastSchedule", 20, 2));
        assert!(!works("MaxNodeCount", 21, 8) && works("MaxNodeCount", 22, 5));
        assert!(!works("CacheGroups", 19, 5));
    }

    #[test]
    fn keys_belong_to_their_line() {
        assert_eq!(lookup(Scope::Node, "cpus").unwrap().name, "CPUs");
        assert!(lookup(Scope::Global, "CPUs").is_none());
        assert!(lookup(Scope::Partition, "DefCpuPerGPU").is_some());
        assert!(lookup(Scope::Global, "SlurmdParameters").unwrap().list);
        assert!(!lookup(Scope::Global, "SelectTypeParameters").unwrap().list);
    }

    #[test]
    fn every_release_in_the_table_is_read() {
        let marks = include_str!("table.txt").lines().filter(|line| !line.starts_with('#'));
        let written = marks.map(|line| line.matches(['+', '-', '!']).count()).sum::<usize>();
        assert_eq!(
            TABLE.iter().flat_map(|known| [known.added, known.removed, known.refused]).flatten().count(),
            written
        );
    }
}
