//! Directed routes: the port to leave by at each hop.

use std::collections::{HashMap, VecDeque};

use super::{End, Guid, Topology};

#[derive(Debug, Clone, Copy)]
pub struct Route {
    ports: [u8; 63],
    hops: u8,
}

impl Route {
    pub const LOCAL: Self = Self { ports: [0; 63], hops: 0 };

    pub fn ports(&self) -> &[u8] {
        &self.ports[..self.hops.into()]
    }

    /// `None` past the longest route.
    pub fn then(mut self, port: u8) -> Option<Self> {
        *self.ports.get_mut(usize::from(self.hops))? = port;
        self.hops += 1;
        Some(self)
    }
}

/// From the origin to each device that passes requests on: the switches, and the origin itself.
#[derive(Default)]
pub struct Routes {
    to: HashMap<Guid, Route>,
    /// Both ends of a cable that is not to be used.
    avoided: Vec<End>,
}

impl Routes {
    /// The shortest ones, without the cable at `avoiding`.
    pub fn new(topology: &Topology, avoiding: Option<End>) -> Self {
        let avoided = avoiding.into_iter().chain(avoiding.and_then(|end| topology.peer(end))).collect();
        let mut routes = Self { to: HashMap::new(), avoided };
        let Some(origin) = topology.origin else { return routes };
        routes.add(origin.guid, Route::LOCAL);
        let mut pending = VecDeque::from([(origin.guid, Route::LOCAL)]);
        while let Some((guid, route)) = pending.pop_front() {
            for (near, far) in topology.node(guid).into_iter().flat_map(|node| node.cabled()) {
                if routes.passes(topology, near)
                    && topology.is_switch(far.guid)
                    && !routes.to.contains_key(&far.guid)
                    && let Some(route) = route.then(near.port)
                {
                    routes.add(far.guid, route);
                    pending.push_back((far.guid, route));
                }
            }
        }
        routes
    }

    pub fn add(&mut self, guid: Guid, route: Route) {
        self.to.insert(guid, route);
    }

    fn passes(&self, topology: &Topology, end: End) -> bool {
        !self.avoided.contains(&end) && (topology.is_switch(end.guid) || topology.origin == Some(end))
    }

    /// To the agent in charge of `end`. An adapter's port is reached only through its own cable.
    pub fn to(&self, topology: &Topology, end: End) -> Option<Route> {
        if topology.is_switch(end.guid) || topology.origin == Some(end) {
            return self.to.get(&end.guid).copied();
        }
        self.beyond(topology, topology.peer(end)?)
    }

    /// To whatever is at the other end of the cable at `end`.
    pub fn beyond(&self, topology: &Topology, end: End) -> Option<Route> {
        self.to.get(&end.guid).filter(|_| self.passes(topology, end))?.then(end.port)
    }
}
