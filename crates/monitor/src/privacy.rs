//! What Slurm's `PrivateData` keeps from ordinary users.

use serde::{Deserialize, Serialize};

/// Each is true if it is private. The default is Slurm's, which hides nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Privacy {
    pub jobs: bool,
    /// Their state, and their partitions.
    pub nodes: bool,
    /// Who has run what, and on which account.
    pub history: bool,
    /// When and why nodes were out of service.
    #[serde(default)]
    pub events: bool,
}

impl Privacy {
    /// It stands in for settings that could not be read.
    pub const ALL: Self = Self { jobs: true, nodes: true, history: true, events: true };

    /// From the output of `scontrol show config` or `sacctmgr show config`.
    pub fn of_config(shown: &str) -> Self {
        let settings = shown.lines().filter_map(|line| line.split_once('='));
        let lists = settings.filter(|(key, _)| key.trim() == "PrivateData").map(|(_, list)| list);
        let words: Vec<_> =
            lists.flat_map(|list| list.split(',')).map(|word| word.trim().to_lowercase()).collect();
        let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
        let (jobs, nodes) = (has(&["jobs"]), has(&["nodes", "partitions"]));
        Self {
            jobs,
            nodes,
            history: jobs || nodes || has(&["accounts", "usage", "users"]),
            events: has(&["events"]),
        }
    }

    /// From the output of `sacctmgr show config`, which has slurmdbd's own settings only if that has answered.
    pub fn of_accounting(shown: &str) -> Self {
        if shown.contains("SlurmDBD configuration") { Self::of_config(shown) } else { Self::ALL }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_word_hides_its_part() {
        let of = |list| Privacy::of_config(&format!("PrologFlags = jobs\nPrivateData      = {list}\n"));
        assert_eq!([of("none"), of("cloud,reservations")], [Privacy::default(); 2]);
        assert_eq!(of("usage"), Privacy { history: true, ..Privacy::default() });
        assert_eq!(of("events"), Privacy { events: true, ..Privacy::default() });
        assert_eq!(of("cloud,events,jobs"), Privacy { nodes: false, ..Privacy::ALL });
        assert_eq!(of("events,jobs,partitions"), Privacy::ALL);
    }

    #[test]
    fn the_history_is_public_only_if_slurmdbd_says_so() {
        let is_public = |rest| !Privacy::of_accounting(&format!("PrivateData = none\n{rest}")).history;
        assert!(is_public("\nSlurmDBD configuration:\nPrivateData = none\n"));
        assert!(!is_public("\nSlurmDBD configuration:\nPrivateData = jobs\n") && !is_public(""));
    }
}
