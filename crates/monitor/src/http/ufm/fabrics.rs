//! All subnets as one, since UFM knows only one. Its iterators own their data, so an answer can be written bit by bit.

use std::sync::Arc;

use fabric::{End, Guid, Node};

use super::names::UfmSeverity;
use crate::{
    Service,
    http::reply::Refusal,
    now,
    status::{ClusterStatus, Subnet},
};

/// The subnets whose last sweep still holds.
pub struct Fabrics(Vec<Arc<Subnet>>);

#[derive(Clone)]
pub struct Device {
    pub subnet: Arc<Subnet>,
    place: usize,
}

#[derive(Clone)]
pub struct Port {
    pub device: Device,
    pub end: End,
}

impl Fabrics {
    /// UFM's shapes cannot mark data as old, and an empty list would say that all has gone. So that is a refusal.
    pub fn of(service: &Service) -> Result<Self, Refusal> {
        let (status, now) = (service.status(), now());
        let holds = |subnet: &&Arc<Subnet>| status.is_fresh(&subnet.source, now) && !subnet.layout.is_blind();
        let fresh: Vec<_> = status.subnets.iter().filter(holds).cloned().collect();
        match why_unknown(&status) {
            Some(reason) if fresh.is_empty() => Err(Refusal::unavailable(reason)),
            _ => Ok(Self(fresh)),
        }
    }

    pub fn subnets(&self) -> impl Iterator<Item = Arc<Subnet>> + Clone + Send + use<> {
        self.0.clone().into_iter()
    }

    pub fn devices(&self) -> impl Iterator<Item = Device> + Clone + Send + use<> {
        self.subnets().flat_map(|subnet| {
            (0..subnet.layout.seen.nodes().len()).map(move |place| Device { subnet: subnet.clone(), place })
        })
    }

    pub fn ports(&self) -> impl Iterator<Item = Port> + Clone + Send + use<> {
        self.devices().flat_map(Device::ports)
    }

    pub fn port(&self, end: End) -> Option<Port> {
        self.subnets()
            .filter_map(|subnet| Device::find(subnet, end.guid))
            .flat_map(Device::ports)
            .find(|port| port.end == end)
    }
}

fn why_unknown(status: &ClusterStatus) -> Option<String> {
    let source = status.sources(now()).find(|source| source.name.starts_with("fabric:"))?;
    let is_blind = status.subnets.iter().any(|subnet| subnet.layout.is_blind());
    let otherwise =
        if is_blind { "the monitor's own cable is down" } else { "no sweep has ended lately; try again" };
    let cause = source.error.unwrap_or_else(|| otherwise.into());
    Some(format!("the state of {} is unknown: {cause}", source.name))
}

impl Device {
    fn find(subnet: Arc<Subnet>, guid: Guid) -> Option<Self> {
        Some(Self { place: subnet.layout.seen.place(guid)?, subnet })
    }

    pub fn node(&self) -> &Node {
        &self.subnet.layout.seen.nodes()[self.place]
    }

    /// All of a switch's, and those of an adapter that are on this subnet.
    pub fn ports(self) -> impl Iterator<Item = Port> + Clone + Send {
        let node = self.node();
        let guid = node.guid;
        (1..=node.port_count())
            .map(move |port| Port { device: self.clone(), end: End { guid, port } })
            .filter(|port| {
                port.device.node().is_switch() || port.data().peer.is_some() || port.data().status.is_some()
            })
    }

    pub fn severity(&self) -> UfmSeverity {
        self.clone().ports().map(|port| port.severity()).max().unwrap_or_default()
    }
}

impl Port {
    pub fn data(&self) -> &fabric::Port {
        &self.device.node().ports[usize::from(self.end.port)]
    }

    pub fn peer(&self) -> Option<Self> {
        let end = self.data().peer?;
        let device = Device::find(self.device.subnet.clone(), end.guid)?;
        device.node().port(end.port)?;
        Some(Self { device, end })
    }

    /// That of its cable, also of one that has gone.
    pub fn severity(&self) -> UfmSeverity {
        let subnet = &self.device.subnet;
        subnet.layout.link_at(self.end).map(|link| subnet.link_health(link).into()).unwrap_or_default()
    }
}
