//! An inventory as the files under `/sys`, `/proc` and `/usr` that tell of it.

use std::{fmt::Display, fs, os::unix::fs::symlink, path::Path};

use model::rdma::{Adapter, Inventory, LinkLayer, NumaNode, PciDevice, Port, RoceVersion, Stack};

/// Its links are relative, so that `sys/bus` and `sys/class` also work with `sys/devices` beside them elsewhere.
pub fn write(machine: &Inventory, root: &Path) {
    let tree = Tree { root, machine };
    machine.devices.iter().for_each(|device| tree.device(device));
    machine.adapters.iter().for_each(|adapter| tree.adapter(adapter));
    machine.nvlink.iter().zip(0..).for_each(|(device, number)| tree.nvlink(device, number));
    machine.numa_nodes.iter().for_each(|node| tree.numa_node(node));
    for gpu in &machine.gpus {
        let model = gpu.model.as_deref().unwrap_or("Unknown");
        let text =
            format!("Model: \t\t {model}\nBus Location: \t {}\nDevice Minor: \t {}", gpu.pci, gpu.minor);
        tree.file(&format!("proc/driver/nvidia/gpus/{}", gpu.pci), "information", text);
    }
    tree.stack(&machine.stack);
}

struct Tree<'a> {
    root: &'a Path,
    machine: &'a Inventory,
}

fn place_of(device: &PciDevice) -> String {
    format!("devices/{}/{}", device.upstream.join("/"), device.address)
}

/// In groups of `digits`, with colons between.
fn grouped(hexadecimal: &str, digits: usize) -> String {
    let groups = hexadecimal.as_bytes().chunks(digits).map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(":")
}

