use crate::{
    Rule,
    cluster::{case::Case, gpus, ports},
};

pub const RULE: Rule = Rule {
    id: "peermem-not-loaded",
    summary: "Adapters have no way to the GPUs' memory",
    effect: "NCCL logs \"GPU Direct RDMA Disabled\", and copies all that it sends through the host's memory.",
    detection: "The RDMA stack must list NVIDIA's module in `/sys/kernel/mm/memory_peers`; that it is loaded is no proof. \
        DMA-BUF does as well, and needs the open driver, Linux 5.12, CUDA 11.7 and a ConnectX-4 or later. Unless the file asks for \
        `gpudirect`, it is a note. `bench rdma` really registers a GPU's memory.",
    fix: "Load `nvidia_peermem`, built after the vendor's OFED was installed, or install NVIDIA's open kernel modules.",
};

pub fn judge(case: &mut Case) {
    for (node, inventory, details) in ports::surveyed(case, &RULE) {
        let (stack, is_asked) = (&inventory.stack, node.expected.rdma.gpudirect);
        let has_card = ports::working(node, inventory).iter().any(|(adapter, _)| adapter.pci.is_some());
        let could_use_it = has_card && stack.nvidia.is_some() && gpus::wanted(node).is_some();
        let Some(lack) = inventory.lack_for_dma_buf().filter(|_| could_use_it && !details.has_peer_memory)
        else {
            continue;
        };
        let finding = if ["nvidia_peermem", "nv_peer_mem"].iter().any(|module| stack.has_module(module)) {
            // Some stacks take the module and list nothing, so this is no proof of a fault either.
            let message = "its peer-memory module is loaded, but the RDMA stack does not list it";
            let finding = if is_asked { RULE.warning(message) } else { RULE.info(message) };
            finding.seen("/sys/kernel/mm/memory_peers has no nv_mem, and NCCL before 2.23 looks only there").fix(
                "try it with `beowright bench rdma`. If that fails, build NVIDIA's driver again for this OFED; if it passes, use NCCL 2.23 or later",
            )
        } else {
            let message = "GPUDirect RDMA cannot work, since nvidia_peermem is not loaded";
            let finding = if is_asked { RULE.error(message) } else { RULE.info(message) };
            finding.fix(match stack.ofed {
                Some(_) => "run `modprobe nvidia_peermem` there; if it is refused, build NVIDIA's driver again for this OFED",
                None => "install NVIDIA's open kernel modules for DMA-BUF, or the vendor's OFED for nvidia_peermem",
            })
        };
        case.blame(node.name, finding.seen(format!("DMA-BUF, the other way, needs {lack}")), Vec::new());
    }
}
