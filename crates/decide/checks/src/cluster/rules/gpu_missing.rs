use text::words::counted;

use crate::{
    Finding, Rule,
    cluster::{case::Case, gpus, ports, words::listed},
};

pub const RULE: Rule = Rule {
    id: "gpu-missing",
    summary: "A GPU is gone from the PCI bus",
    effect: "Jobs that are given it fail with \"no CUDA-capable device\", or slurmd does not start after the next boot.",
    detection: "NVIDIA's cards on the bus are counted against the cluster file, `slurm.conf` and `gres.conf`. Each must still \
        answer a read of its PCI registers. Neither the driver nor `nvidia-smi` is asked, so a sick card cannot hang it.",
    fix: "Cut the node's power and start it again. If the card stays away or falls again, check its seat, power cables and cooling.",
};

const FIX: &str = "cut its power and start it again; if the card stays away or falls again, check its seat, power cables and cooling";

pub fn judge(case: &mut Case) {
    for node in case
        .nodes
        .clone()
        .into_iter()
        .filter(|node| gpus::wanted(*node).is_some() && !node.expected.rdma.needs_a_port())
    {
        if let Some(Err(why)) = &node.found.devices {
            let finding = RULE
                .error("its PCI bus does not answer")
                .variant(crate::Variant::SilentBus)
                .seen(format!("the files of its devices give {why}"));
            case.blame(node.name, finding.fix(FIX), gpus::effects());
        }
    }
    for (node, devices) in ports::equipped(case, &RULE) {
        let Some((wanted, source)) = gpus::wanted(node) else { continue };
        let cards: Vec<_> = gpus::cards(&devices.inventory).into_iter().map(|card| &card.address).collect();
        let fallen: Vec<_> = cards.iter().filter(|address| devices.fallen.contains(address)).collect();
        // With no card at all, the device files decide: they may be stand-ins, or of a GPU that is not on PCI.
        let finding = if !fallen.is_empty() {
            RULE.error(format!(
                "{} fallen off the PCI bus",
                if fallen.len() == 1 { "a GPU has" } else { "GPUs have" }
            ))
            .seen(format!("the registers of {} read as all ones", listed(fallen)))
        } else if (1..wanted).contains(&cards.len()) {
            RULE.error(format!("it has {}, and {source} gives it {wanted}", counted(cards.len(), "GPU")))
                .seen(format!("on its PCI bus are {}", listed(cards)))
        } else {
            continue;
        };
        let log = devices.details.iter().flat_map(|details| details.gpu_log.iter().flatten());
        let falls = log.filter(|line| line.contains("fallen off")).map(|line| format!("log: {line}"));
        case.blame(node.name, falls.fold(finding, Finding::seen).fix(FIX), gpus::effects());
    }
}
