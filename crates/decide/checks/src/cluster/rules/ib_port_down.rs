use protocol::rdma::{Inventory, LinkLayer, Physical};

pub use crate::fabric::port_down::RULE;
use crate::{
    Finding,
    cluster::{
        case::{Case, Effect, Seen},
        ports::{self, NO_RDMA, Needed},
    },
    fabric::{node_missing, words::RESEAT},
};

pub fn judge(case: &mut Case) {
    let nodes = ports::equipped(case, &RULE);
    let has_link = |inventory: &Inventory| Some(ports::best(inventory)?.1.has_link());
    let links: Vec<_> = nodes.iter().filter_map(|(_, devices)| has_link(&devices.inventory)).collect();
    let most_have_links = links.iter().filter(|&&has_link| has_link).count() * 2 > links.len();
    for (node, devices) in nodes {
        let (rdma, inventory) = (&node.expected.rdma, &devices.inventory);
        if case.is_explained(node.name, NO_RDMA) {
            continue;
        }
        for needed in ports::needed(node, inventory).iter().filter(|needed| !needed.port.has_link()) {
            let finding = RULE.error(format!("its port {} is down", needed.name()));
            report(
                case,
                node,
                finding.seen(ports::described(needed.adapter, needed.port)).fix(fix(needed)),
                needed.effects(),
            );
        }
        if most_have_links && !rdma.needs_a_port() && !rdma.is_absent && has_link(inventory) == Some(false) {
            let finding = RULE.warning("none of its InfiniBand ports has a link, unlike most nodes'");
            let lines = ports::infiniband(inventory).map(|(adapter, port)| ports::described(adapter, port));
            let fix = format!("if it should have none, write link = \"none\" in its [[nodes]]. {RESEAT}");
            report(case, node, lines.fold(finding, Finding::seen).fix(fix), ports::effects(false));
        }
    }
    case.fold_sweeps(node_missing::RULE.id, NO_RDMA);
    case.fold_sweeps(RULE.id, NO_RDMA);
}

/// The sweep sees the other end, and so knows a disabled port or a dead switch.
fn report(case: &mut Case, node: Seen, finding: Finding, effects: Vec<Effect>) {
    let is_it = |other: &Finding| {
        let is_own = other.rule == RULE.id && other.nodes.iter().any(|name| name == node.name);
        is_own || other.sufferers.iter().any(|name| name == node.name)
    };
    if !case.defer_to_sweep(node.name, &finding, &effects, is_it) {
        case.blame(node.name, finding, effects);
    }
}

fn fix(needed: &Needed) -> String {
    let interface = needed.port.interfaces.first().map_or("NAME", |interface| &interface.name);
    match (needed.port.layer, Physical::from_word(&needed.port.physical_state)) {
        (LinkLayer::Ethernet, _) => {
            format!("run `ip link set {interface} up` there, and check its cable and switch port")
        }
        (_, Physical::Disabled) => {
            "it is turned off, or its cable is out or of a kind that the card refuses; `dmesg` says which. \
            `beowright fabric port` enables a port"
                .to_owned()
        }
        _ => format!("check that the other end has power and is enabled. {RESEAT}"),
    }
}
