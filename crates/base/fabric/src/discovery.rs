//! Walks the fabric by directed route, which needs no subnet manager.

use std::collections::HashMap;

use crate::{
    End, Error, Failure, Gap, GapKind, Route, Routes, Session, Speed, Topology,
    mad::{
        Request, attribute,
        node_info::{self, NodeInfo},
        port_info::{self, Capabilities},
    },
    session::{Job, Queue},
};

/// How much to ask.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Only the device that we are on. Nothing leaves it.
    Local,
    /// All devices and cables. A cable between switches is read at one end, so the other has no `status`.
    Cables,
    /// Every port, as it takes to judge a link.
    Ports,
}

/// The subnet, or as much of it as answers; `Topology::gaps` says where the rest is.
pub fn discover(session: &mut Session, depth: Depth) -> Result<Topology, Error> {
    let first = walk(session, depth)?;
    // A cable that is pulled or moved meanwhile spoils the routes through it. A second walk finds new ones.
    let may_have_changed =
        first.gaps.iter().any(|gap| matches!(gap.kind, GapKind::Unread | GapKind::Duplicate(_)));
    if !may_have_changed {
        return Ok(first);
    }
    let second = walk(session, depth)?;
    Ok(if second.gaps.len() <= first.gaps.len() { second } else { first })
}

fn walk(session: &mut Session, depth: Depth) -> Result<Topology, Error> {
    let reply = session.ask(Request::directed(&Route::LOCAL, attribute::NODE_INFO, 0))?;
    let local = reply.ok().and_then(|data| NodeInfo::read(&data)).ok_or_else(|| {
        Error::failed(
            "the local adapter does not answer management requests",
            "if the subnet has an M_Key, give it with --m-key-file; else look for the adapter's errors in `dmesg`",
        )
    })?;
    let mut walk = Walk {
        depth,
        topology: Topology::default(),
        routes: Routes::default(),
        capabilities: HashMap::new(),
    };
    let mut queue = Queue::default();
    walk.topology.origin = Some(End { guid: local.guid, port: local.port });
    walk.routes.add(local.guid, Route::LOCAL);
    walk.meet(&local, &mut queue);
    session.run(&mut walk, queue)?;

    let mut topology = walk.topology;
    // A cable may have been found from its other end after all.
    let gaps = std::mem::take(&mut topology.gaps).into_iter();
    topology.gaps =
        gaps.filter(|gap| gap.kind != GapKind::Silent || topology.peer(gap.at).is_none()).collect();
    topology.sort();
    topology.gaps.dedup();
    Ok(topology)
}

struct Walk {
    depth: Depth,
    topology: Topology,
    routes: Routes,
    /// Of adapters' ports, and of each switch's port 0.
    capabilities: HashMap<End, Capabilities>,
}

#[derive(Clone, Copy)]
struct Task {
    place: usize,
    end: End,
    step: Step,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Description,
    SwitchInfo,
    Port,
    /// An adapter's port once more, now that its capabilities are known.
    PortInFull,
    MellanoxPort,
    /// Who is at the other end?
    Neighbour,
    /// Nobody said. Is the link still there?
    PortAgain,
}

impl Job<Task> for Walk {
    fn request(&mut self, &Task { end, step, .. }: &Task) -> Option<Request> {
        let (attribute, modifier) = match step {
            Step::Description => (attribute::NODE_DESCRIPTION, 0),
            Step::SwitchInfo => (attribute::SWITCH_INFO, 0),
            Step::Port if self.takes_rate_from_peer(end) => return None,
            Step::Port | Step::PortInFull | Step::PortAgain => {
                (attribute::PORT_INFO, self.capabilities_of(end).unwrap_or_default().modifier(end.port))
            }
            Step::MellanoxPort => (attribute::MELLANOX_PORT_INFO, end.port.into()),
            Step::Neighbour if self.topology.peer(end).is_some() => return None,
            Step::Neighbour => {
                let route = self.routes.beyond(&self.topology, end);
                self.topology.gaps.extend(route.is_none().then_some(Gap { at: end, kind: GapKind::TooFar }));
                return Some(Request::directed(&route?, attribute::NODE_INFO, 0));
            }
        };
        Some(Request::directed(&self.routes.to(&self.topology, end)?, attribute, modifier))
    }

    fn finish(&mut self, task: Task, reply: Result<&[u8], Failure>, queue: &mut Queue<Task>) {
        let node = self.topology.node_at_mut(task.place);
        match (task.step, reply) {
            (Step::Description, Ok(data)) => node.description = node_info::description(data),
            (Step::SwitchInfo, Ok(data)) => node_info::read_switch_info(data, node),
            (Step::Port | Step::PortInFull | Step::PortAgain, Ok(data)) => self.read_port(task, data, queue),
            (Step::MellanoxPort, Ok(data)) => {
                port_info::read_mellanox(data, &mut node.ports[usize::from(task.end.port)])
            }
            (Step::MellanoxPort, Err(Failure::Refused(_))) => {}
            (Step::Neighbour, reply) => {
                match reply.ok().and_then(NodeInfo::read).filter(|info| info.port > 0) {
                    Some(info) => self.connect(task.end, &info, queue),
                    None => queue.push_first(task.place, Task { step: Step::PortAgain, ..task }),
                }
            }
            (_, Err(_)) => {
                self.topology.gaps.push(Gap { at: End { port: 0, ..task.end }, kind: GapKind::Unread })
            }
        }
    }

