use protocol::evidence::GpuReport;
use text::words::counted;

use crate::{
    Finding, Rule,
    cluster::{
        case::{Case, NODES},
        gpus::{self, NO_GPUS},
        ports,
    },
};

pub const RULE: Rule = Rule {
    id: "gpu-error",
    summary: "A GPU is in error",
    effect: "Jobs on it crash, hang or compute wrongly, while Slurm keeps giving it out.",
    detection: "`nvidia-smi` must list every GPU within 20 seconds, with no uncorrected memory error and no reset pending. It is \
        run only where the driver and its device files are there already. The kernel's log of the last day is searched for \
        the Xids that mean a fault of the card and not of a program.",
    fix: "Reset the GPU or reboot the node. If it comes back, send `nvidia-bug-report.sh` to the vendor.",
};

/// Uncorrected memory errors, a halted controller, a failed remapping, NVLink, a fall off the bus, and the GSP.
const FAULTS_OF_THE_CARD: [u32; 9] = [48, 62, 64, 74, 79, 95, 119, 120, 140];

pub fn judge(case: &mut Case) {
    for (node, devices) in ports::equipped(case, &RULE) {
        let wanted = gpus::wanted(node).map(|(count, _)| count);
        let is_driven =
            gpus::cards(&devices.inventory).iter().any(|card| card.driver.as_deref() == Some("nvidia"));
        let Some(details) = devices.details.as_ref().filter(|_| is_driven) else {
            if wanted.is_some() {
                case.skip(&RULE, node.name, "no GPU of its has NVIDIA's driver");
            }
            continue;
        };
        for why in [details.gpus.as_ref().err(), details.gpu_log.as_ref().err()].into_iter().flatten() {
            case.skip(&RULE, node.name, why);
        }
        let faults = details.gpus.as_ref().map(|report| faults(report, wanted)).unwrap_or_default();
        let logged: Vec<_> = details.gpu_log.iter().flatten().filter(|line| is_the_cards(line)).collect();
        let finding = match (faults.is_empty(), logged.is_empty()) {
            (true, true) => continue,
            // A reset may have mended it since.
            (true, false) => RULE.warning("its driver has logged a fault of a GPU within the last day"),
            (false, _) => RULE.error("a GPU is in error"),
        };
        let lines = faults.into_iter().chain(logged.iter().map(|line| format!("log: {line}")));
        let finding = lines.fold(finding, Finding::seen).fix(format!(
            "run `beowright node reboot {NODES}`; if it comes back, the card or its power supply needs repair"
        ));
        if !case.fold(node.name, NO_GPUS, &finding.evidence) {
            case.blame(node.name, finding, gpus::effects());
        }
    }
}

fn faults(report: &GpuReport, wanted: Option<usize>) -> Vec<String> {
    let mut lines: Vec<_> = report.complaints.iter().map(|line| format!("nvidia-smi: {line}")).collect();
    if let Some(wanted) = wanted.filter(|&wanted| lines.is_empty() && report.gpus.len() < wanted) {
        lines.push(format!("nvidia-smi lists {} of its {wanted} GPUs", report.gpus.len()));
    }
    for gpu in &report.gpus {
        let signs = [
            (
                gpu.uncorrected_errors > 0,
                format!("has had {}", counted(gpu.uncorrected_errors as usize, "uncorrected memory error")),
            ),
            (gpu.awaits_reset, "needs a reset to set bad memory aside".to_owned()),
            (gpu.is_worn_out, "cannot set its bad memory aside, and must be replaced".to_owned()),
        ];
        lines.extend(
            signs.into_iter().filter(|(holds, _)| *holds).map(|(_, what)| format!("{} {what}", gpu.pci)),
        );
    }
    lines
}

/// A line is as `NVRM: Xid (PCI:0000:3b:00): 79, pid=...`.
fn is_the_cards(line: &str) -> bool {
    let number = line.split_once("): ").and_then(|(_, rest)| rest.split(',').next()?.trim().parse().ok());
    number.is_some_and(|number| FAULTS_OF_THE_CARD.contains(&number))
}
