use std::collections::HashMap;

use crate::{
    Rule,
    cluster::case::{Case, Effect, Trouble},
};

pub const RULE: Rule = Rule {
    id: "node-not-in-slurm",
    summary: "Slurm does not know a compute node, or has it in no partition",
    effect: "The node never gets a job.",
    detection: "The cluster file's compute nodes are compared with those that slurmctld lists.",
    fix: "Add it to `slurm.conf` and restart the daemons. `apply` does that.",
};

pub fn judge(case: &mut Case) {
    let Some(Ok(statuses)) = case.view().map(|(_, view)| slurm::nodes::parse(&view.nodes)) else { return };
    let known: HashMap<_, _> = statuses.iter().map(|status| (status.name.as_str(), status)).collect();
    for node in case.nodes.clone().into_iter().filter(|node| node.expected.duties.compute) {
        let name = node.conf().and_then(|conf| conf.own_line.as_ref()).map_or(node.name, |line| &line.name);
        let finding = match known.get(name) {
            None => RULE.error("Slurm does not know it").seen("`scontrol show node` does not list it"),
            Some(status) if status.partitions.is_empty() => {
                RULE.warning("it is in no partition").seen("`scontrol show node` gives it none")
            }
            Some(_) => continue,
        };
        if !case.fold(node.name, Trouble::Absence, &finding.message) {
            let fix = "add it to slurm.conf and restart the daemons, or run `beowright apply`";
            case.blame(node.name, finding.fix(fix), vec![Effect::mention("nodename")]);
        }
    }
}
