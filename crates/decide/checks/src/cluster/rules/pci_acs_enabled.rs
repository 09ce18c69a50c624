use std::collections::BTreeSet;

use protocol::rdma::{Distance, PciDevice};

use crate::{
    Rule,
    cluster::{case::Case, gpus, ports, words::listed},
};

pub const RULE: Rule = Rule {
    id: "pci-acs-enabled",
    summary: "A PCIe switch sends traffic between GPUs and adapters up to the processor",
    effect: "Transfers from GPU to GPU and GPUDirect RDMA are slow, and with the IOMMU on NCCL hangs or fails.",
    detection: "Where a GPU shares a PCIe switch with another GPU or an adapter, the ACS registers of the switch ports \
        between them are read. Redirection elsewhere does no harm.",
    fix: "Turn ACS, or I/O virtualisation, off in the firmware. `setpci` lasts until the next boot. A host that passes \
        these cards to virtual machines needs ACS.",
};

pub fn judge(case: &mut Case) {
    for (node, devices) in ports::equipped(case, &RULE) {
        let Some(details) = &devices.details else { continue };
        let inventory = &devices.inventory;
        let is_local = |device: &&PciDevice| device.driver.as_deref() != Some("vfio-pci");
        let mut between = BTreeSet::new();
        for gpu in gpus::cards(inventory).into_iter().filter(is_local) {
            let peers = inventory.devices.iter().filter(is_local).filter(|peer| peer.slot() != gpu.slot());
            for peer in peers.filter(|peer| gpu.distance_to(peer) <= Distance::Switches) {
                let shared = gpu
                    .upstream
                    .iter()
                    .zip(&peer.upstream)
                    .take_while(|(ours, theirs)| ours == theirs)
                    .count();
                between.extend(gpu.upstream[shared..].iter().chain(&peer.upstream[shared..]));
            }
        }
        let redirects = |address: &String| details.bridges.get(address).and_then(|bridge| bridge.redirects);
        if between.iter().any(|address| redirects(address).is_none()) {
            case.skip(&RULE, node.name, "the extended registers of its PCIe switches cannot be read");
        }
        between.retain(|address| redirects(address) == Some(true));
        if !between.is_empty() {
            let finding = RULE
                .warning("ACS sends the traffic between its GPUs and their neighbours through the processor")
                .seen(format!("ACSCtl has redirection on at {}", listed(between)))
                .fix("turn ACS off in its firmware; until the next boot, `setpci -s ADDRESS ECAP_ACS+6.w=0` does so for a port");
            case.blame(node.name, finding, Vec::new());
        }
    }
}
