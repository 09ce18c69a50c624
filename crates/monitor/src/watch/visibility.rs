//! Which facts about a cable a sweep could not observe. A port without a known cable never counts as hidden.

use std::sync::Arc;

use fabric::{
    End,
    counters::{Counter, Counters, Reading, Sweep},
};

use crate::{api::LinkState, status::Layout};

pub struct Visibility {
    pub layout: Arc<Layout>,
    pub counters: Arc<Sweep>,
    /// A file need not have counters.
    pub is_live: bool,
}

impl Visibility {
    /// Whether the cable is down or unreachable.
    pub fn hides_rate(&self, end: End) -> bool {
        self.layout.link_at(end).is_some_and(|link| {
            self.layout.links[link].state == LinkState::Down || self.layout.seen.peer(end).is_none()
        })
    }

    /// Each end counts only what it receives. A counter that `matters` must have room to rise.
    pub fn hides_errors(&self, end: End, matters: impl Fn(Counter) -> bool) -> bool {
        let Some(link) = self.layout.link_at(end) else { return false };
        let is_uncounted = |end| self.is_uncounted(end, |counters| counters.saturated().any(&matters));
        self.hides_rate(end) || self.layout.links[link].ends.into_iter().any(is_uncounted)
    }

    /// Either end counts them. A link that is seen to stay down does not flap, unless it is down for lack of a switch.
    pub fn hides_flaps(&self, end: End) -> bool {
        let layout = &self.layout;
        let Some(link) = layout.link_at(end).map(|link| &layout.links[link]) else { return false };
        if link.state == LinkState::Down {
            return link
                .ends
                .iter()
                .any(|end| layout.known.is_switch(end.guid) && !layout.is_present(end.guid));
        }
        let is_uncounted =
            |end| self.is_uncounted(end, |counters| counters.is_saturated(Counter::LinkDowned));
        self.hides_rate(end) || link.ends.into_iter().all(is_uncounted)
    }

    pub fn is_unread(&self, end: End) -> bool {
        self.reading(end).is_some_and(|reading| reading.failure.is_some())
    }

    fn reading(&self, end: End) -> Option<&Reading> {
        self.counters.readings.get(self.layout.port_at(end)?)
    }

    fn is_uncounted(&self, end: End, is_full: impl Fn(&Counters) -> bool) -> bool {
        self.is_live
            && self.reading(end).is_none_or(|reading| reading.failure.is_some() || is_full(&reading.counters))
    }
}
