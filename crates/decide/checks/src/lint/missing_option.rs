use super::{Notes, Subject};
use crate::Rule;

pub const RULE: Rule = Rule {
    id: "missing-option",
    summary: "Something that every cluster needs is missing",
    effect: "Without a name or a controller, slurmctld does not start. Without nodes or a \
        partition, no job can.",
    detection: "`ClusterName`, `SlurmctldHost` or `ControlMachine`, `NodeName` and `PartitionName` are \
        looked for in `slurm.conf` and its includes.",
    fix: "Add the line.",
};

pub fn check(subject: &Subject, notes: &mut Notes) {
    let conf = subject.conf();
    let has = |key| conf.written().any(|setting| setting.is(key));
    // With MaxNodeCount, nodes may register themselves.
    let wanted = [
        (has("ClusterName"), true, "ClusterName", "ClusterName=NAME"),
        (has("SlurmctldHost") || has("ControlMachine"), true, "SlurmctldHost", "SlurmctldHost=HOST"),
        (
            has("NodeName") || has("MaxNodeCount"),
            !subject.since(23, 2),
            "NodeName",
            "the line that `slurmd -C` prints on each node",
        ),
        (
            has("PartitionName"),
            !subject.since(23, 2),
            "PartitionName",
            "PartitionName=main Nodes=ALL Default=YES",
        ),
    ];
    for (_, is_fatal, key, line) in wanted.into_iter().filter(|(is_there, ..)| !is_there) {
        let message = format!("the configuration has no {key}");
        let finding = if is_fatal { RULE.error(message) } else { RULE.warning(message) };
        notes.on_line(&subject.top, finding.fix(format!("add {line}")));
    }
}
