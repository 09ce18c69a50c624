use slurm::Flaw;

use super::{Notes, Subject};
use crate::Rule;

pub const RULE: Rule = Rule {
    id: "include-unreadable",
    summary: "An included file cannot be read",
    effect: "Slurm waits a minute for it, and then refuses the configuration.",
    detection: "The path is tried as written, from the folder of the file that names it, and then by its \
        name alone beside the file that is linted.",
    fix: "Correct the path. To lint a copy, put the included files beside it.",
};

pub fn check(subject: &Subject, notes: &mut Notes) {
    for (_, place, error) in subject.flaws().filter(|(flaw, ..)| *flaw == Flaw::Include) {
        let message = error.message.as_str();
        notes.on_line(place, RULE.error(message).fix("correct the path, or put a copy beside this file"));
    }
}
