//! Made-up machines with adapters and GPUs, for tests. Each is an `Inventory` to edit, which [`write`] turns into
//! the files that the kernel would show.

mod tree;

use std::net::{Ipv4Addr, Ipv6Addr};

use model::rdma::{
    Adapter, Gid, GpuDevice, Interface, Inventory, IpoibMode, LinkLayer, MELLANOX, NVIDIA, NumaNode,
    NvidiaDriver, PciDevice, PciLink, Port, PortState, RoceVersion, Stack,
};
pub use tree::write;

const PREFIX: u128 = 0xfe80 << 112;

/// Two sockets. Each has a PCIe switch with two V100s and a ConnectX-6 at 4x HDR: `mlx5_0` with `ib0`, and `mlx5_1`
/// with `ib1`. `serial` makes its GUIDs its own.
pub fn gpu_server(serial: u16) -> Inventory {
    let mut machine = bare(2);
    for socket in 0..2 {
        let (name, guid) = (format!("mlx5_{socket}"), guid(serial, socket));
        let port = infiniband(1, guid, &format!("ib{socket}"), false);
        add_adapter(&mut machine, behind_switch(socket, 0, MELLANOX, 0x101b), &name, vec![port]);
        for place in 1..=2 {
            let device = behind_switch(socket, place, NVIDIA, 0x1db5);
            let (minor, model) = (machine.gpus.len() as u32, Some("Tesla V100-SXM2-32GB".into()));
            machine.gpus.push(GpuDevice { minor, model, pci: device.address.clone() });
            machine.devices.push(device);
        }
    }
    load(&mut machine, &["mlx5_core", "mlx5_ib", "nvidia", "nvidia_uvm"]);
    machine.stack.nvidia = Some(NvidiaDriver { version: "550.54.15".into(), is_open: false });
    machine.stack.cuda = Some("12.4".into());
    machine
}

/// One socket, and an OEM's ConnectX-3 as `mlx4_0`, with `ib0` and `ib1` at 4x FDR.
pub fn desktop(serial: u16) -> Inventory {
    let mut machine = bare(1);
    let link = Some(PciLink { width: 8, megatransfers: 8_000 });
    let mut device = behind_switch(0, 0, MELLANOX, 0x1003);
    device = PciDevice { driver: Some("mlx4_core".into()), link, max_link: link, ..device };
    device.upstream.truncate(2);
    let port = |index: u32| Port {
        rate: "4x FDR".parse().ok(),
        megabits: Some(56_000),
        ..infiniband(index as u8 + 1, guid(serial, index), &format!("ib{index}"), true)
    };
    add_adapter(&mut machine, device, "mlx4_0", vec![port(0), port(1)]);
    machine.adapters[0].firmware = Some("2.40.5030".into());
    machine.adapters[0].board_id = Some("ISL1090110018".into());
    load(&mut machine, &["mlx4_core", "mlx4_ib"]);
    machine
}

/// As on an HGX H100.
pub fn add_nvswitches(machine: &mut Inventory) {
    machine.nvlink.extend((0..4).map(|number| PciDevice {
        address: format!("0000:{:02x}:00.0", 5 + number),
        class: 0x06_80_00,
        driver: Some("nvidia-nvswitch".into()),
        ..behind_switch(0, 3, NVIDIA, 0x22a3)
    }));
}

/// As on an HGX B200. [`write`] gives each function an active port, `ibp5s0f0` and so on.
pub fn add_nvlink_bridge(machine: &mut Inventory) {
    machine.nvlink.extend((0..4).map(|number| PciDevice {
        address: format!("0000:05:00.{number}"),
        ..behind_switch(0, 3, MELLANOX, 0x1021)
    }));
}

/// An active port at 4x HDR.
pub fn infiniband(number: u8, guid: u64, interface: &str, can_connect: bool) -> Port {
    let address = Ipv6Addr::from_bits(PREFIX | u128::from(guid));
    let mode = Some(IpoibMode::Datagram);
    Port {
        number,
        layer: LinkLayer::Infiniband,
        state: PortState::Active,
        physical_state: "LinkUp".into(),
        rate: "4x HDR".parse().ok(),
        megabits: Some(200_000),
        guid: Some(guid),
        lid: Some(guid as u16 % 0x4000 + 2),
        sm_lid: Some(1),
        has_manager: false,
        is_manager_disabled: false,
        is_limited_member: false,
        gids: vec![Gid { index: 0, address, version: None, interface: None }],
        interfaces: vec![Interface { name: interface.into(), mtu: Some(2044), mode, can_connect }],
    }
}

