//! Asks the fabric, or reads the file that stands for it.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Instant, SystemTime},
};

use fabric::{
    Access, Depth, Error, NameMap, Node, Physical, PortState, Session, Snapshot, Topology,
    counters::{self, Reading, Sweep, Sweeper},
    managers::{self, Manager},
    tables::{Routing, Tables},
    transport::{LocalPort, local_ports},
};

use super::{
    SweepResult,
    steady::{self, Stages},
};
use crate::{
    secret,
    settings::Origin,
    status::{Layout, Routes},
};

/// The tables cost more than a sweep, so they are read only this often while nothing changes.
const SWEEPS_PER_TABLES: u32 = 20;
/// In the store's folder: the port that was chosen where no adapter is named.
const PORT_FILE: &str = "default-port";

pub enum Reader {
    Live(Box<Live>),
    Saved(Box<Saved>),
}

pub struct Live {
    access: Access,
    /// The port that was chosen, where `access` leaves a choice. Another one may be on another fabric.
    chosen: Option<String>,
    /// Keeps `chosen` over a restart.
    port_file: Option<PathBuf>,
    session: Option<Session>,
    sweeper: Sweeper,
    /// Of the last sweep.
    counters: Arc<Sweep>,
    tables: Option<LastTables>,
}

struct LastTables {
    layout: Arc<Layout>,
    routing: Routing,
    seconds: f64,
    /// How many sweeps lie between readings. It doubles from 1 after a change, while the routes settle.
    pause: u32,
    sweeps_since: u32,
}

pub struct Saved {
    path: PathBuf,
    changed: Option<SystemTime>,
    topology: Topology,
    counters: Arc<Sweep>,
}

impl Reader {
    /// A file must be sound at the start. A fabric may come later.
    pub fn new(origin: &Origin, names: &NameMap, state: &Path) -> Result<Self, Error> {
        Ok(match origin {
            Origin::Live(access) => Self::Live(Box::new(Live::new(access, state))),
            Origin::Saved(path) => Self::Saved(Box::new(Saved::read(path.clone(), names)?)),
        })
    }

    /// `last` is the layout of the last sweep.
    pub fn sweep(&mut self, names: &NameMap, last: Option<&Layout>) -> Result<SweepResult, Error> {
        match self {
            Self::Live(live) => live.sweep(names, last),
            Self::Saved(saved) => {
                if modified(&saved.path) != saved.changed {
                    **saved = Saved::read(saved.path.clone(), names)?;
                }
                let (topology, counters) = (saved.topology.clone(), saved.counters.clone());
                Ok(SweepResult { topology, counters, managers: None, routing: None, tables_seconds: None })
            }
        }
    }

    /// Reads the forwarding tables if that is due. A failure shows in the next sweep.
    pub fn routes(&mut self, layout: &Arc<Layout>) -> Option<Routes> {
        let Self::Live(live) = self else { return None };
        let has_read_before = live.tables.is_some();
        let last = live.tables.as_mut().filter(|last| Arc::ptr_eq(&last.layout, layout));
        let earlier = last.map(|last| {
            last.sweeps_since += 1;
            (last.sweeps_since >= last.pause, last.pause, &last.routing)
        });
        if earlier.is_some_and(|(is_due, ..)| !is_due) {
            return None;
        }
        let (started, seen) = (Instant::now(), &layout.seen);
        let ports =
            seen.nodes().iter().filter(|node| node.is_in_a_machine()).flat_map(Node::addressable_ports);
        let tables =
            Tables::read(live.session.as_mut()?, seen, ports.flat_map(|(_, port)| port.lids())).ok()?;
        let routing = Routing::of(&tables, seen);
        let pause = match earlier {
            Some((_, pause, before)) if *before == routing && !routing.flaws.is_empty() => {
                (2 * pause).min(SWEEPS_PER_TABLES)
            }
            _ if !routing.flaws.is_empty() => 1,
            // The subnet manager may not have dealt with the change yet.
            None if has_read_before => 2,
            _ => SWEEPS_PER_TABLES,
        };
        let seconds = started.elapsed().as_secs_f64();
        live.tables = Some(LastTables { layout: layout.clone(), routing, seconds, pause, sweeps_since: 0 });
        Some(Routes::new(layout.clone(), tables))
    }
}

impl Live {
    fn new(access: &Access, state: &Path) -> Self {
        let is_default = access.simulator.is_none() && access.adapter.is_none();
        let port_file = is_default.then(|| state.join(PORT_FILE));
        let remembered = port_file.as_ref().and_then(|path| fs::read_to_string(path).ok());
        Self {
            access: access.clone(),
            chosen: remembered.map(|line| line.trim().to_owned()),
            port_file,
            session: None,
            sweeper: Sweeper::default(),
            counters: Arc::default(),
            tables: None,
        }
    }

    fn open(&mut self) -> Result<Session, Error> {
        let mut access = self.access.clone();
        if access.simulator.is_none()
            && let Some(local) = self.keep_to(local_ports())
        {
            (access.adapter, access.port) = (Some(local.adapter), Some(local.port));
        }
        Session::open(&access)
    }

    /// Chooses one of these ports, and remembers it.
    fn keep_to(&mut self, ports: Vec<LocalPort>) -> Option<LocalPort> {
        let local = choose(ports, &self.access, self.chosen.as_deref())?;
        let name = port_name(&local);
        if let Some(path) = &self.port_file
            && (self.chosen.as_ref() != Some(&name) || !path.exists())
        {
            // A full disk must not stop the sweeps, and the store raises its own alert.
            let _ = secret::write(path, &name);
        }
        self.chosen = Some(name);
        Some(local)
    }

