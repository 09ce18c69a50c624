use model::{
    evidence::Devices,
    expected::RdmaKind,
    rdma::{LinkLayer, PciDevice},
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

fn trouble(node: Seen, devices: &Devices) -> Option<Finding> {
    let (rdma, inventory) = (&node.expected.rdma, &devices.inventory);
    let is_idle = |card: &&PciDevice| {
        card.is_mellanox_adapter()
            && !card.is_virtual
            && card.driver.as_ref().is_none_or(|driver| driver.starts_with("mlx"))
            // A bond of a card's two ports is one device.
            && inventory.adapters.iter().filter_map(|adapter| inventory.device_of(adapter)).all(|known| known.slot() != card.slot())
    };
    let idle: Vec<_> = inventory.devices.iter().filter(is_idle).collect();
    let lacks_a_port = rdma.ports.iter().any(|name| inventory.port(name).is_none())
        || rdma.needs_infiniband() && ports::best(inventory).is_none();
    let bare = rdma.networks.iter().find(|network| node.found.port_on(network).is_none());
    if let Some(card) = idle.first().filter(|_| lacks_a_port || bare.is_some()) {
        return Some(of_cards(
            RULE.error(format!("{} is not loaded, or has refused its card", module(card))),
            &idle,
        ));
    }
    if !rdma.needs_a_port() {
        let is_meant = |card: &&&PciDevice| INFINIBAND_CLASSES.contains(&(card.class >> 8));
        let is_checked = node.inventory().is_some() && !rdma.is_absent && inventory.adapters.is_empty();
        let card = idle.iter().find(is_meant).filter(|_| is_checked)?;
        return Some(of_cards(
            RULE.warning(format!("{} is not loaded for its InfiniBand card", module(card))),
            &idle,
        ));
    }
    let has_ipoib = ports::infiniband(inventory).any(|(_, port)| !port.interfaces.is_empty());
    let has_only =
        |layer| !inventory.adapters.is_empty() && inventory.ports().all(|(_, port)| port.layer == layer);
    match bare.map(|network| (network, node.found.interface_with(network.address))) {
        Some((network, None)) if matches!(network.kind, RdmaKind::Ipoib(_)) && !has_ipoib && ports::best(inventory).is_some() => Some(
            RULE.error("ib_ipoib is not loaded")
                .seen(format!("none of its InfiniBand ports has an interface for the network {}", network.name))
                .fix(load("ib_ipoib")),
        ),
        Some((network, Some(interface)))
            if matches!(network.kind, RdmaKind::Roce(_)) && !has_only(LinkLayer::Infiniband) && !ports::is_stand_in(node, inventory) =>
        {
            Some(
                RULE.error(format!("no RDMA device lies beneath its interface on the network {}", network.name))
                    .seen(format!("{} has {}, and is no port's interface", interface.name, network.address))
                    .fix(format!(
                        "load the RDMA driver of that card; for Soft-RoCE, run `rdma link add rxe0 type rxe netdev {}`",
                        interface.name
                    )),
            )
        }
        _ if !devices.has_verbs && !inventory.adapters.is_empty() && !node.found.is_container => Some(
            RULE.error("ib_uverbs is not loaded, so no program can open its adapters")
                .seen("there is no /dev/infiniband/uverbs0")
                .fix(load("ib_uverbs")),
        ),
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
