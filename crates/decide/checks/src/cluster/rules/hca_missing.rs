use crate::{
    Rule,
    cluster::{
        case::Case,
        ports::{self, NO_RDMA},
        words::listed,
    },
};

pub const RULE: Rule = Rule {
    id: "hca-missing",
    summary: "An adapter that the cluster file counts on is not there",
    effect: "The node's jobs fall back to TCP, or fail.",
    detection: "A node that is to be on the fabric needs an adapter, and each of its `rdma_ports` must exist and answer on \
        the PCI bus. A container without any adapter is skipped.",
    fix: "Cut the node's power, reseat the card or try another slot. For a node without InfiniBand, write `link = \"none\"`.",
};

const RESEAT: &str =
    "cut its power and start it again; if the card stays away, reseat it or try another slot";

pub fn judge(case: &mut Case) {
    for (node, devices) in ports::equipped(case, &RULE) {
        let (rdma, inventory) = (&node.expected.rdma, &devices.inventory);
        if !rdma.needs_a_port() || case.is_explained(node.name, NO_RDMA) {
            continue;
        }
        let needed = ports::needed(node, inventory);
        let fallen = needed.iter().find_map(|needed| {
            Some((
                needed.adapter,
                devices.fallen.iter().find(|&address| Some(address) == needed.adapter.pci.as_ref())?,
            ))
        });
        let absent: Vec<_> = rdma.ports.iter().filter(|name| inventory.port(name).is_none()).collect();
        let finding = if ports::is_stand_in(node, inventory) {
            case.skip(&RULE, node.name, "it is a container without adapters, so its ports were not judged");
            continue;
        } else if let Some((adapter, address)) = fallen {
            RULE.error(format!("{} has fallen off the PCI bus", adapter.name))
                .seen(format!("the registers of {address} read as all ones"))
                .fix(RESEAT)
        } else if inventory.adapters.is_empty() {
            RULE.error("it has no RDMA adapter")
                .seen("the cluster file puts it on the fabric, and it has neither an RDMA device nor a free ConnectX card")
                .fix(format!("{RESEAT}. If it should have none, write link = \"none\" in its [[nodes]]"))
        } else if !absent.is_empty() {
            RULE.error(format!("it has no port {}", listed(absent)))
                .seen(format!(
                    "it has {}",
                    listed(inventory.ports().map(|(adapter, port)| adapter.name_of(port)))
                ))
                .fix(format!("correct `rdma_ports` if the names have changed. Otherwise {RESEAT}"))
        } else {
            continue;
        };
        let has_lost_a_network = rdma.networks.iter().any(|network| node.found.port_on(network).is_none());
        case.blame(
            node.name,
            finding,
            ports::effects(has_lost_a_network || fallen.is_some() && !rdma.networks.is_empty()),
        );
    }
}
