//! Results in words, tables and charts. A [`Document`] is the same for a terminal and for a web page.

mod chart;
mod csv;
mod html;
mod replay;
mod report;
mod words;

pub use self::{
    chart::Chart,
    csv::{replay_csv, report_csv, tuning_csv},
    html::{STYLE, html_fragment, html_page},
    replay::{replay_document, tuning_document},
    report::report_document,
};

/// All text in it is plain, and may come from users. Whoever prints it must escape it.
#[derive(Debug, Clone, PartialEq)]
pub struct Document {
    pub title: String,
    pub blocks: Vec<Block>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Block {
    Heading(String),
    Paragraph(String),
    List(Vec<String>),
    /// Names, each with its figure.
    Facts(Vec<(String, String)>),
    Table(Table),
    Chart(Chart),
    Diff(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// This many columns from the left hold words, and the rest figures.
    pub word_columns: usize,
}

impl Table {
    /// Leaves out each column of figures in which nothing is known.
    fn block<H: ToString>(
        header: impl IntoIterator<Item = H>,
        word_columns: usize,
        rows: Vec<Vec<String>>,
    ) -> Block {
        let header: Vec<_> = header.into_iter().map(|name| name.to_string()).collect();
        let is_shown =
            |&column: &usize| column < word_columns || rows.iter().any(|row| row[column] != words::UNKNOWN);
        let columns: Vec<_> = (0..header.len()).filter(is_shown).collect();
        let shown = |row: &Vec<String>| columns.iter().map(|&column| row[column].clone()).collect();
        Block::Table(Self { header: shown(&header), rows: rows.iter().map(shown).collect(), word_columns })
    }
}
