//! `node topology`.

use std::collections::BTreeMap;

use diagnose::NodeLayout;
use protocol::rdma::{Adapter, Distance, GpuDevice, Inventory, NumaNode, PciDevice, Port};
use serde_json::{Value, json};
use text::words::counted;

use super::{Done, Loaded};
use crate::{
    cli::Global,
    output::{self, BOLD, Ending, PLAIN, paint},
    show, terminal,
};

pub fn topology(global: &Global, range: Option<&str>) -> Done {
    let Loaded { cluster, selection, .. } = Loaded::with_nodes(global, range)?;
    let (layouts, failures) = diagnose::layouts(&cluster, &selection, &terminal::access(global)?)?;
    if global.json {
        output::print_json(
            &json!({ "nodes": layouts.iter().map(as_json).collect::<Vec<_>>(), "failures": failures }),
        );
    } else {
        let trees: Vec<_> = layouts.iter().map(|layout| (&layout.node, tree(layout))).collect();
        let groups = connection::fold(trees.iter().map(|(node, tree)| (*node, tree))).into_iter();
        let texts: Vec<_> =
            groups.map(|group| paint(BOLD, &group.nodes) + &paint(PLAIN, group.what)).collect();
        output::print(&texts.join("\n"));
    }
    show::failures(&failures);
    Ok(Ending::fine_if(failures.is_empty()))
}

/// Of those with an active port, if any has one.
fn nearest<'a>(found: &'a Inventory, gpu: &GpuDevice) -> Option<(Distance, Vec<&'a str>)> {
    let is_up = |adapter: &Adapter| adapter.ports.iter().any(Port::has_link);
    let rank = |adapter| Some((!is_up(adapter), found.distance(gpu, adapter)?));
    let best = found.adapters.iter().filter_map(rank).min()?;
    let names = found.adapters.iter().filter(|adapter| rank(adapter) == Some(best));
    Some((best.1, names.map(|adapter| adapter.name.as_str()).collect()))
}

fn as_json(NodeLayout { node, hardware, inventory: found }: &NodeLayout) -> Value {
    let place = |address: Option<&str>| {
        let device = address.and_then(|address| found.device(address));
        json!({
            "pci": address,
            "numa_node": device.and_then(|device| device.numa_node),
            "pcie_switch": device.and_then(PciDevice::switch),
            "pcie_link": device.and_then(|device| device.link).map(|link| link.to_string()),
        })
    };
    let with = |mut place: Value, more: Value| {
        place
            .as_object_mut()
            .into_iter()
            .zip(more.as_object())
            .for_each(|(all, more)| all.extend(more.clone()));
        place
    };
    let gpu = |gpu: &GpuDevice| {
        let (distance, adapters) = nearest(found, gpu).unzip();
        let own = json!({
            "device": format!("/dev/nvidia{}", gpu.minor),
            "model": gpu.model,
            "nearest_adapters": adapters.unwrap_or_default(),
            "distance": distance,
        });
        with(place(Some(&gpu.pci)), own)
    };
    let port = |port: &Port| {
        let interfaces: Vec<_> = port.interfaces.iter().map(|interface| &interface.name).collect();
        json!({ "port": port.number, "layer": port.layer, "state": port.state.to_string(), "interfaces": interfaces })
    };
    let adapter = |adapter: &Adapter| {
        let ports: Vec<_> = adapter.ports.iter().map(port).collect();
        with(place(adapter.pci.as_deref()), json!({ "name": adapter.name, "ports": ports }))
    };
    let idle = found.devices.iter().filter(|device| lines_of(found, device).is_empty());
    json!({
        "name": node,
        "sockets": hardware.sockets,
        "cores_per_socket": hardware.cores_per_socket,
        "threads": hardware.threads,
        "memory": hardware.memory,
        "numa_nodes": found.numa_nodes,
        "gpus": found.gpus.iter().map(gpu).collect::<Vec<_>>(),
        "adapters": found.adapters.iter().map(adapter).collect::<Vec<_>>(),
        "without_driver": idle.map(|device| place(Some(&device.address))).collect::<Vec<_>>(),
    })
}

