use protocol::{
    evidence::Devices,
    expected::{RdmaKind, RdmaNetwork},
    rdma::{Inventory, PciDevice},
};

use crate::{
    Finding, Rule,
    cluster::{
        case::{Case, Seen},
        ports,
    },
};

pub const RULE: Rule = Rule {
    id: "rdma-driver-not-loaded",
    summary: "A part of the RDMA driver is not loaded, or the driver does not answer",
    effect: "`ibstat` or `ibv_devices` shows nothing, or the IPoIB interface is missing. MPI and NCCL fall back to TCP, or fail.",
    detection: "Each ConnectX card on the PCI bus must have its RDMA device, programs must be able to open it, and each \
        IPoIB or RoCE network must have a port beneath it. A card that is passed to a virtual machine is left out, and so is \
        a spare one.",
    fix: "Load the module that is named. If it is loaded, `dmesg` says why it refused the card. A vendor's OFED must be \
        built for the running kernel.",
};

const INFINIBAND_CLASSES: [u32; 2] = [0x0207, 0x0c06];

pub fn judge(case: &mut Case) {
    for node in case.nodes.clone() {
        let rdma = &node.expected.rdma;
        let finding = match &node.found.devices {
            Some(Ok(devices)) => trouble(node, devices),
            Some(Err(why)) if rdma.needs_a_port() => Some(
                RULE.error("the driver of its adapters does not answer")
                    .seen(format!("the files of its devices give {why}"))
                    .fix("read `dmesg` there for commands to the firmware that time out; such a card needs a reboot"),
            ),
            _ => None,
        };
        if let Some(finding) = finding {
            // IPoIB and Ethernet do without the part that programs use.
            let stops_ip = rdma.networks.iter().any(|network| {
                node.found.interface_with(network.address).is_none_or(|interface| !interface.is_up)
            });
            case.blame(node.name, finding, ports::effects(stops_ip));
        }
    }
}

/// From the card up.
fn trouble(node: Seen, devices: &Devices) -> Option<Finding> {
    let (rdma, inventory) = (&node.expected.rdma, &devices.inventory);
    let idle = idle_cards(inventory);
    if !rdma.needs_a_port() {
        let is_checked = node.inventory().is_some() && !rdma.is_absent && inventory.adapters.is_empty();
        let card = idle.iter().find(|card| is_checked && INFINIBAND_CLASSES.contains(&(card.class >> 8)))?;
        let message = format!("{} is not loaded for its InfiniBand card", module(card));
        return Some(of_cards(RULE.warning(message), &idle));
    }
    let bare = rdma.networks.iter().find(|network| node.found.port_on(network).is_none());
    let lacks_a_port = bare.is_some()
        || rdma.ports.iter().any(|name| inventory.port(name).is_none())
        || rdma.needs_infiniband() && ports::best(inventory).is_none();
    if let Some(card) = idle.first().filter(|_| lacks_a_port) {
        let message = format!("{} is not loaded, or has refused its card", module(card));
        return Some(of_cards(RULE.error(message), &idle));
    }
    let lacks_verbs = !devices.has_verbs && !inventory.adapters.is_empty() && !node.found.is_container;
    bare.and_then(|network| of_network(node, inventory, network)).or_else(|| {
        let finding = RULE.error("ib_uverbs is not loaded, so no program can open its adapters");
        lacks_verbs.then(|| finding.seen("there is no /dev/infiniband/uverbs0").fix(load("ib_uverbs")))
    })
}

/// Those without an RDMA device. A bond of a card's two ports has only one.
fn idle_cards(inventory: &Inventory) -> Vec<&PciDevice> {
    let working: Vec<_> =
        inventory.adapters.iter().filter_map(|adapter| inventory.device_of(adapter)).collect();
    let is_idle = |card: &&PciDevice| {
        let is_for_this_node = card.driver.as_ref().is_none_or(|driver| driver.starts_with("mlx"));
        is_for_this_node && !card.is_virtual && working.iter().all(|known| known.slot() != card.slot())
    };
    inventory.devices.iter().filter(|device| device.is_mellanox_adapter()).filter(is_idle).collect()
}

/// For a network that has no port beneath it. Ports in the other mode are another rule's.
fn of_network(node: Seen, inventory: &Inventory, network: &RdmaNetwork) -> Option<Finding> {
    let (name, address) = (&network.name, network.address);
    let infiniband: Vec<_> = ports::infiniband(inventory).map(|(_, port)| port).collect();
    let has_only_infiniband = !infiniband.is_empty() && infiniband.len() == inventory.ports().count();
    match (network.kind, node.found.interface_with(address)) {
        (RdmaKind::Ipoib(_), None) if !infiniband.is_empty() => {
            let seen = format!("none of its InfiniBand ports has an interface for the network {name}");
            let finding = RULE.error("ib_ipoib is not loaded").seen(seen).fix(load("ib_ipoib"));
            infiniband.iter().all(|port| port.interfaces.is_empty()).then_some(finding)
        }
        (RdmaKind::Roce(_), Some(own)) if !has_only_infiniband && !ports::is_stand_in(node, inventory) => {
            let soft = format!("rdma link add rxe0 type rxe netdev {}", own.name);
            let finding = RULE
                .error(format!("no RDMA device lies beneath its interface on the network {name}"))
                .seen(format!("{} has {address}, and is no port's interface", own.name));
            Some(finding.fix(format!("load the RDMA driver of that card; for Soft-RoCE, run `{soft}`")))
        }
        _ => None,
    }
}

/// The one that makes the card's RDMA device, and loads the rest.
fn module(card: &PciDevice) -> &'static str {
    if card.is_before_connectx_4() { "mlx4_ib" } else { "mlx5_ib" }
}

fn of_cards(finding: Finding, cards: &[&PciDevice]) -> Finding {
    let line = |card: &&PciDevice| match &card.driver {
        Some(driver) => format!("the card at {} has {driver}, and no RDMA device", card.address),
        None => format!("the card at {} has no driver", card.address),
    };
    cards.iter().map(line).fold(finding, Finding::seen).fix(load(module(cards[0])))
}

fn load(module: &str) -> String {
    format!(
        "run `modprobe {module}` there, and read `dmesg` if that does not help; `beowright apply` loads it at boot"
    )
}
