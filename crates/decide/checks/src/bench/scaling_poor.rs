use super::{Step, unhindered};
use crate::{Finding, Rule};

pub const RULE: Rule = Rule {
    id: "scaling-poor",
    summary: "More cores do not make the built-in kernel faster",
    effect: "Its ranks hardly talk, so it should gain with every core. If it does not, no program will: \
        cores are throttled or shared, or one node is slower.",
    detection: "Its efficiency is under half while each rank has a physical core. Where the ranks spent \
        that time waiting for a CPU, as on virtual machines that share a host, it is only a note.",
    fix: "Look for other processes on the nodes, for a power-saving governor or heat, and for ranks that \
        are bound to one core.",
};

pub fn check(steps: &[Step]) -> Option<Finding> {
    let poor = || {
        let poor = steps.iter().filter(|step| !step.exceeds_cores && step.efficiency < 0.5);
        poor.filter_map(|step| Some((step, step.cpu_wait?)))
    };
    let unexplained = poor().find(|(step, wait)| unhindered(step.efficiency, *wait) < 0.5);
    let (step, wait) = unexplained.or(poor().next())?;
    let message = format!(
        "{} ranks on {} cores reach {:.0}% efficiency",
        step.ranks,
        step.cores,
        step.efficiency * 100.0
    );
    let finding = match unexplained {
        Some(_) => RULE.warning(message).fix("look for a slow node, a power-saving governor or heat"),
        None => RULE
            .info(message)
            .fix("look for other work on those cores, or for ranks that are bound to the same one"),
    };
    Some(finding.seen(format!("a rank waited for a CPU for {:.0}% of the time", wait * 100.0)))
}
