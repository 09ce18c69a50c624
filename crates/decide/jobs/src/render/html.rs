//! A document as HTML that needs no script and no other file.

use text::escape_html;

use super::{Block, Document, Table};

/// For a page that holds an [`html_fragment`].
pub const STYLE: &str = include_str!("page.css");

pub fn html_page(document: &Document) -> String {
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta name=\"color-scheme\" content=\"light dark\">\n\
         <title>{}</title>\n<style>\n{STYLE}</style>\n</head>\n<body>\n{}</body>\n</html>\n",
        escape_html(&document.title),
        html_fragment(document)
    )
}

pub fn html_fragment(document: &Document) -> String {
    let blocks: String = document.blocks.iter().map(|each| block(each) + "\n").collect();
    format!("<article class=\"jobs\">\n{}\n{blocks}</article>\n", element("h1", &document.title))
}

fn element(name: &str, text: &str) -> String {
    format!("<{name}>{}</{name}>", escape_html(text))
}

fn block(block: &Block) -> String {
    let fact = |(name, figure): &(String, String)| {
        format!("<div>{}{}</div>", element("dt", name), element("dd", figure))
    };
    let diff_line = |line: &str| match line.chars().next() {
        Some('+') => element("ins", line) + "\n",
        Some('-') => element("del", line) + "\n",
        _ => escape_html(line) + "\n",
    };
    match block {
        Block::Heading(text) => element("h2", text),
        Block::Paragraph(text) => element("p", text),
        Block::List(items) => {
            format!("<ul>{}</ul>", items.iter().map(|item| element("li", item)).collect::<String>())
        }
        Block::Facts(facts) => format!("<dl>{}</dl>", facts.iter().map(fact).collect::<String>()),
        Block::Table(each) => table(each),
        Block::Chart(chart) => {
            format!("<figure>{}{}</figure>", element("figcaption", &chart.title), chart.svg())
        }
        Block::Diff(diff) => format!("<pre>{}</pre>", diff.lines().map(diff_line).collect::<String>()),
    }
}

fn table(table: &Table) -> String {
    let row = |tag: &str, cells: &[String]| {
        let class = |column| if column < table.word_columns { " class=\"words\"" } else { "" };
        let cell = |(column, text): (usize, &String)| {
            format!("<{tag}{}>{}</{tag}>", class(column), escape_html(text))
        };
        format!("<tr>{}</tr>\n", cells.iter().enumerate().map(cell).collect::<String>())
    };
    let rows: String = table.rows.iter().map(|cells| row("td", cells)).collect();
    format!("<div class=\"wide\"><table>\n{}{rows}</table></div>", row("th", &table.header))
}
