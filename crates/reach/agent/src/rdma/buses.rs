//! The PCI bus and the NUMA nodes.

use std::{collections::BTreeSet, fs, path::Path};

use protocol::rdma::{Adapter, MELLANOX, NVIDIA, NumaNode, PciDevice, PciLink, is_nvlink_bridge};

use super::{attribute, children, hexadecimal, linked_name};

/// Such as `0000:3b:00.1`.
pub fn is_address(name: &str) -> bool {
    name.matches(':').count() == 2 && name.chars().all(|c| c.is_ascii_hexdigit() || ":.".contains(c))
}

pub fn devices(root: &Path, adapters: &[Adapter]) -> Vec<PciDevice> {
    let read = |(address, folder): (String, std::path::PathBuf)| {
        let is_adapter = adapters.iter().any(|adapter| adapter.pci.as_ref() == Some(&address));
        let vendor =
            hexadecimal(&folder, "vendor").filter(|id| is_adapter || [MELLANOX, NVIDIA].contains(id))?;
        let device = PciDevice {
            address,
            vendor,
            device: hexadecimal(&folder, "device").unwrap_or_default(),
            class: hexadecimal(&folder, "class").unwrap_or_default(),
            driver: linked_name(folder.join("driver")),
            is_virtual: folder.join("physfn").is_symlink(),
            numa_node: attribute(&folder, "numa_node").and_then(|id| id.parse().ok()),
            upstream: upstream(&folder),
            link: link(&folder, "current"),
            max_link: link(&folder, "max"),
        };
        (is_adapter || device.is_gpu() || device.is_nvswitch() || device.is_mellanox_adapter())
            .then_some(device)
    };
    let mut devices: Vec<_> =
        children(root.join("sys/bus/pci/devices")).into_iter().filter_map(read).collect();
    devices.sort_by(|a, b| a.address.cmp(&b.address));
    devices
}

/// Takes NVSwitches, and the ConnectX functions that lead to them, out of `devices`.
pub fn take_nvlink(root: &Path, devices: &mut Vec<PciDevice>) -> Vec<PciDevice> {
    let read =
        |address: &str, file: &str| fs::read(root.join("sys/bus/pci/devices").join(address).join(file)).ok();
    // The firmware is slow to give its product data, so each chip is asked once.
    let may_be_bridge = |device: &&PciDevice| {
        device.is_mellanox_adapter() && !device.is_before_connectx_4() && !device.is_virtual
    };
    let slots: BTreeSet<_> =
        devices.iter().filter(may_be_bridge).map(|device| device.slot().to_owned()).collect();
    let bridges: Vec<_> = slots.iter().filter(|slot| is_nvlink_bridge(&format!("{slot}.0"), read)).collect();
    let is_nvlink =
        |device: &mut PciDevice| device.is_nvswitch() || bridges.iter().any(|slot| *slot == device.slot());
    devices.extract_if(.., is_nvlink).collect()
}

fn upstream(device: &Path) -> Vec<String> {
    let target = fs::read_link(device).unwrap_or_default();
    let names = target.parent().into_iter().flatten().filter_map(|name| name.to_str());
    names.skip_while(|name| !name.starts_with("pci")).map(str::to_owned).collect()
}

/// `which` is `current` or `max`.
pub fn link(device: &Path, which: &str) -> Option<PciLink> {
    let width = attribute(device, &format!("{which}_link_width"))?.parse().ok()?;
    let gigatransfers: f64 =
        attribute(device, &format!("{which}_link_speed"))?.split(' ').next()?.parse().ok()?;
    // A device that has fallen off the bus reads as all ones.
    (1..=32).contains(&width).then_some(PciLink { width, megatransfers: (gigatransfers * 1e3) as u32 })
}

pub fn numa_nodes(root: &Path) -> Vec<NumaNode> {
    let system = root.join("sys/devices/system");
    let package = |(name, folder): (String, std::path::PathBuf)| {
        Some((
            name.strip_prefix("cpu")?.parse::<u32>().ok()?,
            attribute(&folder, "topology/physical_package_id")?,
        ))
    };
    let mut packages = Vec::new();
    let mut socket_of = Vec::new();
    for (cpu, package) in children(system.join("cpu")).into_iter().filter_map(package) {
        let socket = packages.iter().position(|known| *known == package).unwrap_or_else(|| {
            packages.push(package);
            packages.len() - 1
        });
        socket_of.push((cpu, socket as u32));
    }
    let node = |(name, folder): (String, std::path::PathBuf)| {
        let id = name.strip_prefix("node")?.parse().ok()?;
        let cpus = attribute(&folder, "cpulist").unwrap_or_default();
        let sockets: BTreeSet<_> =
            socket_of.iter().filter(|(cpu, _)| lists(&cpus, *cpu)).map(|(_, socket)| *socket).collect();
        Some(NumaNode { id, cpus, sockets: sockets.into_iter().collect(), memory: memory(&folder) })
    };
    children(system.join("node")).into_iter().filter_map(node).collect()
}

fn lists(ranges: &str, cpu: u32) -> bool {
    ranges.split(',').any(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse().is_ok_and(|first: u32| first <= cpu) && last.parse().is_ok_and(|last: u32| cpu <= last)
    })
}

fn memory(node: &Path) -> Option<u64> {
    let text = attribute(node, "meminfo")?;
    text.split_once("MemTotal:")?.1.split_whitespace().next()?.parse::<u64>().ok()?.checked_mul(1024)
}
