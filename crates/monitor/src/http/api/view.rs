//! A subnet's view as the API's types.

use fabric::{End, counters::Counter};

use super::{Answer, Refusal};
use crate::{ClusterStatus, api::*, now, status::View};

impl View {
    pub(super) fn device(&self, place: usize) -> Device {
        let layout = &self.subnet.layout;
        let node = &layout.known.nodes()[place];
        Device {
            guid: node.guid,
            name: node.name().into_owned(),
            kind: node.kind,
            tier: layout.tiers[place],
            host: node.host_name().map(str::to_owned),
            lid: node.lid(),
            present: layout.is_present(node.guid),
            presence: self.presence(node.guid),
            seen: self.device_seen(node.guid),
            health: self.device_health(node.guid),
        }
    }

    pub(super) fn map_link(&self, at: usize) -> Option<MapLink> {
        let layout = &self.subnet.layout;
        let ([a, b], error_count, job_count) =
            (layout.links[at].ends, self.link_errors(at), self.job_count(at));
        Some(MapLink {
            a: layout.known.place(a.guid)?,
            a_port: a.port,
            b: layout.known.place(b.guid)?,
            b_port: b.port,
            state: self.state(at),
            health: self.health(at),
            load: self.load(at),
            errors: error_count.figure(),
            error_count,
            jobs: job_count.figure(),
            job_count,
        })
    }

    pub(super) fn address(&self, end: End) -> Address {
        Address { subnet: self.subnet.name.clone(), at: self.port_address(end) }
    }

    fn port_address(&self, end: End) -> PortAddress {
        let known = &self.subnet.layout.known;
        PortAddress {
            guid: end.guid,
            port: end.port,
            name: known.name(end.guid).into_owned(),
            port_guid: known.port(end).and_then(|port| port.guid),
            lid: known.lid(end),
        }
    }

    pub(super) fn link(&self, at: usize) -> Link {
        let (subnet, rate) = (&self.subnet, self.rate(at));
        let (error_count, job_count) = (self.link_errors(at), self.job_count(at));
        let [a, b] = subnet.layout.links[at].ends.map(|end| {
            let (xmit_bytes_per_second, errors) = (self.rates(end).xmit_bytes, self.errors(end).figure());
            LinkEnd { at: self.port_address(end), xmit_bytes_per_second, errors }
        });
        Link {
            subnet: subnet.name.clone(),
            a,
            b,
            seen: self.link_seen(at),
            state: self.state(at),
            width: rate.map(|rate| rate.width.to_string()),
            speed: rate.map(|rate| rate.speed.to_string()),
            capacity_bytes_per_second: rate.map(|rate| rate.bytes_per_second()),
            health: self.health(at),
            trouble: subnet.troubles.get(&at).map(|trouble| trouble.summary.to_string()),
            load: self.load(at),
            errors: error_count.figure(),
            error_count,
            jobs: job_count.figure().map(|_| self.jobs(at).map(JobRef::from).collect()),
            job_count,
        }
    }

    pub(super) fn port(&self, end: End) -> Port {
        let (subnet, reading) = (&self.subnet, self.subnet.reading(end));
        let count = |counter: Counter| {
            (counter.name().to_owned(), reading.and_then(|reading| reading.counters.get(counter)))
        };
        let saturated = reading.into_iter().flat_map(|reading| reading.counters.saturated());
        Port {
            port: end.port,
            seen: self.device_seen(end.guid),
            state: self.port_state(end),
            counters: Counter::all().map(count).collect(),
            saturated: saturated.map(|counter| counter.name().to_owned()).collect(),
            error: reading.and_then(|reading| reading.failure).map(|failure| failure.to_string()),
            xmit_bytes_per_second: self.rates(end).xmit_bytes,
            rcv_bytes_per_second: self.rates(end).rcv_bytes,
            link: subnet.layout.link_at(end).map(|link| self.link(link)),
        }
    }

    pub(super) fn source(&self, status: &ClusterStatus) -> Answer<Source> {
        status.source(&self.subnet.source, now()).ok_or_else(|| Refusal::not_found("there is no such subnet"))
    }

    pub(super) fn alerts(&self, status: &ClusterStatus, is_meant: impl Fn(&PortRef) -> bool) -> Vec<Alert> {
        let own = status.alerts.iter().filter(|alert| alert.source == self.subnet.source);
        own.filter(|alert| alert.ports.iter().any(&is_meant)).cloned().collect()
    }
}
