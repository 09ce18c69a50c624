//! A dump that was copied from a terminal, which has broken its long lines.

use std::collections::BTreeMap;

use super::dump_line::{self, Line};

/// Whether `rest` may be the end of `line`. A terminal shows no tabs, and a cable's line ends with its rate.
pub fn may_go_on(line: &str, rest: &str) -> bool {
    !line.contains('\t')
        && (!line.ends_with("DR") || line.ends_with("FDR") && rest.trim_end() == "10")
        && !line.ends_with("DR10")
        && !rest.trim().is_empty()
        && !rest.starts_with('#')
        && dump_line::parse(rest).is_none()
}

/// The length at which most lines seem broken. Comments and prompts have no say, as they may have been added later.
pub fn width(text: &str) -> Option<usize> {
    // By length: how many lines have it, and how many of those seem broken.
    let mut tally = BTreeMap::<usize, (usize, usize)>::new();
    for (line, next) in text.lines().zip(text.lines().skip(1).chain([""])) {
        let line = dump_line::as_shown(line);
        if !line.contains('\t') && matches!(dump_line::parse(&line), Some(Line::Node(_) | Line::Cable(_))) {
            let (all, broken) = tally.entry(line.len()).or_default();
            *all += 1;
            *broken += usize::from(may_go_on(&line, next));
        }
    }
    let (&width, &(_, broken)) = tally.iter().max_by_key(|(_, (_, broken))| broken)?;
    // In a dump that is whole, a stray warning makes the line before it seem broken.
    let longer: usize = tally.range(width + 1..).map(|(_, (all, _))| all).sum();
    (broken > longer).then_some(width)
}
