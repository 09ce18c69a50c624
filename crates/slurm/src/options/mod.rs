//! The keys of `slurm.conf`, and the releases in which each works.

mod values;

use std::sync::LazyLock;

pub use values::value_problem;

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
    scope: Scope,
}

impl Known {
    pub fn works_in(&self, version: Version) -> bool {
        self.added.is_none_or(|added| added <= version) && self.removed.is_none_or(|gone| version < gone)
    }
}

static TABLE: LazyLock<Vec<Known>> = LazyLock::new(|| {
    let mut scope = Scope::Global;
    let mut table = Vec::new();
    for line in include_str!("table.txt").lines().filter(|line| !line.starts_with('#')) {
        let release = |sign| line.split(' ').find_map(|word| word.strip_prefix(sign)?.parse().ok());
        match line.split(' ').next().unwrap_or_default() {
            "" | "[global]" => {}
            "[node]" => scope = Scope::Node,
            "[partition]" => scope = Scope::Partition,
            name => {
                let list = line.ends_with(" list");
                table.push(Known { name, list, added: release('+'), removed: release('-'), scope });
            }
        }
    }
    table
});

fn in_scope(scope: Scope) -> impl Iterator<Item = &'static Known> {
    TABLE.iter().filter(move |known| known.scope == scope)
}

/// Finds a key in any case, as Slurm does.
pub fn lookup(scope: Scope, key: &str) -> Option<&'static Known> {
    in_scope(scope).find(|known| known.name.eq_ignore_ascii_case(key))
}

/// Every key that some release knows.
pub fn names(scope: Scope) -> impl Iterator<Item = &'static str> {
    in_scope(scope).map(|known| known.name)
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
        let written = marks.map(|line| line.matches(['+', '-']).count()).sum::<usize>();
        assert_eq!(TABLE.iter().flat_map(|known| [known.added, known.removed]).flatten().count(), written);
    }
}
