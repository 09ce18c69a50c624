//! Parses the TOML, and explains its errors by their likely cause.

use toml_edit::Document;

use crate::{
    characters::{is_pasted, pasted_fault},
    fault::Fault,
};

pub fn parse(text: &str) -> Result<Document<&str>, Fault> {
    Document::parse(text).map_err(|error| {
        let span = error.span().unwrap_or(0..0);
        let start = text.get(..span.start).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1);
        let line = text[start..].lines().next().unwrap_or("");
        stray_character(line)
            .and_then(|(at, c)| pasted_fault(c, start + at))
            .unwrap_or_else(|| Fault::new(&span, error.message(), help(error.message(), line)))
    })
}

/// The first pasted character that is in neither a comment nor a properly closed string.
fn stray_character(line: &str) -> Option<(usize, char)> {
    let mut open_quote = None;
    let mut in_string = None;
    for (at, c) in line.char_indices() {
        match open_quote {
            Some(quote) if c == quote => (open_quote, in_string) = (None, None),
            Some(_) if is_pasted(c) => in_string = in_string.or(Some((at, c))),
            None if c == '#' => break,
            None if c == '"' || c == '\'' => open_quote = Some(c),
            None if is_pasted(c) => return Some((at, c)),
            _ => {}
        }
    }
    in_string
}

fn help(message: &str, line: &str) -> &'static str {
    let duplicate = message.contains("duplicate");
    let header = line.split('#').next().unwrap_or("").trim();
    if duplicate && header.starts_with('[') && header.trim_matches(['[', ']', ' ']) == "nodes" {
        "start every group of nodes with [[nodes]], in double brackets"
    } else if duplicate {
        "give each key and table once; a further group of nodes starts with its own [[nodes]]"
    } else if message.contains("recurs") {
        "a cluster file needs no such deep nesting; flatten it"
    } else if line.starts_with("```") {
        "remove the ``` lines that were copied along from a Markdown page"
    } else if ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|marker| line.starts_with(marker)) {
        "finish the merge that left this conflict marker"
    } else {
        "the file is TOML: one `key = value` to a line, text in straight quotes, comments after #"
    }
}
