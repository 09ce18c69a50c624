use std::{cmp::Reverse, sync::Arc};

use fabric::{End, counters::Counter};

use super::{Answer, Refusal};
use crate::{
    Picture,
    api::*,
    now,
    picture::{Paths, Subnet},
};

/// A subnet as one request sees it. While its source fails, no rate and no count of errors is known.
#[derive(Clone)]
pub struct View {
    pub subnet: Arc<Subnet>,
    paths: Option<Arc<Paths>>,
    is_fresh: bool,
}

impl View {
    pub fn new(picture: &Picture, subnet: &Arc<Subnet>) -> Self {
        let paths = picture.paths(&subnet.name, now()).cloned();
        Self { subnet: subnet.clone(), paths, is_fresh: picture.is_fresh(&subnet.source, now()) }
    }

    fn current<T>(&self, value: Option<T>) -> Option<T> {
        value.filter(|_| self.is_fresh)
    }

    pub fn health(&self, link: usize) -> Health {
        self.subnet.link_health(link).min(if self.is_fresh { Health::Ok } else { Health::Unknown })
    }

    pub fn device(&self, place: usize) -> Device {
        let layout = &self.subnet.layout;
        let node = &layout.known.nodes()[place];
        let links = node.cabled().filter_map(|(near, _)| layout.link_at(near));
        Device {
            guid: node.guid,
            name: node.name().into_owned(),
            kind: node.kind,
            tier: layout.tiers[place],
            host: node.host_name().map(str::to_owned),
            lid: node.lid(),
            present: layout.is_present(node.guid),
            health: links.map(|link| self.health(link)).min().unwrap_or(Health::Unknown),
        }
    }

    pub fn map_link(&self, at: usize) -> Option<MapLink> {
        let (subnet, link) = (&self.subnet, self.subnet.layout.links[at]);
        let [a, b] = link.ends;
        Some(MapLink {
            a: subnet.layout.known.place(a.guid)?,
            a_port: a.port,
            b: subnet.layout.known.place(b.guid)?,
            b_port: b.port,
            state: link.state,
            health: self.health(at),
            load: self.current(subnet.load(at)),
            errors: self.current(subnet.link_errors(at)),
            jobs: self.paths.as_ref().map(|paths| paths.jobs_at(a).len()),
        })
    }

    pub fn link(&self, at: usize) -> Link {
        let (subnet, link) = (&self.subnet, self.subnet.layout.links[at]);
        let [a, b] = link.ends.map(|end| LinkEnd {
            guid: end.guid,
            port: end.port,
            name: subnet.layout.known.name(end.guid).into_owned(),
            xmit_bytes_per_second: self.current(subnet.rates(end).xmit_bytes),
            errors: self.current(subnet.errors(end)),
        });
        Link {
            subnet: subnet.name.clone(),
            a,
            b,
            state: link.state,
            width: link.rate.map(|rate| rate.width.to_string()),
            speed: link.rate.map(|rate| rate.speed.to_string()),
            capacity_bytes_per_second: link.rate.map(|rate| rate.bytes_per_second()),
            health: self.health(at),
            trouble: subnet.troubles.get(&at).map(|trouble| trouble.summary.to_string()),
            load: self.current(subnet.load(at)),
            errors: self.current(subnet.link_errors(at)),
            jobs: self.paths.as_ref().map(|paths| paths.jobs_at(link.ends[0]).map(JobRef::from).collect()),
        }
    }

    pub fn port(&self, end: End) -> Port {
        let (subnet, reading) = (&self.subnet, self.subnet.reading(end));
        let count = |counter: Counter| {
            (counter.name().to_owned(), reading.and_then(|reading| reading.counters.get(counter)))
        };
        let saturated = reading.into_iter().flat_map(|reading| reading.counters.saturated());
        Port {
            port: end.port,
            state: subnet.layout.seen.status(end).map(|status| status.summary()),
            counters: Counter::all().map(count).collect(),
            saturated: saturated.map(|counter| counter.name().to_owned()).collect(),
            error: reading.and_then(|reading| reading.failure).map(|failure| failure.to_string()),
            xmit_bytes_per_second: self.current(subnet.rates(end).xmit_bytes),
            rcv_bytes_per_second: self.current(subnet.rates(end).rcv_bytes),
            link: subnet.layout.link_at(end).map(|link| self.link(link)),
        }
    }

    /// The sickest first.
    pub fn sickness(&self, link: usize) -> impl Ord + use<> {
        (self.health(link), Reverse(self.subnet.link_errors(link)))
    }

    pub fn source(&self, picture: &Picture) -> Answer<Source> {
        picture
            .source(&self.subnet.source, now())
            .ok_or_else(|| Refusal::not_found("there is no such subnet"))
    }

    pub fn alerts(&self, picture: &Picture, is_meant: impl Fn(&PortRef) -> bool) -> Vec<Alert> {
        let own = picture.alerts.iter().filter(|alert| alert.source == self.subnet.source);
        own.filter(|alert| alert.ports.iter().any(&is_meant)).cloned().collect()
    }
}
