//! A document on a terminal, which leaves its charts out.

use comfy_table::CellAlignment;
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
                let width = facts.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
                facts
                    .iter()
                    .map(|(name, figure)| paint(PLAIN, &format!("{name:width$}  {figure}\n")))
                    .collect()
            }
            Block::Table(each) => table(each),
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

fn table(Table { header, rows, word_columns }: &Table) -> String {
    let safe = |cells: &Vec<String>| {
        cells
            .iter()
            .map(|cell| protocol::printable(&cell.replace(['\n', '\t'], " ")).into_owned())
            .collect::<Vec<_>>()
    };
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(safe(header)).add_rows(rows.iter().map(safe));
    for (number, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if number < *word_columns {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    table.trim_fmt() + "\n"
}
