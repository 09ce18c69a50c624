//! A node's RDMA adapters and GPUs, and where they sit among its buses and processors.

mod adapter;
mod gpu_stack;
mod managers;
mod nvlink;
pub mod ofed;
mod pci;
mod port_state;

use std::collections::BTreeMap;

pub use adapter::{Adapter, Gid, Interface, IpoibMode, LinkLayer, Port, PortMode, PortName, RoceVersion};
pub use managers::{FindManagers, FoundManager, FoundSubnets};
pub use nvlink::is_nvlink_bridge;
pub use pci::{Distance, MELLANOX, NVIDIA, PciDevice, PciLink};
pub use port_state::{Physical, PortState};
use serde::{Deserialize, Serialize};

/// InfiniBand's largest packet, less IPoIB's header.
pub const MAX_DATAGRAM_MTU: u32 = 4092;
/// What every adapter can do, and every subnet manager allows unasked.
pub const DEFAULT_DATAGRAM_MTU: u32 = 2044;

/// All of it comes from files, with no program run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inventory {
    /// NVIDIA's GPUs, Mellanox's network functions and every adapter's function, with a driver or without.
    pub devices: Vec<PciDevice>,
    pub adapters: Vec<Adapter>,
    /// NVSwitches, or the ConnectX functions that lead to them. These are in neither of the lists above.
    pub nvlink: Vec<PciDevice>,
    /// The GPUs that the driver lists.
    pub gpus: Vec<GpuDevice>,
    pub numa_nodes: Vec<NumaNode>,
    pub stack: Stack,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuDevice {
    /// The N of `/dev/nvidiaN`.
    pub minor: u32,
    pub model: Option<String>,
    pub pci: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NumaNode {
    pub id: u32,
    /// As the kernel lists them, such as `0-15,32-47`.
    pub cpus: String,
    /// Numbered as Slurm does: from 0, in the order of their first processors.
    pub sockets: Vec<u32>,
    /// Bytes.
    pub memory: Option<u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stack {
    /// The release of the running kernel.
    pub kernel: String,
    /// Modules can be built for it.
    pub has_kernel_headers: bool,
    /// A vendor's RDMA stack, as `ofed_info -s` names it.
    pub ofed: Option<String>,
    /// The loaded or built-in ones of RDMA and NVIDIA, each with its version where it has one.
    pub modules: BTreeMap<String, Option<String>>,
    /// The one that is loaded.
    pub nvidia: Option<NvidiaDriver>,
    /// The toolkit's version, such as `12.4`.
    pub cuda: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NvidiaDriver {
    pub version: String,
    /// The open kernel modules, as opposed to the proprietary ones.
    pub is_open: bool,
}

/// The leading numbers of a version such as `535.104.05` or `6.1.0-18-amd64`, which compare as it does.
pub fn version_numbers(version: &str) -> Vec<u32> {
    let dotted = version.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default();
    dotted.split('.').map_while(|number| number.parse().ok()).collect()
}

impl Stack {
    pub fn has_module(&self, name: &str) -> bool {
        self.modules.contains_key(name)
    }
}

impl Inventory {
    pub fn device(&self, address: &str) -> Option<&PciDevice> {
        self.devices.iter().find(|device| device.address == address)
    }

    /// The same ports, interfaces and stack, in whatever state.
    pub fn has_the_devices_of(&self, other: &Self) -> bool {
        let outline = |found: &Self| -> Vec<_> {
            let names = |port: &Port| {
                port.interfaces.iter().map(|interface| interface.name.clone()).collect::<Vec<_>>()
            };
            found.ports().map(|(adapter, port)| (adapter.name_of(port), port.layer, names(port))).collect()
        };
        outline(self) == outline(other) && self.stack.ofed == other.stack.ofed
    }

    /// `None` for one that is software, such as Soft-RoCE.
    pub fn device_of(&self, adapter: &Adapter) -> Option<&PciDevice> {
        self.device(adapter.pci.as_ref()?)
    }

    pub fn ports(&self) -> impl Iterator<Item = (&Adapter, &Port)> {
        self.adapters.iter().flat_map(|adapter| adapter.ports.iter().map(move |port| (adapter, port)))
    }

    /// Less those of virtual functions, which are for guests and cannot manage a subnet.
    pub fn infiniband_ports(&self) -> impl Iterator<Item = (&Adapter, &Port)> {
        let is_virtual = |adapter| self.device_of(adapter).is_some_and(|device| device.is_virtual);
        self.ports()
            .filter(move |(adapter, port)| port.layer == LinkLayer::Infiniband && !is_virtual(adapter))
    }

    /// Those that a subnet manager runs on: all that allow one, or the `declared` among them.
    pub fn managed_ports<'a>(
        &'a self,
        declared: &'a [PortName],
    ) -> impl Iterator<Item = (&'a Adapter, &'a Port)> {
        self.infiniband_ports().filter(|(adapter, port)| {
            !port.is_manager_disabled && (declared.is_empty() || declared.contains(&adapter.name_of(port)))
        })
    }

    /// Until Fabric Manager has set up the NVSwitches, CUDA does not start. Those of a virtual machine are its affair.
    pub fn needs_fabric_manager(&self) -> bool {
        self.nvlink.iter().any(|device| device.driver.as_deref() != Some("vfio-pci"))
    }

    pub fn port(&self, name: &PortName) -> Option<(&Adapter, &Port)> {
        self.ports().find(|(adapter, port)| adapter.name == name.adapter && port.number == name.number)
    }

    /// The port that carries a network interface, by IPoIB or by RoCE.
    pub fn port_behind(&self, interface: &str) -> Option<(&Adapter, &Port)> {
        self.ports().find(|(_, port)| port.interface(interface).is_some())
    }

    /// `None` where either is not on the PCI bus.
    pub fn distance(&self, gpu: &GpuDevice, adapter: &Adapter) -> Option<Distance> {
        Some(self.device(&gpu.pci)?.distance_to(self.device_of(adapter)?))
    }

    /// The sockets whose cores are near a device. Empty where the firmware does not say.
    pub fn sockets_near(&self, address: &str) -> &[u32] {
        let id = self.device(address).and_then(|device| device.numa_node);
        self.numa_nodes.iter().find(|node| Some(node.id) == id).map_or(&[], |node| &node.sockets)
    }
}
