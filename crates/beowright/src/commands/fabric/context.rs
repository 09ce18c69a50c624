//! What the subcommands share: the cluster file if there is one, names, and the way to the fabric.

use std::{
    collections::HashSet,
    path::Path,
    time::{Duration, Instant},
};

use connection::Error;
use fabric::{Access, Depth, Guid, Kind, Limits, NameMap, Session, Snapshot, Topology};
use protocol::Problem;
use spec::Cluster;

use super::failed;
use crate::{
    cli::{Global, fabric::Source},
    commands::{any_names, bad_input},
    output::{self, Ending},
};

const GAPS_NAMED: usize = 10;

pub struct Context<'a> {
    pub global: &'a Global,
    pub source: &'a Source,
    pub cluster: Option<Cluster>,
    pub names: NameMap,
}

impl<'a> Context<'a> {
    /// A faulty cluster file stops only a command that rests on it.
    pub fn new(global: &'a Global, source: &'a Source, rests_on_the_file: bool) -> Result<Self, Error> {
        let is_default = global.file == Path::new("cluster.toml");
        let read = || spec::read(&global.file)?.parse();
        let cluster = match (!is_default || global.file.exists()).then(read).transpose() {
            Err(error) if is_default && !rests_on_the_file => {
                output::warn(&format!("going on without cluster.toml: {}", error.message()));
                None
            }
            cluster => cluster.map_err(bad_input)?,
        };
        let map = source
            .node_name_map
            .as_ref()
            .or(cluster.as_ref().and_then(|cluster| cluster.infiniband.node_name_map.as_ref()));
        let names = map.map(|path| NameMap::read(path)).transpose().map_err(failed)?.unwrap_or_default();
        Ok(Self { global, source, cluster, names })
    }

    pub fn session(&self) -> Result<Session, Error> {
        let source = self.source;
        if source.from.is_some() {
            return Err(Error::Usage(Problem::new(
                "this needs the live fabric, not a saved topology",
                "leave --from out",
            )));
        }
        let (window, per_device, retries) = (source.window, source.per_device, source.retries);
        let access = Access {
            simulator: source.sim.clone().filter(|name| !name.is_empty()),
            adapter: source.adapter.clone(),
            port: source.adapter_port,
            m_key: source.m_key_file.as_deref().map(m_key).transpose()?.unwrap_or(0),
            limits: Limits {
                window,
                per_device,
                retries,
                timeout: Duration::from_millis(source.mad_timeout.into()),
            },
        };
        Session::open(&access).map_err(failed)
    }

    /// Runs a step, and accounts for it under `--stats`.
    pub fn step<T>(
        &self,
        name: &str,
        session: &mut Session,
        step: impl FnOnce(&mut Session) -> Result<T, fabric::Error>,
    ) -> Result<T, Error> {
        let (started, sent) = (Instant::now(), session.sent());
        let log = activity::Step::begin(name);
        let outcome = step(session).map_err(failed)?;
        log.end(format_args!("{} MADs", session.sent() - sent));
        if self.source.stats {
            output::tell(&format!(
                "{name}: {} MADs in {:.3} s",
                session.sent() - sent,
                started.elapsed().as_secs_f64()
            ));
        }
        Ok(outcome)
    }

    pub fn discover(&self, session: &mut Session, depth: Depth) -> Result<Topology, Error> {
        let mut topology = self.step("discovery", session, |session| fabric::discover(session, depth))?;
        self.names.apply(&mut topology);
        Ok(topology)
    }

    pub fn read(&self, path: &Path) -> Result<Snapshot, Error> {
        let _step = activity::Step::begin(format_args!("read {}", path.display()));
        let mut snapshot = Snapshot::read(path).map_err(failed)?;
        self.names.apply(&mut snapshot.topology);
        Ok(snapshot)
    }

    /// Saved or live.
    pub fn topology(&self, depth: Depth) -> Result<Topology, Error> {
        match &self.source.from {
            Some(path) => Ok(self.read(path)?.topology),
            None => self.discover(&mut self.session()?, depth),
        }
    }

    /// The devices that an argument and `-w` name; `None` if there is neither.
    pub fn chosen(&self, topology: &Topology, device: Option<&str>) -> Result<Option<HashSet<Guid>>, Error> {
        let found = device.map(|text| topology.find_all(text)).transpose().map_err(failed)?;
        let mut chosen: Option<HashSet<_>> =
            found.map(|found| found.iter().map(|(node, _)| node.guid).collect());
        let Some(range) = &self.global.nodes else { return Ok(chosen) };
        let names = any_names(range, self.cluster.as_ref())?;
        let (wanted, mut seen): (HashSet<_>, _) =
            (names.iter().map(|name| name.to_lowercase()).collect(), HashSet::new());
        for adapter in topology.of_kind(Kind::Host) {
            if let Some(name) =
                adapter.host_name().map(str::to_lowercase).filter(|name| wanted.contains(name))
            {
                chosen.get_or_insert_default().insert(adapter.guid);
                seen.insert(name);
            }
        }
        let absent = nodeset::fold(names.iter().filter(|name| !seen.contains(&name.to_lowercase())));
        if !absent.is_empty() {
            return Err(Error::Usage(Problem::new(
                format!("no adapter on the fabric belongs to {absent}"),
                "`beowright fabric hosts` lists them",
            )));
        }
        Ok(chosen)
    }
}

/// Says what is missing from a topology. A partial result is a failure.
pub fn completeness(topology: &Topology) -> Ending {
    for &gap in topology.gaps.iter().take(GAPS_NAMED) {
        output::warn(&format!("the picture is incomplete: {}", topology.describe_gap(gap)));
    }
    if topology.gaps.len() > GAPS_NAMED {
        output::warn(&format!(
            "and so on, in {} places; `beowright fabric check` finds the cause",
            topology.gaps.len()
        ));
    }
    let own = topology
        .origin
        .filter(|&end| end.port > 0 && topology.status(end).is_some_and(|status| !status.has_link()));
    own.inspect(|&end| {
        output::warn(&format!("{} has no link, so nothing else can be seen from it", topology.label(end)))
    });
    // `--local` looks at one port, and follows no cable.
    let is_linked =
        |end: fabric::End| end.port > 0 && topology.status(end).is_some_and(|status| status.has_link());
    let has_link = topology.cables().next().is_some() || topology.origin.is_some_and(is_linked);
    if !has_link && own.is_none() && topology.gaps.is_empty() {
        output::warn("no fabric was seen: the port that looked has no link");
    }
    Ending::fine_if(topology.gaps.is_empty() && own.is_none() && has_link)
}

pub fn m_key(path: &Path) -> Result<u64, Error> {
    // The report itself could quote the key.
    let refuse = |cause: &str| {
        Error::Usage(Problem::new(
            format!("--m-key-file {}: {cause}", path.display()),
            "write the key alone in it, as 0x and hex digits",
        ))
    };
    let text = spec::read_text(path).map_err(|error| refuse(error.message()))?;
    let key = match text.trim().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.trim().parse(),
    };
    key.map_err(|_| refuse("it holds no 64-bit number"))
}
