//! All processes, from `/proc`.

use std::collections::HashMap;

use crate::{probe::files, tools::text};

/// The unit of times in `/proc`.
const TICKS_A_SECOND: f64 = 100.0;

#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub pid: u32,
    pub parent: u32,
    pub name: String,
    pub state: char,
    pub cpu_seconds: f64,
    /// Seconds after the boot.
    pub started: f64,
}

impl Entry {
    pub fn read(pid: u32) -> Option<Self> {
        Self::parse(&text(format!("/proc/{pid}/stat")))
    }

    fn parse(stat: &str) -> Option<Self> {
        let (head, rest) = stat.rsplit_once(") ")?;
        let (pid, name) = head.split_once(" (")?;
        let fields: Vec<_> = rest.split(' ').collect();
        let seconds = |field: usize| Some(fields.get(field)?.parse::<f64>().ok()? / TICKS_A_SECOND);
        Some(Self {
            pid: pid.parse().ok()?,
            parent: fields.get(1)?.parse().ok()?,
            name: name.to_owned(),
            state: rest.chars().next()?,
            cpu_seconds: seconds(11)? + seconds(12)?,
            started: seconds(19)?,
        })
    }

    /// The real one, which a setuid program leaves as it is.
    pub fn uid(&self) -> Option<u32> {
        let status = self.file("status");
        status.lines().find_map(|line| line.strip_prefix("Uid:"))?.split_whitespace().next()?.parse().ok()
    }

    pub fn file(&self, name: &str) -> String {
        text(format!("/proc/{}/{name}", self.pid))
    }
}

pub struct Table(pub HashMap<u32, Entry>);

impl Table {
    pub fn read() -> Self {
        let pids = files::entries("/proc").into_iter().filter_map(|path| files::name(&path).parse().ok());
        Self(pids.filter_map(Entry::read).map(|entry| (entry.pid, entry)).collect())
    }

    pub fn living_below(&self, pid: u32) -> Vec<u32> {
        let living = self.0.values().filter(|entry| entry.state != 'Z');
        living
            .filter(|entry| self.ancestors(entry).any(|above| above.pid == pid))
            .map(|entry| entry.pid)
            .collect()
    }

    /// From its parent upwards. Ids that were used again while the table was read could make a loop.
    pub fn ancestors(&self, entry: &Entry) -> impl Iterator<Item = &Entry> {
        std::iter::successors(self.0.get(&entry.parent), |entry| self.0.get(&entry.parent)).take(self.0.len())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn this_process_is_in_the_table_under_its_parent() {
        let table = Table::read();
        let own = &table.0[&std::process::id()];
        assert_eq!(own.uid(), Some(nix::unistd::getuid().as_raw()));
        assert_eq!(table.ancestors(own).next().unwrap().pid, std::os::unix::process::parent_id());
    }

    #[test]
    fn only_living_descendants_are_below_a_process() {
        let entry = |(pid, parent, state): (u32, u32, char)| {
            (pid, Entry { pid, parent, name: String::new(), state, cpu_seconds: 0.0, started: 0.0 })
        };
        let rows = [(1, 0, 'S'), (2, 1, 'S'), (3, 2, 'S'), (4, 3, 'R'), (5, 2, 'Z'), (6, 1, 'S')];
        let mut below = Table(rows.map(entry).into()).living_below(2);
        below.sort();
        assert_eq!(below, [3, 4]);
    }

    proptest! {
        #![proptest_config(crate::probe::seeded())]

        #[test]
        fn a_name_cannot_pose_as_fields(name in r"[) (Zé0-9]{0,15}") {
            let stat = format!("7 ({name}) R 3 {}150 50 {}4200 9", "1 ".repeat(9), "1 ".repeat(6));
            let entry = Entry { pid: 7, parent: 3, name, state: 'R', cpu_seconds: 2.0, started: 42.0 };
            prop_assert_eq!(Entry::parse(&stat), Some(entry));
        }
    }
}
