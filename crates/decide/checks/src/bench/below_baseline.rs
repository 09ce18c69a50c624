use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use super::{Figure, Unit, some_of};
use crate::{Finding, Rule};

pub const RULE: Rule = Rule {
    id: "below-baseline",
    summary: "A figure is under half as good as its baseline",
    effect: "Something has changed since the baseline was saved: hardware, a driver, a setting or the \
        load.",
    detection: "With `--baseline`, each figure is compared with the saved one of the same name. Half the \
        rate or twice the time is a finding.",
    fix: "Look at what changed on the nodes that the finding names. If the change was meant, save a new \
        baseline.",
};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Compared {
    #[serde(flatten)]
    pub now: Figure,
    pub baseline: f64,
    /// Above 1 is better than the baseline, for times too.
    pub ratio: f64,
}

pub fn compare(now: &[Figure], baseline: &[Figure]) -> Vec<Compared> {
    let saved: HashMap<_, _> = baseline.iter().map(|figure| (&figure.name, figure.value)).collect();
    let compared = |figure: &Figure| {
        let baseline = saved.get(&figure.name).copied().filter(|&value| value > 0.0)?;
        Some(Compared { now: figure.clone(), baseline, ratio: ratio(figure.unit, figure.value, baseline) })
    };
    now.iter().filter_map(compared).collect()
}

fn ratio(unit: Unit, value: f64, baseline: f64) -> f64 {
    match unit {
        Unit::BytesPerSecond => value / baseline,
        Unit::Seconds => baseline / value,
    }
}

/// A fall on a node that has a finding already becomes a symptom of that.
pub fn check(compared: &[Compared], findings: &mut Vec<Finding>) {
    let line = |Compared { now, baseline, .. }: &Compared| {
        format!(
            "{}: {}, and {} in the baseline",
            now.name,
            now.unit.show(now.value),
            now.unit.show(*baseline)
        )
    };
    let mut fallen: Vec<_> =
        compared.iter().filter(|one| ratio(one.now.unit, one.now.at_best, one.baseline) < 0.5).collect();
    for cause in findings.iter_mut() {
        let its = fallen.extract_if(.., |one| one.now.nodes.iter().any(|node| cause.nodes.contains(node)));
        cause.symptoms.extend(some_of(its.map(line)).lines().map(str::to_owned));
    }
    if fallen.is_empty() {
        return;
    }
    let involved: BTreeSet<_> = fallen.iter().flat_map(|one| &one.now.nodes).collect();
    let is_common = |node: &&String| fallen.iter().all(|one| one.now.nodes.contains(node));
    let common: BTreeSet<_> = involved.iter().copied().filter(is_common).collect();
    let nodes = if common.is_empty() { involved } else { common };
    let finding = RULE
        .warning(format!("figures of {} are under half as good as their baseline", nodeset::fold(&nodes)));
    let finding = finding.on(nodes).seen(some_of(fallen.iter().copied().map(line)));
    findings.push(finding.fix("look at what has changed there, or save a new baseline"));
}
