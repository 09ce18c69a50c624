use crate::{
    Rule,
    cluster::{
        case::{Case, Effect},
        gpus::{self, NO_GPUS},
    },
};

pub const RULE: Rule = Rule {
    id: "gpu-autodetect-unavailable",
    summary: "`gres.conf` asks for a detection of GPUs that this Slurm cannot do",
    effect: "slurmd exits, or reports no GPUs and is drained. Distributions build Slurm without NVIDIA's library.",
    detection: "The `AutoDetect` that holds for the node needs its plugin, such as `gpu_nvml.so`, and slurmd must not have \
        logged that it cannot load the library.",
    fix: "List `File=` for each GPU in place of `AutoDetect`, as `apply` does, or install a Slurm with that plugin.",
};

pub fn judge(case: &mut Case) {
    for node in case.nodes.clone() {
        let Some((gres, detector)) = gpus::gres(node).and_then(|gres| Some((gres, gres.detector.as_ref()?)))
        else {
            continue;
        };
        // One file may serve nodes with GPUs and without.
        let line = node.conf().and_then(|conf| conf.own_line.as_ref()?.gres.as_deref());
        if !line.is_some_and(|line| line.contains("gpu")) && node.expected.gpus <= Some(0) {
            continue;
        }
        let kind = &detector.kind;
        if detector.has_plugin != Some(false) && detector.complaint.is_none() {
            if detector.has_plugin.is_none() {
                case.skip(&RULE, node.name, "the folder of Slurm's plugins was not found");
            }
            continue;
        }
        let lacks_plugin = detector.has_plugin == Some(false);
        let plugin = lacks_plugin.then(|| format!("there is no plugin gpu_{kind}.so"));
        let message = format!("its Slurm cannot use AutoDetect={kind}");
        // Files that are listed too still work, as long as slurmd runs.
        let runs = node.found.daemons.values().all(|daemon| daemon.process.is_some());
        let finding =
            if gres.files.is_empty() || !runs { RULE.error(message) } else { RULE.warning(message) };
        let finding = finding
            .seen(plugin.unwrap_or_default())
            .seen(detector.complaint.as_ref().map(|line| format!("log: {line}")).unwrap_or_default())
            .fix(format!(
                "list File= for each GPU in gres.conf in its place, as `beowright apply` does, or install Slurm's {kind} \
                plugin and its library; then restart slurmd"
            ));
        if lacks_plugin || !case.fold(node.name, NO_GPUS, &finding.message) {
            let effects = ["gpu context", "gpu plugin", "gres", &format!("gpu/{kind}")].map(Effect::mention);
            case.blame(node.name, finding, effects.to_vec());
        }
    }
}
