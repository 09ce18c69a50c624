use protocol::rdma::{Distance, PciDevice};

use crate::{
    Finding, Rule,
    cluster::{
        case::Case,
        gpus,
        ports::{self, NO_RDMA},
    },
};

pub const RULE: Rule = Rule {
    id: "gpu-far-from-adapter",
    summary: "A GPU is on another NUMA node than every working adapter",
    effect: "Its traffic crosses the link between the processors. NCCL then does without GPUDirect, and a job that spans \
        nodes runs at that GPU's pace.",
    detection: "Each GPU's place on the PCI bus is compared with that of each active port that jobs use. It is a warning \
        where the file asks for `gpudirect`, and otherwise a note.",
    fix: "Put an adapter in a slot of that processor; `node topology` shows the layout. If the machine is built so, silence the rule.",
};

pub fn judge(case: &mut Case) {
    for (node, devices) in ports::equipped(case, &RULE) {
        let inventory = &devices.inventory;
        if gpus::wanted(node).is_none() {
            continue;
        }
        let working = ports::working(node, inventory);
        let adapters: Vec<_> =
            working.iter().filter_map(|(adapter, _)| inventory.device_of(adapter)).collect();
        let is_far = |card: &&PciDevice| {
            !adapters.is_empty()
                && adapters.iter().all(|adapter| card.distance_to(adapter) == Distance::Machine)
        };
        let far = gpus::cards(inventory).into_iter().filter(is_far);
        let lines: Vec<_> = far
            .filter_map(|card| {
                Some(format!(
                    "{} is on NUMA node {}, which has no working adapter",
                    card.address, card.numa_node?
                ))
            })
            .collect();
        let message = "a GPU is far from every adapter";
        if lines.is_empty() || case.fold(node.name, NO_RDMA, message) {
            continue;
        }
        let finding = if node.expected.rdma.gpudirect { RULE.warning(message) } else { RULE.info(message) };
        let fix = "put an adapter in a slot of that processor, or cable the one that is there; `beowright node topology` shows the layout";
        case.blame(node.name, lines.into_iter().fold(finding, Finding::seen).fix(fix), Vec::new());
    }
}
