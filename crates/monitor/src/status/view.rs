//! A subnet at one moment. Its methods return unknown for whatever is stale or unreachable, so callers need no checks.

use std::{cmp::Reverse, sync::Arc};

use fabric::{End, Guid, Rate};

use super::{ClusterStatus, Paths, Rates, Subnet};
use crate::{
    Time,
    api::{Count, Health, LinkState, Presence, Seen},
    feed::Job,
};

#[derive(Clone)]
pub struct View {
    pub subnet: Arc<Subnet>,
    /// That of its last sweep.
    pub seen: Seen,
    paths: Option<Arc<Paths>>,
}

impl View {
    pub fn new(status: &ClusterStatus, subnet: &Arc<Subnet>, now: Time) -> Self {
        let paths = status.paths(&subnet.name, now).cloned();
        Self { subnet: subnet.clone(), seen: status.seen(&subnet.source, now), paths }
    }

    fn current<T>(&self, value: T) -> Option<T> {
        self.seen.is_now().then_some(value)
    }

    pub fn presence(&self, device: Guid) -> Presence {
        self.current(self.subnet.layout.presence(device)).unwrap_or(Presence::Unseen)
    }

    pub fn device_seen(&self, device: Guid) -> Seen {
        match self.subnet.layout.is_present(device) {
            true => self.seen,
            false => Seen::earlier(self.subnet.last_seen.get(&device).copied()),
        }
    }

    /// The worst of its links.
    pub fn device_health(&self, device: Guid) -> Health {
        let layout = &self.subnet.layout;
        let cabled = layout.known.node(device).into_iter().flat_map(|node| node.cabled());
        let links = cabled.filter_map(|(near, _)| layout.link_at(near));
        links.map(|link| self.health(link)).min().unwrap_or(Health::Unknown)
    }

    pub fn link_seen(&self, link: usize) -> Seen {
        let layout = &self.subnet.layout;
        if !layout.hides(link) {
            return self.seen;
        }
        let lost = layout.links[link].ends.map(|end| self.subnet.last_seen.get(&end.guid).copied());
        Seen::earlier(lost.into_iter().flatten().reduce(f64::max))
    }

    pub fn state(&self, link: usize) -> LinkState {
        self.current(self.subnet.layout.links[link].state).unwrap_or(LinkState::Unknown)
    }

    /// Such as `Down (Polling)`.
    pub fn port_state(&self, end: End) -> Option<String> {
        self.current(self.subnet.layout.seen.status(end)?.summary())
    }

    /// A link keeps its fault until a sweep sees it healthy.
    pub fn health(&self, link: usize) -> Health {
        self.subnet.link_health(link).min(self.current(Health::Ok).unwrap_or(Health::Unknown))
    }

    pub fn rate(&self, link: usize) -> Option<Rate> {
        self.current(self.subnet.layout.links[link].rate?)
    }

    pub fn load(&self, link: usize) -> Option<f32> {
        self.current(self.subnet.load(link)?)
    }

    pub fn rates(&self, end: End) -> Rates {
        self.current(self.subnet.rates(end)).unwrap_or_default()
    }

    /// Physical errors within the last hour.
    pub fn errors(&self, end: End) -> Count {
        self.current(self.subnet.errors(end)).unwrap_or(Count::UNKNOWN)
    }

    pub fn link_errors(&self, link: usize) -> Count {
        self.subnet.layout.links[link].ends.into_iter().map(|end| self.errors(end)).sum()
    }

    /// The sickest first.
    pub fn sickness(&self, link: usize) -> impl Ord + use<> {
        (self.health(link), Reverse(self.link_errors(link).figure()))
    }

    /// Those that are known to cross it.
    pub fn jobs(&self, link: usize) -> impl Iterator<Item = &Job> {
        let end = self.subnet.layout.links[link].ends[0];
        self.paths.iter().flat_map(move |paths| paths.jobs_at(end))
    }

    pub fn job_count(&self, link: usize) -> Count {
        let Some(paths) = &self.paths else { return Count::UNKNOWN };
        let layout = &self.subnet.layout;
        let ends = layout.links[link].ends;
        // A path that leads to an unreachable device may come back over any cable between switches.
        let is_a_way_through =
            self.state(link) != LinkState::Down && ends.iter().all(|end| layout.known.is_switch(end.guid));
        let is_all = self.sees_routes()
            && paths.covers(ends[0])
            && !layout.hides(link)
            && (paths.are_whole() || !is_a_way_through);
        Count::new(paths.jobs_at(ends[0]).len() as u64, is_all)
    }

    /// The links that a running job is known to cross, and whether those are all.
    pub fn links_of(&self, job: &Job) -> Option<(Vec<usize>, bool)> {
        let (ends, is_whole) = self.paths.as_ref()?.links_of(&job.id)?;
        let links: Vec<_> = ends.filter_map(|end| self.subnet.layout.link_at(end)).collect();
        let is_all = is_whole && (links.is_empty() || self.sees_routes());
        Some((links, is_all))
    }

    /// Otherwise the paths follow the tables as they were last read.
    fn sees_routes(&self) -> bool {
        self.seen.is_now() && !self.subnet.layout.is_blind()
    }
}
