use slurm::Flaw;

use super::{Notes, Subject};
use crate::Rule;

pub const RULE: Rule = Rule {
    id: "conf-syntax",
    summary: "A line is not made of `Key=Value`",
    effect: "Slurm refuses the file. The usual causes are a comment that wrapped onto a second line, an \
        empty value, a value with spaces, and a no-break space pasted from a web page.",
    detection: "Each line is read by Slurm's rules for comments, escapes and quotes.",
    fix: "Start a comment with `#`, put quotes around a value with spaces, and remove a key that has no \
        value.",
};

pub fn check(subject: &Subject, notes: &mut Notes) {
    for (_, place, error) in subject.flaws().filter(|(flaw, ..)| *flaw == Flaw::Syntax) {
        notes.on_line(
            place,
            RULE.error(error.message.as_str()).fix(error.advice.unwrap_or("write Key=Value")),
        );
    }
}
