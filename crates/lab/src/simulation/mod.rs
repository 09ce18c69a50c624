//! A simulated InfiniBand fabric: ibsim, with real OpenSM as master and standby. It needs no root.

mod faults;
mod net;
mod processes;
mod simulator;

use std::{
    fs,
    path::{Path, PathBuf},
};

use fabric::{Depth, Kind, Topology};
pub use faults::{Fault, inject};
pub use net::Shape;
use serde::Serialize;
pub(crate) use simulator::raise_counters;
use simulator::{Manager, Simulator};

use crate::{
    error::{Context, Error},
    namespace,
    node::console,
    state::Lab,
    tool, user_dir,
};

/// The file that names the lab's node in whose network the simulator is.
const ON_NODE: &str = "on-node";
/// The file that lists the hosts of the subnet managers. If it is empty, they are the first two.
const MANAGERS: &str = "managers";

#[derive(Debug, Clone, Serialize)]
pub struct FabricReport {
    pub dir: PathBuf,
    /// For `fabric --sim`, and the standard tools' IBSIM_SOCKNAME.
    pub sim: String,
    /// The one node that can reach it. `None` is this machine.
    pub on: Option<String>,
    pub switches: usize,
    pub hosts: usize,
    pub links: usize,
    /// What the simulator cannot show.
    pub left_out: Vec<String>,
}

/// Replaces the folder's simulated fabric, if it has one, and returns when the subnet is up.
pub fn up(
    dir: &Path,
    shape: &Shape,
    on: Option<&str>,
    progress: &mut dyn FnMut(&str),
) -> Result<FabricReport, Error> {
    let (topology, managers) = shape.topology()?;
    let (topology, left_out) = net::simulable(topology)?;
    let dir = user_dir::resolve(dir)?;
    let simulator = Simulator::of(&dir);
    if simulator.folder.symlink_metadata().is_ok() && !simulator.is_ours() {
        let cause =
            format!("{} was not written by this lab, which would replace it", simulator.folder.display());
        return Err(Error::input(cause, "name another folder with --dir"));
    }
    on.map(|node| enter(&dir, node)).transpose()?;
    start(&simulator, &topology, &managers, on, progress)?;
    Ok(FabricReport { left_out, ..report(dir, &simulator, &topology) })
}

/// Starts the same fabric afresh.
pub fn mend(dir: &Path, progress: &mut dyn FnMut(&str)) -> Result<FabricReport, Error> {
    let dir = user_dir::resolve(dir)?;
    let simulator = Simulator::existing(&dir)?;
    let (topology, _) = net::simulable(simulator.net()?)?;
    let on = follow(&dir, &simulator)?;
    let managers = fs::read_to_string(simulator.folder.join(MANAGERS)).unwrap_or_default();
    let managers: Vec<_> = managers.lines().map(str::to_owned).collect();
    start(&simulator, &topology, &managers, on.as_deref(), progress)?;
    Ok(report(dir, &simulator, &topology))
}

/// ibsim's sockets belong to one network namespace. This thread moves there for good, with all that it starts.
fn enter(dir: &Path, node: &str) -> Result<(), Error> {
    let lab = Lab::in_dir(dir)?;
    let found = lab.node(node)?;
    if found.machine.vm.is_some() {
        return Err(Error::input(
            "a virtual machine cannot reach a simulator",
            "leave --on out, or use containers",
        ));
    }
    let (network, _) = console::find(&lab.home(), found).ok_or_else(|| {
        Error::input(format!("{node} is off"), format!("run `beowright lab power {node} on`"))
    })?;
    namespace::enter_network(&network)
}

fn node_of(simulator: &Simulator) -> Option<String> {
    fs::read_to_string(simulator.folder.join(ON_NODE)).ok()
}

/// Goes to where a simulator was started.
fn follow(dir: &Path, simulator: &Simulator) -> Result<Option<String>, Error> {
    node_of(simulator).map(|node| enter(dir, &node).map(|()| node)).transpose()
}

/// Returns whether there was one.
pub(crate) fn down(dir: &Path) -> Result<bool, Error> {
    let simulator = Simulator::of(dir);
    let (ran, has_files) = (processes::stop(&simulator.id, |_| true)?, simulator.is_ours());
    if has_files {
        tool::remove(&simulator.folder)?;
        let _ = fs::remove_dir(dir);
    }
    Ok(ran || has_files)
}

fn start(
    simulator: &Simulator,
    topology: &Topology,
    managers: &[String],
    on: Option<&str>,
    progress: &mut dyn FnMut(&str),
) -> Result<(), Error> {
    processes::require()?;
    processes::stop(&simulator.id, |_| true)?;
    tool::remove(&simulator.folder)?;
    fs::create_dir_all(&simulator.folder).at("create", &simulator.folder)?;
    on.map(|node| tool::replace_file(&simulator.folder.join(ON_NODE), node)).transpose()?;
    tool::replace_file(&simulator.folder.join(MANAGERS), managers.join("\n"))?;
    let seat_of = |name: &String| net::seats(topology).find(|node| node.host_name() == Some(name));
    let mut seats: Vec<_> = managers.iter().filter_map(seat_of).collect();
    if seats.is_empty() {
        seats.extend(net::seats(topology));
    }
    let mut steps = || {
        progress("starting ibsim");
        simulator.start(topology)?;
        progress("waiting for OpenSM to bring the subnet up");
        seats.first().map_or(Ok(()), |node| simulator.start_manager(Manager::Master, node))?;
        // A file may have parts that are not connected to the master's.
        let reached = fabric::discover(&mut simulator.session()?, Depth::Cables)?;
        let standby = seats.iter().skip(1).find(|node| reached.node(node.guid).is_some());
        standby.map_or(Ok(()), |node| simulator.start_manager(Manager::Standby, node))
    };
    steps().inspect_err(|_| drop(processes::stop(&simulator.id, |_| true)))
}

fn report(dir: PathBuf, simulator: &Simulator, topology: &Topology) -> FabricReport {
    let [switches, hosts] = [Kind::Switch, Kind::Host].map(|kind| topology.of_kind(kind).count());
    FabricReport {
        dir,
        sim: simulator.name(),
        on: node_of(simulator),
        switches,
        hosts,
        links: topology.cables().count(),
        left_out: Vec::new(),
    }
}
