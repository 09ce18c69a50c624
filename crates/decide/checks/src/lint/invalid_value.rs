use slurm::{
    Version,
    options::{Known, Standing},
};

use super::{
    Notes, Subject,
    mark::{MOST_FINDINGS, brief},
};
use crate::Rule;

pub const RULE: Rule = Rule {
    id: "invalid-value",
    summary: "A key has a value that Slurm cannot take",
    effect: "Slurm refuses the file, or cannot load the plugin. With a few keys it starts all the same, \
        and jobs fail or go unrecorded.",
    detection: "Numbers, switches and times are read as Slurm reads them. Plugins and flags are compared \
        with those that come with the release.",
    fix: "Write one of the values that the finding offers. Memory is in MiB, without a unit.",
};

pub fn check(subject: &Subject, notes: &mut Notes) {
    let findings = subject.pairs().filter_map(|pair| {
        let known = pair.known.filter(|known| known.works_in(subject.version))?;
        Some((pair.setting, judge(known, &pair.setting.value, subject.version)?))
    });
    findings.take(MOST_FINDINGS + 1).for_each(|(setting, finding)| notes.on(setting, finding));
}

pub fn is_refused(known: &Known, value: &str, version: Version) -> bool {
    judge(known, value, version).is_some_and(|finding| finding.severity == crate::Severity::Error)
}

fn judge(known: &Known, value: &str, version: Version) -> Option<crate::Finding> {
    let key = known.name;
    let finding = |message, is_refused| {
        if is_refused && known.is_checked_at_start(version) {
            RULE.error(message)
        } else {
            RULE.warning(message)
        }
    };
    if let Some(wanted) = known.wanted_for(value) {
        let unit =
            if key.contains("Mem") && wanted.contains("whole") { ", in MiB and without a unit" } else { "" };
        return Some(
            finding(format!("{key} cannot be {}", brief(value)), true).fix(format!("write {wanted}{unit}")),
        );
    }
    let choices = known.choices()?;
    let item = choices
        .items(value, version)
        .into_iter()
        .find(|item| choices.standing(item, version) == Standing::Unknown)?;
    let offered = choices.offered(version);
    let fix = match spec::nearest(item, offered.iter().map(String::as_str)) {
        Some(nearest) => format!("did you mean {nearest}?"),
        None => format!("write one of {}", offered.join(", ")),
    };
    let message = format!("{key} cannot be {} in Slurm {version}", brief(item));
    Some(finding(message, choices.are_enforced(version)).fix(fix))
}