    fn sweep(&mut self, names: &NameMap, last: Option<&Layout>) -> Result<SweepResult, Error> {
        // After an error, the next sweep starts with a new session.
        let mut session = self.session.take().map_or_else(|| self.open(), Ok)?;
        let mut stages = Asking { session: &mut session, sweeper: &mut self.sweeper, names };
        let (topology, managers, counters) =
            steady::sweep(&mut stages, last.map(|last| &last.seen), &self.counters)?;
        self.counters = Arc::new(counters);
        self.session = Some(session);
        Ok(SweepResult {
            routing: self
                .tables
                .as_ref()
                .filter(|last| last.layout.seen == topology)
                .map(|last| last.routing.clone()),
            tables_seconds: self.tables.as_ref().map(|last| last.seconds),
            counters: self.counters.clone(),
            managers: Some(managers),
            topology,
        })
    }
}

struct Asking<'a> {
    session: &'a mut Session,
    sweeper: &'a mut Sweeper,
    names: &'a NameMap,
}

impl Stages for Asking<'_> {
    fn walk(&mut self) -> Result<Topology, Error> {
        let mut topology = fabric::discover(self.session, Depth::Ports)?;
        self.names.apply(&mut topology);
        Ok(topology)
    }

    fn read(&mut self, topology: &Topology) -> Result<(Vec<Manager>, Sweep), Error> {
        let managers = managers::list(self.session, topology)?;
        Ok((managers, self.sweeper.sweep(self.session, topology, &counters::all_ports(topology))?))
    }
}

fn port_name(local: &LocalPort) -> String {
    format!("{}:{}", local.adapter, local.port)
}

/// The earlier port while it exists, else the first active one, else the first with a link.
fn choose(ports: Vec<LocalPort>, access: &Access, earlier: Option<&str>) -> Option<LocalPort> {
    let is_earlier = |local: &LocalPort| earlier.is_some_and(|name| name == port_name(local));
    let fits = |local: &LocalPort| {
        local.is_infiniband
            && access.adapter.as_ref().is_none_or(|name| *name == local.adapter)
            && access.port.is_none_or(|number| number == local.port)
            && (is_earlier(local) || local.state == PortState::Active || local.physical == Physical::LinkUp)
    };
    ports.into_iter().filter(fits).min_by_key(|local| (!is_earlier(local), local.state != PortState::Active))
}

impl Saved {
    fn read(path: PathBuf, names: &NameMap) -> Result<Self, Error> {
        let changed = modified(&path);
        let Snapshot { mut topology, counters } = Snapshot::read(&path)?;
        names.apply(&mut topology);
        topology.sort();
        let readings = counters.map(|sweep| {
            let mut saved: HashMap<_, _> =
                sweep.readings.into_iter().map(|reading| (reading.end, reading)).collect();
            let blank = |end| Reading { end, time: 0.0, counters: Default::default(), failure: None };
            counters::all_ports(&topology)
                .into_iter()
                .map(|end| saved.remove(&end).unwrap_or(blank(end)))
                .collect()
        });
        Ok(Self {
            path,
            changed,
            topology,
            counters: Arc::new(Sweep { readings: readings.unwrap_or_default() }),
        })
    }
}

/// `None` for a pipe, which can be read only once.
fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok().filter(|file| file.is_file())?.modified().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn port(adapter: &str, state: PortState) -> LocalPort {
        let physical = if state == PortState::Down { Physical::Disabled } else { Physical::LinkUp };
        LocalPort {
            adapter: adapter.into(),
            port: 1,
            state,
            physical,
            is_infiniband: true,
            device: PathBuf::new(),
        }
    }

    #[test]
    fn a_restart_keeps_to_a_port_that_is_down() {
        let state = tempfile::tempdir().unwrap();
        let after_start = |ports: Vec<LocalPort>| {
            Live::new(&Access::default(), state.path()).keep_to(ports).map(|local| local.adapter)
        };
        assert_eq!(
            after_start(vec![port("a", PortState::Active), port("b", PortState::Active)]).unwrap(),
            "a"
        );
        assert_eq!(after_start(Vec::new()), None);
        assert_eq!(after_start(vec![port("a", PortState::Down), port("b", PortState::Active)]).unwrap(), "a");
        assert_eq!(after_start(vec![port("b", PortState::Active)]).unwrap(), "b");
        assert_eq!(after_start(vec![port("a", PortState::Active), port("b", PortState::Down)]).unwrap(), "b");
    }

    #[test]
    fn the_port_that_was_chosen_is_kept_while_it_exists() {
        let chosen = |ports: &[(&str, PortState)], earlier: Option<&str>| {
            let ports = ports.iter().map(|&(adapter, state)| port(adapter, state)).collect();
            let earlier = earlier.map(|adapter| format!("{adapter}:1"));
            choose(ports, &Access::default(), earlier.as_deref()).map(|local| local.adapter)
        };
        assert_eq!(chosen(&[("a", PortState::Down)], None), None);
        assert_eq!(chosen(&[("a", PortState::Init), ("b", PortState::Active)], None).unwrap(), "b");
        assert_eq!(chosen(&[("a", PortState::Active), ("b", PortState::Down)], Some("b")).unwrap(), "b");
        assert_eq!(chosen(&[("a", PortState::Active)], Some("b")).unwrap(), "a");
    }
}
