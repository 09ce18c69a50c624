use protocol::{
    expected::{ExpectedModes, RdmaKind},
    rdma::{Adapter, Inventory, LinkLayer, Port, PortMode, RoceVersion},
};

use crate::{
    Rule,
    cluster::{
        case::{Case, NODES, Seen},
        ports::{self, NO_RDMA, Needed},
    },
};

pub const RULE: Rule = Rule {
    id: "hca-wrong-mode",
    summary: "A port runs as Ethernet where it should be InfiniBand, or the other way round",
    effect: "The link stays down although the cable is good, or the interface has another name. Second-hand cards often \
        come in the other mode.",
    detection: "Each port's link layer is compared with `port_modes`, and with what `link`, `rdma_ports` and the node's \
        networks need. A port with a link may be either if only `rdma_ports` names it, and may be Ethernet if \
        `port_modes` names no device. A port beneath a network of RoCE v2 must offer that version.",
    fix: "Set the mode with `hca set-mode`, and restart what it says.",
};

/// ConnectX-4 Lx, 6 Dx and 6 Lx.
const ETHERNET_ONLY: [u16; 3] = [0x1015, 0x101d, 0x101f];

pub fn judge(case: &mut Case) {
    for (node, devices) in ports::equipped(case, &RULE) {
        let inventory = &devices.inventory;
        if case.is_explained(node.name, NO_RDMA) {
            continue;
        }
        let needed = ports::needed(node, inventory);
        for (adapter, port) in inventory.ports() {
            let need = needed.iter().find(|needed| std::ptr::eq(needed.port, port));
            let lacking = lacking_layer(node, inventory).filter(|_| adapter.pci.is_some());
            let declared = declared_layer(node, inventory, adapter, port);
            let (wanted, why) = match (declared, lacking.or(need.and_then(|need| implied_layer(node, need))))
            {
                (Some(layer), _) => (layer, "`port_modes` says"),
                (None, Some(layer)) => (layer, "the cluster file needs"),
                (None, None) => continue,
            };
            if wanted == port.layer {
                continue;
            }
            let mode = if wanted == LinkLayer::Infiniband { PortMode::Ib } else { PortMode::Eth };
            let message = format!("a port runs as {}, and {why} {wanted}", port.layer);
            let is_cut_off = need.is_some() || lacking.is_some();
            let finding = if is_cut_off { RULE.error(message) } else { RULE.warning(message) };
            let finding = finding.seen(ports::described(adapter, port)).fix(format!(
                "run `beowright hca set-mode {mode} -w {NODES}` for that port, and restart what it says"
            ));
            let stops_ip = !node.expected.rdma.networks.is_empty();
            case.blame(node.name, finding, if is_cut_off { ports::effects(stops_ip) } else { Vec::new() });
        }
        for needed in needed.iter().filter(|needed| needed.port.roce_version() == Some(RoceVersion::V1)) {
            if let Some(network) =
                needed.network.filter(|network| network.kind == RdmaKind::Roce(Some(RoceVersion::V2)))
            {
                let finding = RULE
                    .error(format!("its port offers only RoCE v1, and the network {} is of v2", network.name))
                    .seen(format!("{} has no GID of RoCE v2", needed.name()))
                    .fix("write `version = 1` for that network, or use a ConnectX-3 Pro or a later card");
                case.blame(node.name, finding, ports::effects(false));
            }
        }
    }
}

/// A layer that the node needs, and none of its ports has.
fn lacking_layer(node: Seen, inventory: &Inventory) -> Option<LinkLayer> {
    let rdma = &node.expected.rdma;
    let mut layers = rdma
        .networks
        .iter()
        .map(ports::layer_of)
        .chain(rdma.needs_infiniband().then_some(LinkLayer::Infiniband));
    layers.find(|&layer| inventory.ports().all(|(_, port)| port.layer != layer))
}

/// That of the port's own network. Without one and without a link, the only layer that the file may mean.
fn implied_layer(node: Seen, need: &Needed) -> Option<LinkLayer> {
    if need.network.is_some() || need.port.has_link() {
        return need.network.map(ports::layer_of);
    }
    let rdma = &node.expected.rdma;
    let roce = || rdma.networks.iter().filter(|network| matches!(network.kind, RdmaKind::Roce(_)));
    if rdma.needs_infiniband() {
        roce().next().is_none().then_some(LinkLayer::Infiniband)
    } else {
        roce().any(|network| node.found.port_on(network).is_none()).then_some(LinkLayer::Ethernet)
    }
}

/// A port that senses its peer may be either, but then the other needs decide.
fn declared_layer(node: Seen, inventory: &Inventory, adapter: &Adapter, port: &Port) -> Option<LinkLayer> {
    let device =
        inventory.device_of(adapter).filter(|device| device.is_mellanox_adapter() && !device.is_virtual)?;
    let address_of = |card: &ExpectedModes| {
        let name = card.adapter.as_ref()?;
        let named = inventory.adapters.iter().find(|adapter| adapter.name == *name);
        Some(named.and_then(|adapter| adapter.pci.as_ref()).unwrap_or(name).to_ascii_lowercase())
    };
    // A name stands for the ports of its own function, and with two different modes for the whole card.
    let names_it = |card: &&ExpectedModes| match address_of(card) {
        Some(address) => device.address.ends_with(&address),
        None => !ETHERNET_ONLY.contains(&device.device),
    };
    let spans_it = |card: &&ExpectedModes| {
        let slot = address_of(card).and_then(|address| Some(address.rsplit_once('.')?.0.to_owned()));
        card.modes[0] != card.modes[1] && slot.is_some_and(|slot| device.slot().ends_with(&slot))
    };
    let cards = || node.expected.rdma.modes.iter();
    let card = cards().find(names_it).or_else(|| cards().find(spans_it))?;
    // Chips that can do both are also sold for Ethernet alone, which sysfs does not tell.
    let may_be_fixed = card.adapter.is_none() && port.layer == LinkLayer::Ethernet && port.has_link();
    // From ConnectX-4 on, a card's second port is port 1 of its second function.
    let function: usize = device.address.rsplit('.').next()?.parse().ok()?;
    match card.modes.get(function + usize::from(port.number).checked_sub(1)?)? {
        PortMode::Ib => (!may_be_fixed).then_some(LinkLayer::Infiniband),
        PortMode::Eth => Some(LinkLayer::Ethernet),
        PortMode::Vpi => None,
    }
}