    fn passes_through(&self, task: &Task) -> bool {
        task.step == Step::Neighbour
    }
}

impl Walk {
    fn capabilities_of(&self, end: End) -> Option<Capabilities> {
        let port = if self.topology.is_switch(end.guid) { 0 } else { end.port };
        self.capabilities.get(&End { port, ..end }).copied()
    }

    /// Not at QDR, which this end may know to be FDR10.
    fn takes_rate_from_peer(&mut self, end: End) -> bool {
        if self.depth != Depth::Cables || !self.topology.is_switch(end.guid) {
            return false;
        }
        let known = self.topology.peer(end).filter(|far| self.topology.is_switch(far.guid));
        let rate =
            known.and_then(|far| self.topology.port(far)?.rate).filter(|rate| rate.speed != Speed::Qdr);
        rate.zip(self.topology.port_mut(end)).map(|(rate, port)| port.rate = Some(rate)).is_some()
    }

    /// For a new device, or a new port of a known adapter.
    fn meet(&mut self, info: &NodeInfo, queue: &mut Queue<Task>) {
        let known = self.topology.place(info.guid);
        let place = known.unwrap_or_else(|| self.topology.add(info.node()));
        let node = self.topology.node_at_mut(place);
        let end = node.end(if node.is_switch() { 0 } else { info.port });
        node.ports[usize::from(end.port)].guid = Some(info.port_guid);
        let steps =
            [(Step::Port, true), (Step::Description, known.is_none()), (Step::SwitchInfo, node.is_switch())];
        for (step, _) in steps.into_iter().filter(|(_, is_wanted)| *is_wanted) {
            queue.push(place, Task { place, end, step });
        }
    }

    fn connect(&mut self, near: End, info: &NodeInfo, queue: &mut Queue<Task>) {
        let far = End { guid: info.guid, port: info.port };
        let known = self.topology.node(far.guid);
        let is_another = known.is_some_and(|node| {
            (node.kind, node.port_count()) != (info.kind, info.ports)
                || self.topology.peer(far).is_some_and(|peer| peer != near)
        });
        match self.topology.peer(near) {
            Some(peer) if peer == far => return,
            // Meanwhile, a device with our GUID was taken for us.
            Some(peer) => return self.topology.gaps.push(Gap { at: peer, kind: GapKind::Duplicate(near) }),
            None if is_another => {
                return self.topology.gaps.push(Gap { at: near, kind: GapKind::Duplicate(far) });
            }
            None => {}
        }
        if known.is_none_or(|node| !node.is_switch()) {
            self.meet(info, queue);
            let route = self.routes.beyond(&self.topology, near);
            if let Some(route) = route.filter(|_| self.topology.is_switch(far.guid)) {
                self.routes.add(far.guid, route);
            }
        }
        self.topology.connect(near, far);
    }

    fn read_port(&mut self, task: Task, data: &[u8], queue: &mut Queue<Task>) {
        let Task { place, end, step } = task;
        let is_origin = self.topology.origin == Some(end);
        let capabilities = self.capabilities_of(end).unwrap_or_else(|| Capabilities::read(data));
        let node = self.topology.node_at_mut(place);
        let (is_switch, has_mellanox_info) = (node.is_switch(), port_info::has_mellanox_info(node));
        let is_addressable = !is_switch || end.port == 0;
        if is_addressable {
            self.capabilities.insert(end, capabilities);
        }
        if !is_switch && step == Step::Port && capabilities.has_left_out_speeds(data) {
            return queue.push_first(place, Task { step: Step::PortInFull, ..task });
        }
        let port = &mut node.ports[usize::from(end.port)];
        port_info::read(data, capabilities, is_addressable, port);
        let (rate, has_link) = (port.rate, port.status.is_some_and(|status| status.has_link()));
        let is_explored = port.peer.is_some();

        if is_switch && end.port == 0 {
            node.outer_ports().for_each(|(end, _)| queue.push(place, Task { place, end, step }));
        } else if has_link && step == Step::PortAgain {
            self.topology.gaps.push(Gap { at: end, kind: GapKind::Silent });
        } else if has_link {
            if has_mellanox_info && rate.is_some_and(|rate| rate.speed == Speed::Qdr) {
                queue.push(place, Task { step: Step::MellanoxPort, ..task });
            }
            if self.depth != Depth::Local && (is_switch || is_origin) && !is_explored {
                queue.push(place, Task { step: Step::Neighbour, ..task });
            }
        }
    }
}
