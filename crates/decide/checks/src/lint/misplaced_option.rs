use slurm::{
    Dialect,
    options::{Section, lookup},
};

use super::{Notes, Subject, mark::brief, subject::Pair};
use crate::Rule;

pub const RULE: Rule = Rule {
    id: "misplaced-option",
    summary: "A key stands on the wrong line, or in the wrong file",
    effect: "Slurm refuses the file, and calls the key unrecognized. Often the line above has lost its \
        backslash.",
    detection: "The key is known, but not there. A global option must have its line to itself, and a line \
        of `gres.conf` must start with `Name`, `NodeName` or `AutoDetect`.",
    fix: "Move the key, or end the line above it with a backslash.",
};

const HOMES: [(Section, &str); 6] = [
    (Section::Global, "on a line of its own in slurm.conf"),
    (Section::Node, "on a NodeName line"),
    (Section::Partition, "on a PartitionName line"),
    (Section::PowerAction, "on a PowerAction line"),
    (Section::Cgroup, "in cgroup.conf"),
    (Section::Gres, "in gres.conf"),
];

pub fn home_of(pair: &Pair) -> Option<&'static str> {
    HOMES.iter().find(|(section, _)| lookup(*section, &pair.setting.key).is_some()).map(|(_, home)| *home)
}

pub fn check(subject: &Subject, notes: &mut Notes) {
    // What follows a misplaced key on its line is misplaced for the same reason.
    let mut spoilt_line = None;
    for pair in subject.pairs() {
        let (key, line) = (brief(&pair.setting.key), Some((pair.dialect, pair.first.index)));
        let is_first = pair.setting.index == pair.first.index;
        let opens_gres_line = ["Name", "NodeName", "AutoDetect"].iter().any(|key| pair.setting.is(key));
        let finding = match (pair.section, pair.known) {
            _ if spoilt_line == line => continue,
            // A misspelt `NodeName` is not the fault of the keys after it.
            (None, _) if lookup(pair.dialect.top_section(), &pair.first.key).is_none() => continue,
            (None, _) => RULE
                .error(format!(
                    "{key} follows {} on its line, and Slurm reads one option a line",
                    pair.first.key
                ))
                .fix("give it a line of its own"),
            (_, Some(_)) if pair.dialect == Dialect::Gres && is_first && !opens_gres_line => RULE
                .error(format!("a line of gres.conf cannot start with {key}"))
                .fix("start it with Name or NodeName, or end the line above with a backslash"),
            (_, Some(_)) => continue,
            (_, None) => {
                let Some(home) = home_of(&pair) else { continue };
                let may_continue = is_first && home.ends_with("Name line");
                let fix = if may_continue { "end the line above with a backslash" } else { "move it there" };
                RULE.error(format!("{key} belongs {home}")).fix(fix)
            }
        };
        spoilt_line = line;
        notes.on(pair.setting, finding);
    }
}