/// It follows the node's name. Sizes are rounded, so that like nodes fold.
fn tree(NodeLayout { hardware, inventory: found, .. }: &NodeLayout) -> String {
    let gibibytes = |bytes: u64| format!("{} GiB", (bytes + (1 << 29)) >> 30);
    let mut text = format!(
        ": {} of {}, {} a core, {}\n",
        counted(hardware.sockets as usize, "socket"),
        counted(hardware.cores_per_socket as usize, "core"),
        counted(hardware.threads as usize, "thread"),
        gibibytes(hardware.memory)
    );
    // With one NUMA node, the firmware names none.
    let home = |device: &PciDevice| match found.numa_nodes.as_slice() {
        [only] => Some(only.id),
        all => device.numa_node.filter(|&id| all.iter().any(|node| node.id == id)),
    };
    for NumaNode { id, cpus, memory, .. } in &found.numa_nodes {
        let memory = memory.map(|bytes| format!(", {}", gibibytes(bytes))).unwrap_or_default();
        text += &format!("  NUMA node {id}: CPUs {}{memory}\n", if cpus.is_empty() { "none" } else { cpus });
        text += &branches(found, found.devices.iter().filter(|device| home(device) == Some(*id)));
    }
    let homeless = branches(found, found.devices.iter().filter(|device| home(device).is_none()));
    if !homeless.is_empty() {
        text += &format!("  On no known NUMA node\n{homeless}");
    }
    for adapter in found.adapters.iter().filter(|adapter| found.device_of(adapter).is_none()) {
        text += &format!("  {} (not on the PCI bus): {}\n", adapter.name, ports(adapter));
    }
    text
}

fn branches<'a>(found: &Inventory, devices: impl Iterator<Item = &'a PciDevice>) -> String {
    let mut by_switch = BTreeMap::<_, Vec<_>>::new();
    devices.for_each(|device| by_switch.entry(device.switch()).or_default().push(device));
    let mut text = String::new();
    for (switch, devices) in by_switch {
        text.extend(switch.map(|address| format!("    PCIe switch {address}\n")));
        let indent = if switch.is_some() { "      " } else { "    " };
        for device in devices {
            let kind = if device.is_gpu() { "GPU" } else { "adapter" };
            let mut lines = lines_of(found, device);
            if lines.is_empty() {
                lines.push(format!("{kind} without its driver"));
            }
            text.extend(lines.iter().map(|line| format!("{indent}{}  {line}\n", device.address)));
        }
    }
    text
}

fn lines_of(found: &Inventory, device: &PciDevice) -> Vec<String> {
    let gpu = |gpu: &GpuDevice| {
        let near = nearest(found, gpu)
            .map(|(distance, names)| format!("; nearest {} ({distance})", names.join(", ")));
        format!(
            "GPU {}: {}{}",
            gpu.minor,
            gpu.model.as_deref().unwrap_or("unknown model"),
            near.unwrap_or_default()
        )
    };
    let adapters = found.adapters.iter().filter(|adapter| adapter.pci.as_ref() == Some(&device.address));
    let adapters = adapters.map(|adapter| format!("{}: {}", adapter.name, ports(adapter)));
    found.gpus.iter().filter(|gpu| gpu.pci == device.address).map(gpu).chain(adapters).collect()
}

fn ports(adapter: &Adapter) -> String {
    let port = |port: &Port| {
        let rate = port.rate.map(|rate| format!(" {rate}")).unwrap_or_default();
        let names: String = port.interfaces.iter().map(|interface| format!(", {}", interface.name)).collect();
        format!("port {} {}{rate}, {}{names}", port.number, port.layer, port.state)
    };
    adapter.ports.iter().map(port).collect::<Vec<_>>().join("; ")
}