/// An active port of 100 Gbit/s, with a link-local and an IPv4 GID in each version up to `newest`.
pub fn roce(number: u8, interface: &str, address: Ipv4Addr, newest: RoceVersion) -> Port {
    let guid = u64::from(address.to_bits());
    let addresses = [Ipv6Addr::from_bits(PREFIX | u128::from(guid)), address.to_ipv6_mapped()];
    let versions = [RoceVersion::V1, RoceVersion::V2].into_iter().filter(|&version| version <= newest);
    let kinds =
        addresses.into_iter().flat_map(|address| versions.clone().map(move |version| (address, version)));
    let gid = |((address, version), index)| Gid {
        index,
        address,
        version: Some(version),
        interface: Some(interface.into()),
    };
    Port {
        layer: LinkLayer::Ethernet,
        rate: None,
        megabits: Some(100_000),
        lid: None,
        sm_lid: None,
        gids: kinds.zip(0..).map(gid).collect(),
        interfaces: vec![Interface {
            name: interface.into(),
            mtu: Some(1500),
            mode: None,
            can_connect: false,
        }],
        ..infiniband(number, guid, interface, false)
    }
}

pub fn unplug(port: &mut Port) {
    (port.state, port.physical_state) = (PortState::Down, "Polling".into());
    (port.rate, port.megabits, port.lid, port.sm_lid) = (None, None, None, None);
}

pub fn load(machine: &mut Inventory, modules: &[&str]) {
    machine.stack.modules.extend(modules.iter().map(|&name| (name.to_owned(), None)));
}

fn guid(serial: u16, index: u32) -> u64 {
    0x0002_c903_0000_0000 | u64::from(serial) << 4 | u64::from(index + 1)
}

fn bare(sockets: u32) -> Inventory {
    let node = |id| NumaNode {
        id,
        cpus: format!("{}-{}", 4 * id, 4 * id + 3),
        sockets: vec![id],
        memory: Some(1 << 34),
    };
    let stack = Stack { kernel: "6.1.0-28-amd64".into(), ..Stack::default() };
    let mut machine =
        Inventory { numa_nodes: (0..sockets).map(node).collect(), stack, ..Inventory::default() };
    load(&mut machine, &["ib_core", "ib_ipoib", "ib_umad", "ib_uverbs", "rdma_ucm"]);
    machine
}

fn behind_switch(socket: u32, place: u32, vendor: u16, device: u16) -> PciDevice {
    let bus = 0x10 + 0x70 * socket;
    let (class, driver, megatransfers) =
        if vendor == NVIDIA { (0x03_02_00, "nvidia", 8_000) } else { (0x02_07_00, "mlx5_core", 16_000) };
    let link = Some(PciLink { width: 16, megatransfers });
    PciDevice {
        address: format!("0000:{:02x}:00.0", bus + 3 + place),
        vendor,
        device,
        class,
        driver: Some(driver.into()),
        is_virtual: false,
        numa_node: Some(socket),
        upstream: vec![
            format!("pci0000:{bus:02x}"),
            format!("0000:{bus:02x}:01.0"),
            format!("0000:{:02x}:00.0", bus + 1),
            format!("0000:{:02x}:{place:02x}.0", bus + 2),
        ],
        link,
        max_link: link,
    }
}

fn add_adapter(machine: &mut Inventory, device: PciDevice, name: &str, ports: Vec<Port>) {
    machine.adapters.push(Adapter {
        name: name.into(),
        pci: Some(device.address.clone()),
        node_guid: ports[0].guid,
        system_guid: ports[0].guid,
        description: "Mellanox Technologies".into(),
        firmware: Some("20.39.1002".into()),
        board_id: Some("MT_0000000223".into()),
        ports,
    });
    machine.devices.push(device);
}
