use std::collections::HashMap;

use slurm::{Dialect, Setting};

use super::{Notes, Subject};
use crate::Rule;

pub const RULE: Rule = Rule {
    id: "repeated-option",
    summary: "An option is set twice, to different values",
    effect: "Slurm takes the last one, so an edit to the first has no effect.",
    detection: "A global option stands more than once, in `slurm.conf` with its includes or in \
        `cgroup.conf`, and is not one that may.",
    fix: "Keep one line.",
};

pub fn check(subject: &Subject, notes: &mut Notes) {
    for survey in subject.surveys.iter().filter(|survey| survey.dialect != Dialect::Gres) {
        let mut latest: HashMap<String, &Setting> = HashMap::new();
        for setting in survey.lines().map(|line| line[0].as_ref()) {
            let known = slurm::options::lookup(survey.dialect.top_section(), &setting.key);
            let may_repeat = survey.dialect.section_after(&setting.key).is_some()
                || setting.is("SlurmctldHost")
                || (subject.since(24, 5) && known.is_some_and(|known| known.may_repeat()));
            if known.is_some()
                && !may_repeat
                && let Some(earlier) = latest.insert(setting.key.to_ascii_lowercase(), setting)
                && earlier.value != setting.value
            {
                let message = format!("this {} has no effect: {} sets it again", earlier.key, setting.place);
                notes.on(earlier, RULE.warning(message).fix("keep one of the two"));
            }
        }
    }
}
