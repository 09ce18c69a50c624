use slurm::Stray;

use super::{Notes, Subject, invalid_value};
use crate::Rule;

pub const RULE: Rule = Rule {
    id: "trailing-backslash",
    summary: "A line ends in a backslash, but the next one does not continue it",
    effect: "Slurm joins the two lines. It then refuses the file and names the wrong key, or takes the \
        second line for the end of a value and loses it.",
    detection: "The line after the backslash is empty, or starts with a key that needs a line of its \
        own.",
    fix: "Remove the backslash.",
};

pub fn check(subject: &Subject, notes: &mut Notes) {
    for stray in subject.surveys.iter().flat_map(|survey| &survey.strays).take(super::mark::MOST_FINDINGS + 1)
    {
        let next = stray.place.line + 1;
        let finding = match &stray.swallows {
            None => {
                RULE.warning("this backslash continues nothing, and will swallow the next line that is added")
            }
            Some(word) => {
                let key = word.split('=').next().unwrap_or_default();
                let joins = format!("this backslash joins the {key} of line {next} to this line");
                if stray.glues && !spoils_value(subject, stray, word) {
                    RULE.warning(format!("{joins}, where it is lost in a value"))
                } else {
                    RULE.error(joins)
                }
            }
        };
        notes.on_backslash(&stray.place, finding.fix("remove the backslash"));
    }
}

fn spoils_value(subject: &Subject, stray: &Stray, word: &str) -> bool {
    let last = subject.pairs().filter(|pair| pair.setting.place == stray.place).last();
    last.is_some_and(|pair| {
        let glued = format!("{}{word}", pair.setting.value);
        pair.known.is_some_and(|known| invalid_value::is_refused(known, &glued, subject.version))
    })
}
