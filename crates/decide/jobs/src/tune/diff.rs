//! The change as a patch for the files as they were saved.

use std::path::Path;

use similar::{ChangeTag, TextDiff};

use crate::policy::{PolicyFile, Text};

pub fn between(old: &PolicyFile, new: &PolicyFile) -> String {
    let folder = old.texts.first().and_then(|text| text.path.parent()).unwrap_or(Path::new(""));
    let changed = old.texts.iter().zip(&new.texts).filter(|(old, new)| old.text != new.text);
    changed.map(|(old, new)| patch(old, &new.text, folder)).collect()
}

fn patch(old: &Text, new: &str, folder: &Path) -> String {
    let saved = old
        .saved
        .as_deref()
        .filter(|saved| saved.split_inclusive('\n').count() == old.text.split_inclusive('\n').count());
    let saved = saved.unwrap_or(&old.text);
    let (saved_lines, line_end): (Vec<_>, _) =
        (saved.split_inclusive('\n').collect(), if saved.contains("\r\n") { "\r\n" } else { "\n" });
    let mut after = String::new();
    for change in TextDiff::from_lines(old.text.as_str(), new).iter_all_changes() {
        match (change.tag(), change.old_index().and_then(|index| saved_lines.get(index))) {
            (ChangeTag::Delete, _) => {}
            (ChangeTag::Equal, Some(line)) => after += line,
            _ => after += &change.value().replace('\n', line_end),
        }
    }
    let name = if old.path.is_relative() {
        old.path.strip_prefix(".").unwrap_or(&old.path).as_os_str()
    } else {
        old.path.strip_prefix(folder).map_or(old.path.file_name().unwrap_or_default(), Path::as_os_str)
    };
    let name = name.to_string_lossy();
    TextDiff::from_lines(saved, after.as_str())
        .unified_diff()
        .header(&format!("a/{name}"), &format!("b/{name}"))
        .to_string()
}
