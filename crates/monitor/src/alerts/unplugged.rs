//! The hosts whose lost link was accepted as normal, and which of them that loss keeps out of service.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::log::RETURN_SECONDS;
use crate::{Time, feed::Node};

/// By name, in lower case. It is stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Unplugged(BTreeMap<String, Standing>);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Standing {
    /// It has not been seen to work without these links.
    Stranded { links: usize, since: Time },
    /// It works without them, so a later outage has another cause.
    AtWork { links: usize },
    /// It was stranded, and has its cables again.
    Back { since: Time },
}

impl Unplugged {
    /// `losses` has a host once for each link that it has lost. `nodes` is empty while Slurm is silent.
    pub fn update(&mut self, losses: &[String], nodes: &[Node], now: Time) {
        let mut counts: BTreeMap<_, _> = self.0.keys().map(|host| (host.clone(), 0)).collect();
        losses.iter().for_each(|host| *counts.entry(host.clone()).or_default() += 1);
        let in_service: HashSet<_> = nodes
            .iter()
            .filter(|node| !(node.is_down() || node.is_drained() || node.has_flag("not_responding")))
            .filter(|node| !node.is_off_on_purpose())
            .map(|node| node.name.to_lowercase())
            .collect();
        // Slurm needs this long both to notice that a node is gone and to take it back.
        let has_settled = |since: Time| now - since >= RETURN_SECONDS;
        let next = |(host, count): (String, usize)| {
            use Standing::*;
            let standing = match (self.0.get(&host).copied(), count) {
                (Some(Stranded { .. }), 0) => Back { since: now },
                (Some(Back { since }), 0) if !has_settled(since) => Back { since },
                (_, 0) => return None,
                (Some(Stranded { links, since }), _) if count <= links => {
                    let works = has_settled(since) && in_service.contains(&host);
                    if works { AtWork { links: count } } else { Stranded { links: count, since } }
                }
                (Some(AtWork { links }), _) if count <= links => AtWork { links: count },
                _ => Stranded { links: count, since: now },
            };
            Some((host, standing))
        };
        self.0 = counts.into_iter().filter_map(next).collect();
    }

    /// Those that still lack a link.
    pub(super) fn hosts(&self) -> HashSet<String> {
        self.those(|standing| !matches!(standing, Standing::Back { .. }))
    }

    /// Those whose troubles the loss explains.
    pub(super) fn cut_off(&self) -> HashSet<String> {
        self.those(|standing| !matches!(standing, Standing::AtWork { .. }))
    }

    fn those(&self, is_meant: impl Fn(&Standing) -> bool) -> HashSet<String> {
        self.0.iter().filter(|(_, standing)| is_meant(standing)).map(|(host, _)| host.clone()).collect()
    }
}
