use slurm::Place;

use super::{Notes, Subject};
use crate::Rule;

pub const RULE: Rule = Rule {
    id: "byte-order-mark",
    summary: "A file starts with a byte order mark, or is UTF-16",
    effect: "Some editors on Windows save files that way. The mark is invisible, and Slurm refuses the \
        first line for it.",
    detection: "The first character of each file. The rest is judged as if the mark were not there.",
    fix: "Save the file as UTF-8 without a byte order mark.",
};

pub fn check(subject: &Subject, notes: &mut Notes) {
    for (path, _) in subject.texts.iter().filter(|(_, text)| text.starts_with('\u{feff}')) {
        let finding = RULE.error("the file starts with a byte order mark, which Slurm cannot read");
        let place = Place { file: path.as_str().into(), line: 1 };
        notes.on_line(&place, finding.fix("save it as UTF-8 without that mark"));
    }
}
