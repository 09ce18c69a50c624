use crate::{Rule, cluster::case::Case};

pub const RULE: Rule = Rule {
    id: "partition-closed",
    summary: "A partition was closed by a command",
    effect: "Its jobs pend or are refused, while all of its nodes look idle.",
    detection: "The state that slurmctld gives each partition is compared with the one in `slurm.conf`.",
    fix: "Open it with `scontrol update PartitionName=NAME State=UP`, if whoever closed it agrees.",
};

pub fn judge(case: &mut Case) {
    let Some((controller, view)) = case.view() else { return };
    for partition in slurm::records::one_a_line(&view.partitions) {
        let (Some(name), Some(state)) = (partition.get("PartitionName"), partition.get("State")) else {
            continue;
        };
        let written = controller.conf().and_then(|conf| conf.partition_states.get(name));
        if state != "UP" && written.is_none_or(|written| written == "UP") {
            let finding =
                RULE.warning(format!("the partition {name} is {state}")).seen("slurm.conf has it up");
            case.blame(
                controller.name,
                finding.fix(format!("run `scontrol update PartitionName={name} State=UP`")),
                Vec::new(),
            );
        }
    }
}
