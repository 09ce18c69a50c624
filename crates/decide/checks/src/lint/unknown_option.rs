use slurm::options;

use super::{
    Notes, Subject,
    mark::{MOST_FINDINGS, brief},
    misplaced_option,
};
use crate::Rule;

pub const RULE: Rule = Rule {
    id: "unknown-option",
    summary: "This release of Slurm has no such key",
    effect: "Slurm refuses the file.",
    detection: "Each key is looked up in a table made from the source of Slurm 19.05 to 26.05.",
    fix: "Correct the spelling, or remove a key that belongs to a later release.",
};

pub fn check(subject: &Subject, notes: &mut Notes) {
    let version = subject.version;
    let findings = subject.pairs().filter_map(|pair| {
        let (key, section) = (brief(&pair.setting.key), pair.section?);
        let finding = match pair.known {
            Some(known) => {
                let added = known.added.filter(|&added| version < added)?;
                RULE.error(format!("{key} came with Slurm {added}, so {version} does not know it"))
                    .fix("remove it, or lint for the release that you run with --slurm-version")
            }
            None if misplaced_option::home_of(&pair).is_some() => return None,
            None => RULE.error(format!("Slurm has no option {key}")).fix(
                match spec::nearest(&key, options::names(section)) {
                    Some(nearest) => format!("did you mean {nearest}?"),
                    None => "remove it".to_owned(),
                },
            ),
        };
        Some((pair.setting, finding))
    });
    findings.take(MOST_FINDINGS + 1).for_each(|(setting, finding)| notes.on(setting, finding));
}
