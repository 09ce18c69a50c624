//! A subnet's devices and cables. Sweeps share one layout until the topology changes.

use fabric::{End, GapKind, Guid, Kind, PortState, Rate, Tiers, Topology, counters};
use foldhash::HashMap;

use crate::api::{LinkState, PortRef, Presence};

pub struct Layout {
    /// As the last sweep found it.
    pub seen: Topology,
    /// The same, with the devices and cables that have gone. Their ports have no `status`.
    pub known: Topology,
    /// By place in `known`: 0 for what is no switch, 1 for a leaf, and so on up.
    pub tiers: Vec<u8>,
    /// Those of `known`.
    pub links: Vec<Link>,
    /// Those whose counters are read.
    pub ports: Vec<End>,
    /// By `Kind`: those of `ports` that have a cable or had one, with their positions there.
    cabled_ports: [Vec<(End, u32)>; 3],
    link_places: HashMap<End, u32>,
    port_places: HashMap<End, u32>,
    /// By the machine's name in lower case.
    host_ports: HashMap<String, Vec<End>>,
}

#[derive(Debug, Clone, Copy)]
pub struct Link {
    /// The one at the higher tier first.
    pub ends: [End; 2],
    pub state: LinkState,
    pub rate: Option<Rate>,
}

impl Link {
    pub fn is_down(&self) -> bool {
        self.state == LinkState::Down
    }
}

impl Layout {
    pub fn new(seen: Topology, known: Topology) -> Self {
        let levels = Tiers::new(&known);
        let tier = |guid| if known.is_switch(guid) { levels.level(guid).min(254) as u8 + 1 } else { 0 };
        let link = |cable: fabric::Cable| {
            let [a, b] = cable.ends;
            let ends = if tier(a.guid) >= tier(b.guid) { [a, b] } else { [b, a] };
            let rate = seen.cable(a).and_then(|cable| cable.rate());
            Link { ends, state: state_of(&seen, ends), rate }
        };
        let links: Vec<_> = known.cables().map(link).collect();
        let ports = counters::all_ports(&seen);
        let mut host_ports: HashMap<_, Vec<_>> = HashMap::default();
        for (node, host) in known.nodes().iter().filter_map(|node| Some((node, node.host_name()?))) {
            host_ports.entry(host.to_lowercase()).or_default().extend(node.cabled().map(|(near, _)| near));
        }
        let mut cabled_ports: [Vec<_>; 3] = Default::default();
        for (&end, at) in ports.iter().zip(0..).filter(|&(&end, _)| known.peer(end).is_some()) {
            known
                .node(end.guid)
                .into_iter()
                .for_each(|node| cabled_ports[node.kind as usize].push((end, at)));
        }
        Self {
            cabled_ports,
            tiers: known.nodes().iter().map(|node| tier(node.guid)).collect(),
            link_places: links
                .iter()
                .zip(0..)
                .flat_map(|(link, at)| link.ends.map(|end| (end, at)))
                .collect(),
            port_places: ports.iter().copied().zip(0..).collect(),
            host_ports,
            links,
            ports,
            seen,
            known,
        }
    }

    /// The position in `links` of the cable at this port.
    pub fn link_at(&self, end: End) -> Option<usize> {
        self.link_places.get(&end).map(|&at| at as usize)
    }

    /// The position in `ports`.
    pub fn port_at(&self, end: End) -> Option<usize> {
        self.port_places.get(&end).map(|&at| at as usize)
    }

    pub fn cabled_ports(&self, kind: Kind) -> &[(End, u32)] {
        &self.cabled_ports[kind as usize]
    }

    /// The cabled ports of a machine's adapters.
    pub fn ports_of_host(&self, host: &str) -> &[End] {
        let short = host.split('.').next().unwrap_or(host);
        self.host_ports.get(&short.to_lowercase()).map_or(&[], Vec::as_slice)
    }

    /// The monitor's own cable is down, so all else is unreachable.
    pub fn is_blind(&self) -> bool {
        self.seen.origin.is_some_and(|own| !self.seen.is_switch(own.guid) && self.seen.peer(own).is_none())
    }

    pub fn is_present(&self, guid: Guid) -> bool {
        self.seen.node(guid).is_some()
    }

    pub fn presence(&self, guid: Guid) -> Presence {
        if self.is_present(guid) {
            return Presence::Present;
        }
        let cabled = || self.known.node(guid).into_iter().flat_map(|node| node.cabled());
        let is_silent = |far| self.seen.gaps.iter().any(|gap| gap.at == far && gap.kind == GapKind::Silent);
        let is_dark = |near| self.link_at(near).is_some_and(|link| self.links[link].is_down());
        if cabled().any(|(_, far)| self.is_present(far.guid) && is_silent(far)) {
            Presence::Silent
        } else if !self.is_blind() && cabled().any(|(near, _)| is_dark(near)) {
            Presence::Gone
        } else {
            // When the monitor's own port has no link, a sound switch looks like a dead one.
            Presence::Unseen
        }
    }

    /// Whether the last sweep could not look at this link. A dump shows a cable, though not its state.
    pub fn hides(&self, link: usize) -> bool {
        let Link { ends, state, .. } = self.links[link];
        state == LinkState::Unknown && self.seen.peer(ends[0]).is_none()
    }

    pub fn port_ref(&self, end: End) -> PortRef {
        PortRef { guid: end.guid, port: end.port, name: self.known.name(end.guid).into_owned() }
    }
}

fn state_of(seen: &Topology, ends: [End; 2]) -> LinkState {
    if let Some(cable) = seen.cable(ends[0]) {
        return match cable.state() {
            Some(PortState::Active) => LinkState::Active,
            Some(PortState::Init | PortState::Armed) => LinkState::Inactive,
            Some(PortState::Down) => LinkState::Down,
            None => LinkState::Unknown,
        };
    }
    // A dump has no states, and lists each cable that is up.
    let is_dark = |end: End| match seen.status(end) {
        Some(status) => !status.has_link(),
        None => seen.gaps.is_empty() && seen.node(end.guid).is_some(),
    };
    if ends.into_iter().any(is_dark) { LinkState::Down } else { LinkState::Unknown }
}
