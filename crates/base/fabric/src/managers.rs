//! Subnet managers: who they are, and a request for a sweep.

use std::{
    cmp::Reverse,
    thread,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use crate::{
    End, Error, Route, Routes, Session, Topology,
    mad::{Field, Request, attribute, port_info::Capabilities},
};

const SWEEP_PATIENCE: Duration = Duration::from_secs(10);

/// A port that says that a subnet manager runs on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manager {
    pub end: End,
    /// `None` if the manager does not answer.
    pub info: Option<Info>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Info {
    pub role: Role,
    /// From 0 to 15. The highest becomes master.
    pub priority: u8,
    /// Rises as the manager works.
    pub activity: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Inactive,
    Discovering,
    Standby,
    Master,
}

impl Info {
    fn read(data: &[u8]) -> Self {
        let role = match Field::at(164, 4).get(data) {
            1 => Role::Discovering,
            2 => Role::Standby,
            3 => Role::Master,
            _ => Role::Inactive,
        };
        Self { role, priority: Field::at(160, 4).byte(data), activity: Field::at(128, 32).get(data) as u32 }
    }
}

impl Manager {
    pub fn is(&self, role: Role) -> bool {
        self.info.is_some_and(|info| info.role == role)
    }

    pub fn role_name(&self) -> &'static str {
        self.info
            .map_or("silent", |info| ["inactive", "discovering", "standby", "master"][info.role as usize])
    }

    /// Such as `head1 mlx5_0 port 1: master, priority 14`.
    pub fn describe(&self, topology: &Topology) -> String {
        let priority = self.info.map(|info| format!(", priority {}", info.priority)).unwrap_or_default();
        format!("{}: {}{priority}", topology.label(self.end), self.role_name())
    }
}

/// The master first, then the standbys in the order in which they would take over.
pub fn list(session: &mut Session, topology: &Topology) -> Result<Vec<Manager>, Error> {
    let (routes, mut managers) = (Routes::new(topology, None), Vec::new());
    let ports = topology
        .addressable_ports()
        .filter(|(_, port)| port.status.is_some_and(|status| status.runs_manager));
    session.ask_all(
        ports.filter_map(|(end, _)| Some((end, routes.to(topology, end)?))).enumerate(),
        |(_, route)| Request::directed(route, attribute::SM_INFO, 0),
        |(end, _), reply| managers.push(Manager { end, info: reply.ok().map(Info::read) }),
    )?;
    managers
        .sort_by_key(|manager| (Reverse(manager.info.map(|info| (info.role, info.priority))), manager.end));
    Ok(managers)
}

/// `None` if no subnet manager answers at this port.
pub fn ask(session: &mut Session, topology: &Topology, end: End) -> Result<Option<Info>, Error> {
    let Some(route) = Routes::new(topology, None).to(topology, end) else { return Ok(None) };
    Ok(session.ask(Request::directed(&route, attribute::SM_INFO, 0))?.ok().map(|data| Info::read(&data)))
}

/// Asks the master for a heavy sweep, and returns how many datagrams it has sent once that is under way.
///
/// No attribute asks for a sweep. A master makes one when a port reports a change, so ours reports one.
pub fn ask_for_sweep(session: &mut Session, topology: &Topology, master: &Manager) -> Result<u32, Error> {
    let by_hand = |cause: &str| {
        let next = format!("send SIGHUP to opensm on {}", topology.unique_name(master.end.guid));
        Error::failed(cause, next)
    };
    let unreachable = || by_hand("the master has not yet given this port a LID, so no request can reach it");
    let origin = topology.origin.ok_or_else(unreachable)?;
    let (own_lid, master_lid) = topology.lid(origin).zip(topology.lid(master.end)).ok_or_else(unreachable)?;
    let route = Routes::new(topology, None).to(topology, master.end).ok_or_else(unreachable)?;
    let activity = |session: &mut Session| {
        let reply = session.ask(Request::directed(&route, attribute::SM_INFO, 0))?;
        reply.map(|data| Info::read(&data).activity).map_err(|_| by_hand("the master has stopped answering"))
    };
    let own = session.ask(Request::directed(&Route::LOCAL, attribute::PORT_INFO, origin.port.into()))?;
    let capabilities =
        Capabilities::read(&own.map_err(|_| by_hand("the local adapter has stopped answering"))?);

    let before = activity(session)?;
    session.tell(Request::trap(master_lid, &capabilities_notice(own_lid, capabilities)))?;
    // A heavy sweep asks every device several things, and a light one asks each switch one.
    let (enough, started) = (2 * topology.nodes().len() as u32, Instant::now());
    for polls in 1.. {
        thread::sleep(Duration::from_millis(100));
        let sent = activity(session)?.wrapping_sub(before).saturating_sub(polls);
        if sent >= enough {
            return Ok(sent);
        }
        if started.elapsed() > SWEEP_PATIENCE {
            break;
        }
    }
    Err(by_hand("the master shows no sign of a sweep; its `sweep_on_trap` may be off"))
}

/// Trap 144, with the capabilities that the port has anyway.
fn capabilities_notice(lid: u16, capabilities: Capabilities) -> [u8; 64] {
    const GENERIC_AND_INFORMATIONAL: u64 = 0x84;
    const FROM_AN_ADAPTER: u64 = 1;
    let mut notice = [0; 64];
    Field::at(0, 8).set(&mut notice, GENERIC_AND_INFORMATIONAL);
    Field::at(8, 24).set(&mut notice, FROM_AN_ADAPTER);
    Field::at(32, 16).set(&mut notice, 144);
    Field::at(48, 16).set(&mut notice, lid.into());
    Field::at(96, 16).set(&mut notice, lid.into());
    Field::at(128, 32).set(&mut notice, capabilities.mask.into());
    notice
}
