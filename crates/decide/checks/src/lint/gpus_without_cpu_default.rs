use super::{Notes, Subject, subject::gpus};
use crate::Rule;

pub const RULE: Rule = Rule {
    id: "gpus-without-cpu-default",
    summary: "A partition with GPUs has no fitting `DefCpuPerGPU`",
    effect: "Without one, a job that asks for four GPUs gets a single CPU, which cannot feed them. With \
        one that is too high, a job for all of a node's GPUs cannot be submitted.",
    detection: "A partition that shares nodes has GPUs, and `DefCpuPerGPU` is unset, or times a node's \
        GPUs it is above that node's CPUs.",
    fix: "Set `DefCpuPerGPU` on the partition to a node's CPUs divided by its GPUs.",
};

pub fn check(subject: &Subject, notes: &mut Notes) {
    for (partition, nodes) in subject.shared_partitions().into_iter().filter(|_| subject.splits_nodes()) {
        let shares =
            nodes.iter().filter_map(|node| Some((u64::from(node.cpus()).checked_div(gpus(node))?, node)));
        let Some((share, node)) = shares.min_by_key(|(share, _)| *share) else { continue };
        let fix = format!("write DefCpuPerGPU={} on the partition", share.max(1));
        match subject.default_of(partition, "DefCpuPerGPU") {
            None if share > 1 || (share == 1 && gpus(node) > 1) => {
                let message =
                    format!("in {}, a job gets one CPU however many GPUs it asks for", partition.name);
                notes.on(partition.settings.head(), RULE.warning(message).fix(fix));
            }
            Some(setting) if setting.number() > Some(share.max(1)) => {
                let (gpus, cpus) = (gpus(node), node.cpus());
                let message = format!(
                    "a job for all {gpus} GPUs of {} would need more than its {cpus} CPUs",
                    node.name
                );
                notes.on(setting, RULE.warning(message).fix(fix));
            }
            _ => {}
        }
    }
}
