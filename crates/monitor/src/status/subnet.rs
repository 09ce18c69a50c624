//! One sweep of one subnet.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use fabric::{
    End, Guid,
    counters::{Reading, Sweep},
    managers::Manager,
};

use super::Layout;
use crate::{
    Time,
    api::{Alert, AlertKind, Count, Finding, Health, LinkState, Severity, Skipped},
};

pub struct Subnet {
    pub name: String,
    /// The name of its source.
    pub source: String,
    pub swept: Time,
    /// False for a saved topology.
    pub is_live: bool,
    pub layout: Arc<Layout>,
    /// In the order of `layout.ports`, or empty, as for a dump.
    pub counters: Arc<Sweep>,
    /// In the same order, or empty until the second sweep.
    pub rates: Vec<Rates>,
    /// Physical errors within the last hour, of the ports that had any.
    pub recent_errors: HashMap<End, u64>,
    /// The ports that may have had more than that.
    pub undercounted: HashSet<End>,
    /// When each device that is missing was last found.
    pub last_seen: HashMap<Guid, Time>,
    /// By position in `layout.links`.
    pub troubles: HashMap<usize, Trouble>,
    pub managers: Option<Vec<Manager>>,
    /// How long the last reading of the forwarding tables took.
    pub tables_seconds: Option<f64>,
    pub findings: Vec<Finding>,
    pub skipped: Vec<Skipped>,
}

/// Each per second, between the last two sweeps.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Rates {
    pub xmit_bytes: Option<f32>,
    pub rcv_bytes: Option<f32>,
    pub xmit_packets: Option<f32>,
    pub rcv_packets: Option<f32>,
    /// Whether the rise of its errors is known.
    pub has_errors_read: bool,
}

/// The worst that is wrong with a link.
#[derive(Debug, Clone, PartialEq)]
pub struct Trouble {
    pub severity: Severity,
    pub summary: Arc<str>,
}

impl Subnet {
    /// The subnet managers, or `None` if some may be unreachable.
    pub fn all_managers(&self) -> Option<&[Manager]> {
        self.managers.as_deref().filter(|_| !self.layout.is_blind())
    }

    pub fn reading(&self, end: End) -> Option<&Reading> {
        self.counters.readings.get(self.layout.port_at(end)?)
    }

    pub fn rates(&self, end: End) -> Rates {
        self.layout.port_at(end).and_then(|at| self.rates.get(at)).copied().unwrap_or_default()
    }

    /// Physical errors within the last hour.
    pub fn errors(&self, end: End) -> Count {
        let is_all = self.rates(end).has_errors_read && !self.undercounted.contains(&end);
        Count::new(self.recent_errors.get(&end).copied().unwrap_or(0), is_all)
    }

    /// At both ends, or a lower bound. No errors at one end say nothing of the other.
    pub fn link_errors(&self, link: usize) -> Option<u64> {
        self.layout.links[link].ends.into_iter().map(|end| self.errors(end)).sum::<Count>().figure()
    }

    /// The same for the time that it was watched, to compare links by.
    pub fn watched_link_errors(&self, link: usize) -> Option<u64> {
        let is_read = self.layout.links[link].ends.iter().all(|&end| self.rates(end).has_errors_read);
        self.link_errors(link).or(is_read.then_some(0))
    }

    /// A link that is unreachable keeps the fault for which an alert still fires.
    pub fn keep_hidden_troubles(&mut self, alerts: &[Alert]) {
        let own =
            alerts.iter().filter(|alert| alert.source == self.source && alert.severity != Severity::Info);
        for alert in own.filter(|alert| alert.kind != AlertKind::TopologyChanged) {
            let ends = alert.ports.iter().map(|port| End { guid: port.guid, port: port.port });
            for link in
                ends.filter_map(|end| self.layout.link_at(end)).filter(|&link| self.layout.hides(link))
            {
                let trouble = || Trouble { severity: alert.severity, summary: alert.summary.as_str().into() };
                self.troubles.entry(link).or_insert_with(trouble);
            }
        }
    }

    /// The busier direction's share of the link's rate.
    pub fn load(&self, link: usize) -> Option<f32> {
        let link = &self.layout.links[link];
        let [a, b] = link.ends.map(|end| self.rates(end));
        let busier = a.xmit_bytes.or(b.rcv_bytes)?.max(b.xmit_bytes.or(a.rcv_bytes)?);
        Some((busier / link.rate?.bytes_per_second() as f32).min(1.0))
    }

    pub fn link_health(&self, link: usize) -> Health {
        match (self.troubles.get(&link), self.layout.links[link].state) {
            (Some(trouble), _) => trouble.severity.health(),
            (None, LinkState::Active) => Health::Ok,
            (None, LinkState::Inactive) => Health::Warning,
            (None, LinkState::Down) => Health::Error,
            (None, LinkState::Unknown) => Health::Unknown,
        }
    }

    /// What all hosts in reach send, unless that is only our own.
    pub fn bytes_per_second(&self) -> Option<f64> {
        let ports = self.layout.ports.iter().zip(&self.rates).filter(|_| !self.layout.is_blind());
        let of_hosts = ports.filter(|(end, _)| !self.layout.seen.is_switch(end.guid));
        of_hosts.filter_map(|(_, rates)| rates.xmit_bytes.map(f64::from)).reduce(|sum, rate| sum + rate)
    }
}
