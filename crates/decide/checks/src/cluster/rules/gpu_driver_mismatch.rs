use crate::{
    Rule,
    cluster::{
        case::{Case, Effect, NODES},
        gpus, ports,
    },
};

pub const RULE: Rule = Rule {
    id: "gpu-driver-mismatch",
    summary: "NVIDIA's loaded driver does not fit its libraries, or is too old for the CUDA toolkit",
    effect: "Programs fail with \"Driver/library version mismatch\", mostly after an unattended upgrade, or with \"CUDA \
        driver version is insufficient for CUDA runtime version\".",
    detection: "The version of the loaded module must be that of `libcuda`, and `nvidia-smi` must not say otherwise. It must \
        also reach NVIDIA's minimum for the toolkit in `/usr/local/cuda` or `/usr`, unless `cuda-compat` is installed.",
    fix: "Reboot to load the new module. For the toolkit, install a newer driver or an older CUDA.",
};

pub fn judge(case: &mut Case) {
    for (node, inventory, details) in ports::surveyed(case, &RULE) {
        let Some(loaded) = inventory.stack.nvidia.as_ref().map(|driver| &driver.version) else { continue };
        let mut complaints = details.gpus.iter().flat_map(|report| &report.complaints);
        let complaint = complaints.find(|line| line.contains("version mismatch"));
        let library = details.libcuda.as_ref().filter(|library| *library != loaded);
        if complaint.is_some() || library.is_some() {
            let finding = RULE
                .error("NVIDIA's loaded driver is of another version than its libraries")
                .seen(
                    library
                        .map(|library| format!("the module is {loaded}, and libcuda {library}"))
                        .unwrap_or_default(),
                )
                .seen(complaint.map(|line| format!("nvidia-smi: {line}")).unwrap_or_default())
                .fix(format!(
                    "run `beowright node reboot {NODES}`; if they still differ, install both from one source"
                ));
            case.blame(node.name, finding, [gpus::effects(), vec![Effect::mention("cuda")]].concat());
        } else if let Some((needed, cuda)) =
            inventory.stack.driver_needed_by_cuda().zip(inventory.stack.cuda.as_ref())
            && !details.has_cuda_compat
        {
            // Programs that bring their own CUDA still run.
            let finding = RULE
                .warning(format!("its NVIDIA driver is too old for its CUDA {cuda}"))
                .seen(format!("the driver is {loaded}, and that CUDA needs {needed} or later"))
                .fix("install a newer driver and reboot, or an older CUDA");
            case.blame(node.name, finding, ["nvidia", "cuda"].map(Effect::mention).to_vec());
        }
    }
}
