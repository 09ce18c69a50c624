//! Every release's spelling of a node's state, in the words of the newest.

/// Marks that releases before 21.08 put after the state.
const MARKS: [(char, &str); 6] = [
    ('*', "not_responding"),
    ('$', "maintenance"),
    ('@', "reboot_requested"),
    ('#', "powering_up"),
    ('%', "powering_down"),
    ('~', "powered_down"),
];

/// Flags that those releases print in place of `IDLE`.
const INSTEAD_OF_IDLE: [(&str, &str); 5] = [
    ("maint", "maintenance"),
    ("reboot", "reboot_requested"),
    ("reserved", "reserved"),
    ("perfctrs", "perfctrs"),
    ("completing", "completing"),
];

/// The base state and the flags, in lower case.
pub(super) fn split(written: &str) -> (String, Vec<String>) {
    let written = written.to_ascii_lowercase();
    let mut words = written.split('+').filter(|word| !word.is_empty());
    let marked = words.next().unwrap_or("unknown");
    let mut base = marked.trim_end_matches(MARKS.map(|(mark, _)| mark));
    let mut flags = Vec::new();
    if let Some((_, flag)) = INSTEAD_OF_IDLE.iter().find(|(word, _)| *word == base) {
        flags.push(*flag);
        base = "idle";
    }
    flags.extend(MARKS.iter().filter(|(mark, _)| marked.contains(*mark)).map(|(_, flag)| *flag));
    flags.extend(words.map(|word| if word == "power" { "powered_down" } else { word }));
    (base.to_owned(), flags.into_iter().map(str::to_owned).collect())
}
