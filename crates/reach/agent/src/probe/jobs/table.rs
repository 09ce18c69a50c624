//! All processes, and who started whom.

use std::collections::HashMap;

use crate::procfs::{self, Process, Stat};

pub struct Table(pub HashMap<u32, Stat>);

impl Table {
    pub fn read() -> Self {
        Self(procfs::all().iter().filter_map(Process::stat).map(|stat| (stat.pid, stat)).collect())
    }

    pub fn living_below(&self, pid: u32) -> Vec<u32> {
        let living = self.0.values().filter(|entry| entry.state != 'Z');
        living
            .filter(|entry| self.ancestors(entry).any(|above| above.pid == pid))
            .map(|entry| entry.pid)
            .collect()
    }

    /// From its parent upwards. Ids that were used again while the table was read could make a loop.
    pub fn ancestors(&self, entry: &Stat) -> impl Iterator<Item = &Stat> {
        std::iter::successors(self.0.get(&entry.parent), |entry| self.0.get(&entry.parent)).take(self.0.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_process_is_in_the_table_under_its_parent() {
        let table = Table::read();
        let own = &table.0[&std::process::id()];
        assert_eq!(table.ancestors(own).next().unwrap().pid, std::os::unix::process::parent_id());
    }

    #[test]
    fn only_living_descendants_are_below_a_process() {
        let entry = |(pid, parent, state): (u32, u32, char)| {
            (pid, Stat { pid, parent, name: String::new(), state, cpu_seconds: 0.0, started: 0.0 })
        };
        let rows = [(1, 0, 'S'), (2, 1, 'S'), (3, 2, 'S'), (4, 3, 'R'), (5, 2, 'Z'), (6, 1, 'S')];
        let mut below = Table(rows.map(entry).into()).living_below(2);
        below.sort();
        assert_eq!(below, [3, 4]);
    }
}
