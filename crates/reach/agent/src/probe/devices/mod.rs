//! Adapters and GPUs. All is read through a [`Machine`], so that a made-up one can stand for hardware.

mod gres;
mod nvidia;
mod pci;
mod queue_pairs;

use std::{path::PathBuf, sync::Arc, time::Duration};

pub use gres::read as read_gres;
use protocol::{
    evidence::{Details, Devices, Probed},
    wire::Output,
};

use crate::probe::{
    background::{COMMAND_SECONDS, Pending},
    files,
};

/// For programs that run one after the other, and for the last to be killed.
const PROGRAMS_SECONDS: u64 = 30;
/// A node under heavy load must not pass for one whose driver hangs.
pub(crate) const FILES_SECONDS: u64 = 18;

/// Runs a program for at most so many seconds.
pub type Runner = dyn Fn(&[&str], u64) -> Probed<Output> + Send + Sync;

#[derive(Clone)]
pub struct Machine {
    pub root: PathBuf,
    pub run: Arc<Runner>,
    /// Between two looks at what may pass.
    pub pause: Duration,
}

impl Machine {
    fn path(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    fn text(&self, path: &str) -> String {
        crate::tools::text(self.path(path))
    }

    fn names_in(&self, folder: &str) -> impl Iterator<Item = String> + use<> {
        files::entries(self.path(folder)).into_iter().map(|path| files::name(&path))
    }

    fn stdout(&self, argv: &[&str]) -> Probed<String> {
        let output = (self.run)(argv, COMMAND_SECONDS)?;
        if output.succeeded() {
            Ok(output.stdout)
        } else {
            Err(format!("{}: {}", argv[0], output.complaint()))
        }
    }

    fn start<T: Send + 'static>(
        &self,
        seconds: u64,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Pending<T> {
        let own = self.clone();
        Pending::start(seconds, move || work(&own))
    }
}

/// What the health check needs, from sysfs and `/dev`. The caller gives it a time limit.
pub fn glance(machine: &Machine) -> Devices {
    let inventory = crate::rdma::glance(&machine.root);
    let addresses = inventory.devices.iter().map(|device| &device.address);
    let has_verbs = |folder: &&str| machine.names_in(folder).any(|name| name.starts_with("uverbs"));
    Devices {
        has_verbs: ["dev/infiniband", "sys/class/infiniband_verbs"].iter().any(has_verbs),
        gpu_files: nvidia::device_files(machine),
        fallen: addresses.filter(|address| pci::has_fallen(machine, address)).cloned().collect(),
        runs_fabric_manager: inventory.needs_fabric_manager() && nvidia::runs_fabric_manager(machine),
        inventory,
        details: None,
    }
}

/// What `check` needs. Each part that can hang has a time limit of its own.
pub fn examine(machine: &Machine) -> Probed<Devices> {
    let mut devices = machine.start(FILES_SECONDS, glance).wait()?;
    if devices.inventory.devices.is_empty() && devices.inventory.adapters.is_empty() {
        return Ok(devices);
    }
    let survey = machine.start(FILES_SECONDS, |machine| {
        let has_compat = machine.path("usr/local/cuda/compat/libcuda.so.1").exists();
        (crate::rdma::survey(&machine.root), nvidia::libcuda(machine), has_compat)
    });
    let own = devices.clone();
    let bridges = machine.start(FILES_SECONDS, move |machine| pci::bridges(machine, &own.inventory));
    let own = devices.clone();
    let gpus = machine.start(PROGRAMS_SECONDS, move |machine| nvidia::report(machine, &own));
    let has_gpus = devices.inventory.devices.iter().any(|device| device.is_gpu());
    let gpu_log = has_gpus.then(|| machine.start(PROGRAMS_SECONDS, nvidia::logged_errors));
    let has_adapters = !devices.inventory.adapters.is_empty();
    let stuck_pairs = has_adapters.then(|| machine.start(PROGRAMS_SECONDS, queue_pairs::stuck));

    let (mut libcuda, mut has_cuda_compat) = (None, false);
    let survey = survey.wait().map(|found| (devices.inventory, libcuda, has_cuda_compat) = found);
    devices.details = Some(Details {
        survey: survey.map_err(|why| format!("the files of its drivers give {why}")),
        bridges: bridges.wait().unwrap_or_default(),
        has_peer_memory: machine.names_in("sys/kernel/mm/memory_peers").any(|name| name.starts_with("nv")),
        libcuda,
        has_cuda_compat,
        gpus: gpus.wait().flatten(),
        gpu_log: gpu_log.map_or(Ok(Vec::new()), |log| log.wait().flatten()),
        stuck_pairs: stuck_pairs.map_or(Ok(Vec::new()), |pairs| pairs.wait().flatten()),
    });
    Ok(devices)
}
