//! Turns the files under `templates` into text. Their paths mirror those on a node, with a word in capitals for a part
//! that varies. askama compiles them, so a mistake in one stops the build.
//!
//! A tag that stands on a line of its own starts with `{%-`, which takes that line out of the text.

/// A file under `templates` that has no tags.
macro_rules! fixed {
    ($path:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/templates/", $path))
    };
}
pub(crate) use fixed;

/// Whole lines, or nothing.
pub fn render(template: impl askama::Template) -> String {
    // askama drops a file's last line break, and a tag on the first line leaves one behind.
    match template.to_string().trim_start_matches('\n') {
        "" => String::new(),
        lines => format!("{lines}\n"),
    }
}

/// Puts the notice on a file that is wholly ours.
pub fn managed(body: &str) -> String {
    format!(
        "{} `apply` undoes edits here: change the cluster file instead.\n{body}",
        protocol::MANAGED_NOTICE
    )
}

/// The same, after the line with `#!`.
pub fn managed_script(script: &str) -> String {
    script.replacen('\n', &format!("\n{}", managed("")), 1)
}
