//! Switches that have gone or are coming back. Their ports come up one by one, and until then no cable is at fault.

use std::collections::{BTreeMap, BTreeSet};

use fabric::{Guid, Kind, Node};
use serde::{Deserialize, Serialize};

use crate::{Time, status::Layout};

/// It is stored, since a restart may fall into a switch's return.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RestartingSwitches(BTreeMap<Guid, Return>);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Return {
    Awaited,
    /// Each cable that comes up postpones `until`.
    Begun {
        cables_up: usize,
        until: Time,
    },
}

impl RestartingSwitches {
    /// `collapsed` are the switches that answer, but have lost all their links since `before`.
    pub fn update(
        &mut self,
        layout: &Layout,
        before: Option<&Layout>,
        collapsed: &BTreeSet<Guid>,
        now: Time,
        wait: f64,
    ) {
        let earlier = std::mem::take(&mut self.0);
        let next = |switch: &Node| {
            if !layout.is_present(switch.guid) {
                return Some(Return::Awaited);
            }
            let is_new = collapsed.contains(&switch.guid)
                || before.is_some_and(|before| !before.is_present(switch.guid));
            let state = if is_new { Return::Awaited } else { *earlier.get(&switch.guid)? };
            let cables_up = switch.cabled().filter(|&(end, _)| super::is_up(layout, end)).count();
            match state {
                _ if cables_up == switch.cabled().count() => None,
                Return::Begun { cables_up: most, until } if cables_up <= most => {
                    (until > now).then_some(state)
                }
                _ => Some(Return::Begun { cables_up, until: now + wait }),
            }
        };
        self.0 = layout
            .known
            .of_kind(Kind::Switch)
            .filter_map(|switch| Some((switch.guid, next(switch)?)))
            .collect();
    }

    pub fn is_unsettled(&self, switch: Guid) -> bool {
        self.0.contains_key(&switch)
    }

    pub fn has_begun(&self, switch: Guid) -> bool {
        matches!(self.0.get(&switch), Some(Return::Begun { .. }))
    }

    pub fn begun(&self) -> impl Iterator<Item = Guid> {
        self.0.keys().copied().filter(|&switch| self.has_begun(switch))
    }
}