impl Tree<'_> {
    fn file(&self, folder: &str, name: &str, text: impl Display) {
        let path = self.root.join(folder).join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }

    fn optional(&self, folder: &str, name: &str, text: Option<impl Display>) {
        text.into_iter().for_each(|text| self.file(folder, name, text));
    }

    /// `target` starts from `sys`.
    fn link(&self, folder: &str, name: &str, target: &str) {
        let up = "../".repeat(folder.matches('/').count());
        fs::create_dir_all(self.root.join(folder)).unwrap();
        let path = self.root.join(folder).join(name);
        let _ = fs::remove_file(&path);
        symlink(up + target, path).unwrap();
    }

    fn device(&self, device: &PciDevice) {
        let folder = &format!("sys/{}", place_of(device));
        self.file(folder, "vendor", format!("{:#06x}", device.vendor));
        self.file(folder, "device", format!("{:#06x}", device.device));
        self.file(folder, "class", format!("{:#08x}", device.class));
        self.file(folder, "numa_node", device.numa_node.map_or(-1, i64::from));
        for (which, link) in [("current", device.link), ("max", device.max_link)] {
            let speed = link.map(|link| format!("{:.1} GT/s PCIe", f64::from(link.megatransfers) / 1e3));
            self.optional(folder, &format!("{which}_link_speed"), speed);
            self.optional(folder, &format!("{which}_link_width"), link.map(|link| link.width));
        }
        if let Some(driver) = &device.driver {
            self.link(folder, "driver", &format!("bus/pci/drivers/{driver}"));
        }
        if device.is_virtual {
            self.link(folder, "physfn", "devices");
        }
        self.link("sys/bus/pci/devices", &device.address, &place_of(device));
    }

    /// Two of a bridge's functions bear the mark, and two allow a manager. NVLink's own runs on the third.
    fn nvlink(&self, device: &PciDevice, number: u8) {
        self.device(device);
        if !device.is_mellanox_adapter() {
            return;
        }
        let (name, guid) = (format!("ibp5s0f{number}"), 0xcc40_f303_0000_0000 + u64::from(number));
        let mark = if number >= 2 { "SMDL=SW_MNG" } else { "" };
        self.file(&format!("sys/{}", place_of(device)), "vpd", format!("ConnectX7 mezz VA:MN=MLNX:{mark}"));
        let port = Port {
            rate: "4x EDR".parse().ok(),
            has_manager: number == 2,
            is_manager_disabled: number < 2,
            ..crate::infiniband(1, guid, "", false)
        };
        let folder = &format!("sys/class/infiniband/{name}");
        self.link(folder, "device", &place_of(device));
        self.port(&format!("{folder}/ports/1"), &port);
        self.umad(&name, 1);
    }

    fn umad(&self, adapter: &str, port: u8) {
        let class = "sys/class/infiniband_mad";
        let folder =
            &format!("{class}/umad{}", fs::read_dir(self.root.join(class)).map_or(0, Iterator::count));
        self.file(folder, "ibdev", adapter);
        self.file(folder, "port", port);
    }

    fn adapter(&self, adapter: &Adapter) {
        let folder = &format!("sys/class/infiniband/{}", adapter.name);
        for (name, guid) in [("node_guid", adapter.node_guid), ("sys_image_guid", adapter.system_guid)] {
            self.optional(folder, name, guid.map(|guid| grouped(&format!("{guid:016x}"), 4)));
        }
        self.file(folder, "node_desc", &adapter.description);
        self.optional(folder, "fw_ver", adapter.firmware.as_ref());
        self.optional(folder, "board_id", adapter.board_id.as_ref());
        let place = self.machine.device_of(adapter).map(place_of);
        place.iter().for_each(|place| self.link(folder, "device", place));
        for port in &adapter.ports {
            self.port(&format!("{folder}/ports/{}", port.number), port);
            self.interfaces(port, place.as_deref());
            self.umad(&adapter.name, port.number);
        }
    }

    fn port(&self, folder: &str, port: &Port) {
        self.file(folder, "state", ["1: DOWN", "2: INIT", "3: ARMED", "4: ACTIVE"][port.state as usize]);
        self.file(
            folder,
            "phys_state",
            format!("{}: {}", if port.has_link() { 5 } else { 2 }, port.physical_state),
        );
        self.file(folder, "link_layer", port.layer);
        let lanes = port.rate.map_or("4X EDR".to_owned(), |rate| rate.to_string().to_uppercase());
        self.file(
            folder,
            "rate",
            format!("{} Gb/sec ({lanes})", port.megabits.unwrap_or(10_000) as f64 / 1e3),
        );
        self.file(folder, "lid", format!("{:#x}", port.lid.unwrap_or(0)));
        self.file(folder, "sm_lid", format!("{:#x}", port.sm_lid.unwrap_or(0)));
        let mask = 0x2651_e848 | u32::from(port.has_manager) << 1 | u32::from(port.is_manager_disabled) << 10;
        self.file(folder, "cap_mask", format!("{mask:#x}"));
        self.file(folder, "pkeys/0", if port.is_limited_member { "0x7fff" } else { "0xffff" });
        self.file(folder, &format!("gids/{}", port.gids.len()), grouped(&"0".repeat(32), 4));
        for gid in &port.gids {
            let kind = if gid.version == Some(RoceVersion::V2) { "RoCE v2" } else { "IB/RoCE v1" };
            self.file(
                folder,
                &format!("gids/{}", gid.index),
                grouped(&format!("{:032x}", gid.address.to_bits()), 4),
            );
            self.file(folder, &format!("gid_attrs/types/{}", gid.index), kind);
            self.optional(folder, &format!("gid_attrs/ndevs/{}", gid.index), gid.interface.as_ref());
        }
    }

    fn interfaces(&self, port: &Port, place: Option<&str>) {
        for interface in &port.interfaces {
            let folder = &format!("sys/class/net/{}", interface.name);
            self.optional(folder, "mtu", interface.mtu);
            self.optional(folder, "mode", interface.mode);
            self.file(folder, "dev_port", port.number - 1);
            place.iter().for_each(|place| self.link(folder, "device", place));
            self.file(folder, "type", if port.layer == LinkLayer::Infiniband { 32 } else { 1 });
            if port.layer == LinkLayer::Infiniband {
                let flags = if interface.can_connect { "80" } else { "00" };
                let address = format!("{flags}000208fe80000000000000{:016x}", port.guid.unwrap_or(0));
                self.file(folder, "address", grouped(&address, 2));
            }
        }
    }

    /// Its `cpus` are one range, all on its first socket.
    fn numa_node(&self, node: &NumaNode) {
        let folder = &format!("sys/devices/system/node/node{}", node.id);
        self.file(folder, "cpulist", &node.cpus);
        let total = node.memory.map(|bytes| format!("Node {} MemTotal:       {} kB", node.id, bytes >> 10));
        self.optional(folder, "meminfo", total);
        let Some((first, last)) = node.cpus.split_once('-') else { return };
        for cpu in first.parse::<u32>().unwrap()..=last.parse().unwrap() {
            let folder = &format!("sys/devices/system/cpu/cpu{cpu}/topology");
            self.file(folder, "physical_package_id", node.sockets[0]);
            self.file(folder, "thread_siblings_list", cpu);
        }
    }

    fn stack(&self, stack: &Stack) {
        self.file("proc/sys/kernel", "osrelease", &stack.kernel);
        self.optional(
            "usr/bin",
            "ofed_info",
            stack.ofed.as_ref().map(|name| format!("#!/bin/sh\necho \"{name}:\"")),
        );
        for (name, version) in &stack.modules {
            self.file(&format!("sys/module/{name}"), "initstate", "live");
            self.optional(&format!("sys/module/{name}"), "version", version.as_ref());
        }
        if let Some(driver) = &stack.nvidia {
            let kind = if driver.is_open { "Open Kernel Module for x86_64" } else { "x86_64 Kernel Module" };
            self.file(
                "proc/driver/nvidia",
                "version",
                format!("NVRM version: NVIDIA UNIX {kind}  {}", driver.version),
            );
        }
        if let Some([major, minor]) = stack.cuda.as_deref().map(model::rdma::version_numbers).as_deref() {
            self.file(
                "usr/local/cuda/include",
                "cuda.h",
                format!("#define CUDA_VERSION {}", major * 1000 + minor * 10),
            );
        }
    }
}
