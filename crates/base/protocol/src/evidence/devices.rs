//! A node's adapters and GPUs, with all that the rules ask beyond their inventory.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Probed;
use crate::rdma::{Inventory, PciLink};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Devices {
    /// Its adapters and PCI devices. The rest is there only if [`Details::survey`] is `Ok`.
    pub inventory: Inventory,
    /// Programs can open the adapters, and not just the kernel.
    pub has_verbs: bool,
    /// The N of each `/dev/nvidiaN`.
    pub gpu_files: Vec<u32>,
    /// The addresses of devices that are listed, and no longer answer on the bus.
    pub fallen: Vec<String>,
    /// Looked for only where there are NVSwitches.
    pub runs_fabric_manager: bool,
    /// `None` in the health check, which asks the GPUs' driver nothing, since a sick GPU can block it for good.
    pub details: Option<Details>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Details {
    pub survey: Probed<()>,
    /// Those above the devices, by address.
    pub bridges: BTreeMap<String, Bridge>,
    /// The RDMA stack lists NVIDIA's module as a source of memory.
    pub has_peer_memory: bool,
    /// The version of the driver's `libcuda`.
    pub libcuda: Option<String>,
    /// NVIDIA's package that lets a toolkit run on an older driver.
    pub has_cuda_compat: bool,
    pub gpus: Probed<GpuReport>,
    /// What the GPUs' driver has logged of errors in the last day.
    pub gpu_log: Probed<Vec<String>>,
    pub stuck_pairs: Probed<Vec<StuckPairs>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bridge {
    pub link: Option<PciLink>,
    pub max_link: Option<PciLink>,
    /// Its ACS sends traffic between devices up to the processor. `None` where that cannot be read.
    pub redirects: Option<bool>,
}

/// What `nvidia-smi` says.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuReport {
    pub gpus: Vec<GpuState>,
    /// Its words where it failed, in whole or for one GPU.
    pub complaints: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuState {
    pub pci: String,
    /// Since the driver was loaded.
    pub uncorrected_errors: u64,
    /// Bad memory is set aside only by a reset.
    pub awaits_reset: bool,
    /// It has no spare memory left to put in the place of bad.
    pub is_worn_out: bool,
    pub is_busy: bool,
    /// The driver's words, if it has not joined its NVLink fabric.
    pub fabric_fault: Option<String>,
    /// The PCIe generation now, and the best that it and its slot allow.
    pub generations: Option<(u32, u32)>,
}

/// One process's queue pairs on one port that stay in the error state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StuckPairs {
    pub port: String,
    pub numbers: Vec<u32>,
    pub pid: u32,
    pub program: String,
    pub uid: Option<u32>,
    pub job: Option<u64>,
}

/// What `gres.conf` says of this node's GPUs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gres {
    /// Each with whether it exists.
    pub files: BTreeMap<String, bool>,
    pub detector: Option<Detector>,
}

/// Slurm's `AutoDetect`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Detector {
    /// In lower case, such as `nvml`.
    pub kind: String,
    /// `None` where Slurm's plugins were not found or not looked for.
    pub has_plugin: Option<bool>,
    /// What slurmd logged when it could not use it.
    pub complaint: Option<String>,
}
