use text::words::counted;

use crate::{
    Rule,
    cluster::{
        case::Case,
        gpus::{self, NO_GPUS},
        ports,
        words::listed,
    },
};

pub const RULE: Rule = Rule {
    id: "gpu-device-missing",
    summary: "A GPU lacks its device file, or its driver",
    effect: "slurmd waits 20 seconds and exits with \"can't stat gres.conf file /dev/nvidia0\". The driver makes these files \
        only when a program first uses it, which may be after slurmd has started.",
    detection: "The GPUs on the PCI bus, their driver and the files in `/dev` are compared with the files that `gres.conf` \
        names, and with the counts of `slurm.conf` and the cluster file.",
    fix: "Load the driver and make the files before slurmd starts, as `nvidia-smi -L` or nvidia-persistenced does.",
};

pub fn judge(case: &mut Case) {
    for (node, devices) in ports::equipped(case, &RULE) {
        if let Some(Err(why)) = &node.found.gres {
            case.skip(&RULE, node.name, &format!("gres.conf: {why}"));
        }
        let files = gpus::gres(node).into_iter().flat_map(|gres| &gres.files);
        let absent: Vec<_> = files.filter(|(_, exists)| !**exists).map(|(file, _)| file).collect();
        let (wanted, source) = gpus::wanted(node).unwrap_or_default();
        let cards = gpus::cards(&devices.inventory);
        let idle: Vec<_> = cards.iter().filter(|card| card.driver.as_deref() != Some("nvidia")).collect();
        let lacks_driver = !idle.is_empty() && cards.len() - idle.len() < wanted;
        let (message, fix) = if lacks_driver {
            let fix = "run `modprobe nvidia` there and restart slurmd. If that fails, build the driver for the running \
                kernel (`dkms autoinstall`), and keep nouveau off the cards";
            ("NVIDIA's driver is not loaded for its GPUs".to_owned(), fix)
        } else if !absent.is_empty() || devices.gpu_files.len() < wanted {
            let what =
                if absent.is_empty() { "a GPU's device file".to_owned() } else { nodeset::fold(&absent) };
            let fix = "run `nvidia-smi -L` there, which makes the files, and restart slurmd; `beowright apply` has slurmd do \
                that first. If the GPU is gone, correct the count";
            (format!("{what} is missing"), fix)
        } else {
            continue;
        };
        let mut finding = RULE.error(message).fix(fix);
        if wanted > 0 {
            finding = finding.seen(format!(
                "{source} gives it {}; it has {} on the PCI bus, and {}",
                counted(wanted, "GPU"),
                cards.len(),
                counted(devices.gpu_files.len(), "device file")
            ));
        }
        if !absent.is_empty() {
            finding = finding.seen(format!("gres.conf names {}", listed(absent)));
        }
        for card in idle.iter().filter(|_| lacks_driver) {
            finding = finding.seen(format!(
                "{} has {}",
                card.address,
                card.driver.as_deref().unwrap_or("no driver")
            ));
        }
        if !case.fold(node.name, NO_GPUS, &finding.message) {
            case.blame(node.name, finding, gpus::effects());
        }
    }
}
