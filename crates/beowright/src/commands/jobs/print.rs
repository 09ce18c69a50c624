//! A document on a terminal, which leaves its charts out.

use jobs::render::{Block, Document, Table};

use crate::output::{BOLD, CYAN, GREEN, PLAIN, RED, paint};

pub fn for_terminal(document: &Document) -> String {
    let mut text = paint(BOLD, &document.title) + "\n";
    for block in &document.blocks {
        let gap = if text.ends_with(&format!("{BOLD:#}\n")) { "" } else { "\n" };
        let body = match block {
            Block::Chart(_) => continue,
            Block::Heading(heading) => paint(BOLD, heading) + "\n",
            Block::Paragraph(paragraph) => paint(PLAIN, paragraph) + "\n",
            Block::List(items) => items.iter().map(|item| paint(PLAIN, &format!("- {item}\n"))).collect(),
            Block::Facts(facts) => {
                let rows = facts.iter().map(|(name, figure)| [name.to_string(), figure.clone()]);
                text::columns(&Vec::from_iter(rows), 2)
            }
            Block::Table(Table { header, rows, word_columns }) => {
                text::columns(&Vec::from_iter([header].into_iter().chain(rows)), *word_columns)
            }
            Block::Diff(diff) => diff.lines().map(diff_line).collect(),
        };
        text += &format!("{gap}{body}");
    }
    text
}

fn diff_line(line: &str) -> String {
    let style = match line.chars().next() {
        Some('+') => GREEN,
        Some('-') => RED,
        Some('@') => CYAN,
        _ => PLAIN,
    };
    paint(style, line) + "\n"
}
