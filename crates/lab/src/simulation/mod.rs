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
    tool, user_dir,
};

#[derive(Debug, Clone, Serialize)]
pub struct FabricReport {
    pub dir: PathBuf,
    /// For `fabric --sim`, and the standard tools' IBSIM_SOCKNAME.
    pub sim: String,
    pub switches: usize,
    pub hosts: usize,
    pub links: usize,
    /// What the simulator cannot show.
    pub left_out: Vec<String>,
}

/// Replaces the folder's simulated fabric, if it has one, and returns when the subnet is up.
pub fn up(dir: &Path, shape: &Shape, progress: &mut dyn FnMut(&str)) -> Result<FabricReport, Error> {
    let (topology, left_out) = net::simulable(shape.topology()?)?;
    let dir = user_dir::resolve(dir)?;
    let simulator = Simulator::of(&dir);
    if simulator.folder.symlink_metadata().is_ok() && !simulator.is_ours() {
        let cause =
            format!("{} was not written by this lab, which would replace it", simulator.folder.display());
        return Err(Error::input(cause, "name another folder with --dir"));
    }
    start(&simulator, &topology, progress)?;
    Ok(FabricReport { left_out, ..report(dir, &simulator, &topology) })
}

/// Starts the same fabric afresh.
pub fn mend(dir: &Path, progress: &mut dyn FnMut(&str)) -> Result<FabricReport, Error> {
    let dir = user_dir::resolve(dir)?;
    let simulator = Simulator::existing(&dir)?;
    let (topology, _) = net::simulable(simulator.net()?)?;
    start(&simulator, &topology, progress)?;
    Ok(report(dir, &simulator, &topology))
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

fn start(simulator: &Simulator, topology: &Topology, progress: &mut dyn FnMut(&str)) -> Result<(), Error> {
    processes::require()?;
    processes::stop(&simulator.id, |_| true)?;
    tool::remove(&simulator.folder)?;
    fs::create_dir_all(&simulator.folder).at("create", &simulator.folder)?;
    let mut steps = || {
        progress("starting ibsim");
        simulator.start(topology)?;
        progress("waiting for OpenSM to bring the subnet up");
        let master = net::seats(topology).next();
        master.map_or(Ok(()), |node| simulator.start_manager(Manager::Master, node))?;
        // A file may have parts that are not connected to the master's.
        let reached = fabric::discover(&mut simulator.session()?, Depth::Cables)?;
        let standby = net::seats(topology).skip(1).find(|node| reached.node(node.guid).is_some());
        standby.map_or(Ok(()), |node| simulator.start_manager(Manager::Standby, node))
    };
    steps().inspect_err(|_| drop(processes::stop(&simulator.id, |_| true)))
}

fn report(dir: PathBuf, simulator: &Simulator, topology: &Topology) -> FabricReport {
    let [switches, hosts] = [Kind::Switch, Kind::Host].map(|kind| topology.of_kind(kind).count());
    FabricReport {
        dir,
        sim: simulator.name(),
        switches,
        hosts,
        links: topology.cables().count(),
        left_out: Vec::new(),
    }
}
