//! Reads a node's adapters, GPUs and their drivers from sysfs and procfs.

mod adapters;
mod buses;
mod stack;

use std::{
    fs,
    path::{Path, PathBuf},
};

pub use buses::link as pci_link;
use protocol::rdma::Inventory;

use crate::{files::text, gpus};

/// `root` is `/`, or a tree like it.
pub fn survey(root: &Path) -> Inventory {
    Inventory {
        gpus: gpus::on_the_bus(root),
        numa_nodes: buses::numa_nodes(root),
        stack: stack::read(root),
        ..glance(root)
    }
}

/// Only the adapters and the PCI devices. It reads no file of NVIDIA's driver, which a sick GPU can block.
pub fn glance(root: &Path) -> Inventory {
    let mut adapters = adapters::read(root);
    let mut devices = buses::devices(root, &adapters);
    let nvlink = buses::take_nvlink(root, &mut devices);
    adapters.retain(|adapter| nvlink.iter().all(|device| adapter.pci.as_ref() != Some(&device.address)));
    Inventory { devices, adapters, nvlink, ..Inventory::default() }
}

/// Names and paths, with `mlx5_2` before `mlx5_10`.
fn children(folder: impl AsRef<Path>) -> Vec<(String, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut all: Vec<_> =
        entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path()))).collect();
    all.sort_by_cached_key(|(name, _)| {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        (stem.to_owned(), name.len(), name.clone())
    });
    all
}

/// `None` for an attribute that is missing or empty.
fn attribute(folder: &Path, name: &str) -> Option<String> {
    Some(text(folder.join(name)).trim().to_owned()).filter(|value| !value.is_empty())
}

fn hexadecimal<T: TryFrom<u64>>(folder: &Path, name: &str) -> Option<T> {
    let digits = attribute(folder, name)?.replace(':', "");
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok()?.try_into().ok()
}

/// The last name in the target of a link.
fn linked_name(link: PathBuf) -> Option<String> {
    Some(fs::read_link(link).ok()?.file_name()?.to_str()?.to_owned())
}

#[cfg(test)]
mod tests {
    use protocol::rdma::{Distance, RoceVersion};

    use super::*;

    fn surveyed(machine: &Inventory) -> Inventory {
        let root = tempfile::tempdir().unwrap();
        fixtures::write(machine, root.path());
        survey(root.path())
    }

    #[test]
    fn a_machine_reads_back_from_its_files() {
        let mut mixed = fixtures::desktop(1);
        mixed.adapters[0].ports[1] = fixtures::roce(2, "enp1s0d1", [10, 0, 0, 1].into(), RoceVersion::V1);
        fixtures::unplug(&mut mixed.adapters[0].ports[0]);
        mixed.stack.ofed = Some("MLNX_OFED_LINUX-4.9-7.1.0.0".into());
        for machine in [fixtures::gpu_server(1), fixtures::desktop(1), mixed, Inventory::default()] {
            assert_eq!(surveyed(&machine), machine);
        }
    }

    #[test]
    fn what_serves_nvlink_is_neither_adapter_nor_card() {
        for add in [fixtures::add_nvswitches, fixtures::add_nvlink_bridge] {
            let mut machine = fixtures::gpu_server(1);
            add(&mut machine);
            machine.adapters[0].ports[0].is_manager_disabled = true;
            machine.adapters[1].ports[0].is_limited_member = true;
            assert_eq!(surveyed(&machine), machine);
        }
    }

    #[test]
    fn a_gpu_is_near_the_adapter_on_its_switch() {
        let found = surveyed(&fixtures::gpu_server(1));
        let distances: Vec<_> =
            found.adapters.iter().map(|adapter| found.distance(&found.gpus[3], adapter)).collect();
        assert_eq!(distances, [Some(Distance::Machine), Some(Distance::Switch)]);
        assert_eq!(found.sockets_near(&found.gpus[3].pci), [1]);
    }
}
