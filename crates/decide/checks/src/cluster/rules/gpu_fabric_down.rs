use crate::{
    Finding, Rule,
    cluster::{
        case::Case,
        gpus::{self, NO_GPUS},
        ports,
    },
};

pub const RULE: Rule = Rule {
    id: "gpu-fabric-down",
    summary: "GPUs that are joined by NVSwitches lack their Fabric Manager",
    effect: "`nvidia-smi` looks well, and every CUDA program fails with error 802, \"system not yet initialized\".",
    detection: "Where the PCI bus has NVSwitches, or the ConnectX chip that leads to them on an HGX B200, \
        `nv-fabricmanager` must run. `check` also asks `nvidia-smi` whether each GPU has joined its NVLink fabric.",
    fix: "Install Fabric Manager in exactly the driver's version, with `nvlsm` from HGX B200 on, and start \
        `nvidia-fabricmanager`.",
};

pub fn judge(case: &mut Case) {
    for (node, devices) in ports::equipped(case, &RULE) {
        let reports = devices.details.iter().flat_map(|details| &details.gpus);
        let left_out: Vec<_> = (reports.flat_map(|report| &report.gpus))
            .filter_map(|gpu| {
                Some(format!("the fabric state of {} is: {}", gpu.pci, gpu.fabric_fault.as_ref()?))
            })
            .collect();
        let finding = if gpus::wanted(node).is_none() {
            continue;
        } else if devices.inventory.needs_fabric_manager() && !devices.runs_fabric_manager {
            RULE.error("Fabric Manager does not run, so CUDA cannot start on its GPUs")
                .seen("it has NVSwitches, and no process nv-fabricmanager")
                .fix(
                    "run `systemctl enable --now nvidia-fabricmanager` there. Its package must have exactly the \
                     driver's version, and from HGX B200 on it needs nvlsm and the module ib_umad",
                )
        } else if !left_out.is_empty() {
            RULE.error("a GPU has not joined its NVLink fabric, so CUDA cannot start on it").fix(
                "read /var/log/fabricmanager.log there, or on the host or switch tray that has the NVSwitches; \
                 then reboot the node",
            )
        } else {
            continue;
        };
        let finding = left_out.into_iter().fold(finding, Finding::seen);
        if !case.fold(node.name, NO_GPUS, &finding.message) {
            case.blame(node.name, finding, gpus::effects());
        }
    }
}
