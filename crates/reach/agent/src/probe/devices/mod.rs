//! Adapters and GPUs. All is read through a [`System`], so that a made-up one can stand for hardware.

mod gres;
mod nvidia;
mod pci;
mod queue_pairs;
mod system;

pub use gres::read as read_gres;
use protocol::evidence::{Details, Devices, Probed};
pub use system::System;

/// For programs that run one after the other, and for the last to be killed.
const PROGRAMS_SECONDS: u64 = 30;
/// A node under heavy load must not pass for one whose driver hangs.
pub(crate) const FILES_SECONDS: u64 = 18;

/// What the health check needs, from sysfs and `/dev`. The caller gives it a time limit.
pub fn glance(system: &System) -> Devices {
    let inventory = crate::rdma::glance(&system.root);
    let addresses = inventory.devices.iter().map(|device| &device.address);
    let has_verbs = |folder: &&str| system.names_in(folder).any(|name| name.starts_with("uverbs"));
    Devices {
        has_verbs: ["dev/infiniband", "sys/class/infiniband_verbs"].iter().any(has_verbs),
        gpu_files: crate::gpus::device_files(&system.root),
        fallen: addresses.filter(|address| pci::has_fallen(system, address)).cloned().collect(),
        runs_fabric_manager: inventory.needs_fabric_manager() && nvidia::runs_fabric_manager(system),
        inventory,
        details: None,
    }
}

/// What `check` needs. Each part that can hang has a time limit of its own.
pub fn examine(system: &System) -> Probed<Devices> {
    let mut devices = system.start(FILES_SECONDS, glance).wait()?;
    if devices.inventory.devices.is_empty() && devices.inventory.adapters.is_empty() {
        return Ok(devices);
    }
    let survey = system.start(FILES_SECONDS, |system| {
        let has_compat = system.path("usr/local/cuda/compat/libcuda.so.1").exists();
        (crate::rdma::survey(&system.root), nvidia::libcuda(system), has_compat)
    });
    let own = devices.clone();
    let bridges = system.start(FILES_SECONDS, move |system| pci::bridges(system, &own.inventory));
    let own = devices.clone();
    let gpus = system.start(PROGRAMS_SECONDS, move |system| nvidia::report(system, &own));
    let has_gpus = devices.inventory.devices.iter().any(|device| device.is_gpu());
    let gpu_log = has_gpus.then(|| system.start(PROGRAMS_SECONDS, nvidia::logged_errors));
    let has_adapters = !devices.inventory.adapters.is_empty();
    let stuck_pairs = has_adapters.then(|| system.start(PROGRAMS_SECONDS, queue_pairs::stuck));

    let (mut libcuda, mut has_cuda_compat) = (None, false);
    let survey = survey.wait().map(|found| (devices.inventory, libcuda, has_cuda_compat) = found);
    devices.details = Some(Details {
        survey: survey.map_err(|why| format!("the files of its drivers give {why}")),
        bridges: bridges.wait().unwrap_or_default(),
        has_peer_memory: system.names_in("sys/kernel/mm/memory_peers").any(|name| name.starts_with("nv")),
        libcuda,
        has_cuda_compat,
        gpus: gpus.wait().flatten(),
        gpu_log: gpu_log.map_or(Ok(Vec::new()), |log| log.wait().flatten()),
        stuck_pairs: stuck_pairs.map_or(Ok(Vec::new()), |pairs| pairs.wait().flatten()),
    });
    Ok(devices)
}
