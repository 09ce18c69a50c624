//! The lost links that an admin has accepted as normal. Without this list, rules that use no baseline would report
//! them again.

use fabric::{End, Topology};
use serde::{Deserialize, Serialize};

/// It is stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Accepted(Vec<Loss>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Loss {
    /// Both of a cable, or the one that is known.
    ends: Vec<End>,
    /// In lower case.
    hosts: Vec<String>,
}

impl Accepted {
    /// Adds the cables of `before` that `after` lacks, and these ports if they have none.
    pub fn add(&mut self, ends: &[End], before: &Topology, after: &Topology) {
        for ends in before.cables().map(|cable| cable.ends).filter(|ends| after.peer(ends[0]).is_none()) {
            let hosts = ends.iter().filter_map(|end| before.node(end.guid)?.host_name());
            self.0.push(Loss { ends: ends.into(), hosts: hosts.map(str::to_lowercase).collect() });
        }
        for &end in ends {
            if after.peer(end).is_none() && !self.has(end) {
                self.0.push(Loss { ends: vec![end], hosts: Vec::new() });
            }
        }
    }

    /// A port that has a cable again is watched like any other.
    pub fn forget_mended(&mut self, known: &Topology) {
        self.0.retain(|loss| loss.ends.iter().all(|&end| known.peer(end).is_none()));
    }

    fn has(&self, end: End) -> bool {
        self.0.iter().any(|loss| loss.ends.contains(&end))
    }

    pub fn hosts(&self) -> Vec<String> {
        self.0.iter().flat_map(|loss| loss.hosts.clone()).collect()
    }

    /// Whether a finding at these ports tells of nothing else. A rule may name free ports beside the one that is meant.
    pub fn explains(&self, ends: &[End], is_watched: impl Fn(End) -> bool) -> bool {
        !self.0.is_empty()
            && !ends.iter().any(|&end| is_watched(end))
            && ends.iter().any(|&end| self.has(end))
    }
}
