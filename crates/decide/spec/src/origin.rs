//! Finds where a place in the joined text of a cluster file was written.

use std::collections::HashMap;

use toml_edit::{Document, Item, Table};

use crate::{fault::Span, include::Part};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Step {
    Key(String),
    /// Among the tables of an array, counted over all files.
    Index(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Piece {
    Key,
    Value,
    Header,
}

/// Spans count bytes as if the files followed each other, with one byte between them.
#[derive(Default)]
pub struct Origins {
    spans: HashMap<(Vec<Step>, Piece), Vec<Span>>,
    array_lengths: HashMap<Vec<Step>, usize>,
}

impl Origins {
    pub fn of(parts: &[Part]) -> Self {
        Self::of_texts(parts.iter().map(|part| part.text.as_str()))
    }

    pub fn of_texts<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let (mut origins, mut start) = (Self::default(), 0);
        for text in texts {
            if let Ok(document) = Document::parse(text) {
                origins.add_table(document.as_table(), &[], start);
            }
            start += text.len() + 1;
        }
        origins
    }

    fn add_table(&mut self, table: &Table, path: &[Step], start: usize) {
        self.add(path, Piece::Header, table.span().filter(|_| !path.is_empty() && !table.is_dotted()), start);
        for (name, item) in table {
            let path = [path, &[Step::Key(name.to_owned())]].concat();
            self.add(&path, Piece::Key, table.key(name).and_then(|key| key.span()), start);
            match item {
                Item::Table(inner) => self.add_table(inner, &path, start),
                Item::ArrayOfTables(all) => {
                    for inner in all {
                        let length = self.array_lengths.entry(path.clone()).or_default();
                        let index = Step::Index(std::mem::replace(length, *length + 1));
                        self.add_table(inner, &[path.as_slice(), &[index]].concat(), start);
                    }
                }
                _ => self.add(&path, Piece::Value, item.span(), start),
            }
        }
    }

    fn add(&mut self, path: &[Step], piece: Piece, span: Option<Span>, start: usize) {
        if let Some(span) = span {
            self.spans.entry((path.to_vec(), piece)).or_default().push(start + span.start..start + span.end);
        }
    }

    pub fn first_and_last_key(&self, path: &[String]) -> (Span, Span) {
        let spans = self.spans.get(&(path.iter().cloned().map(Step::Key).collect(), Piece::Key));
        let spans = spans.map_or(&[][..], Vec::as_slice);
        (spans.first().cloned().unwrap_or(0..0), spans.last().cloned().unwrap_or(0..0))
    }

    /// Where `span`, of the text that `joined` describes, stands in these files.
    pub fn find(&self, joined: &Self, span: &Span) -> Span {
        let around = joined.spans.iter().filter_map(|(what, spans)| Some((what, spans.first()?)));
        let around = around.filter(|(_, piece)| span.end > 0 && piece.contains(&span.start));
        let found = around.min_by_key(|(_, piece)| piece.len()).and_then(|(what, piece)| {
            // A table that is only implied in its file has a header in the joined text.
            let key = || self.spans.get(&(what.0.clone(), Piece::Key));
            let origin = self.spans.get(what).or_else(key)?.first()?;
            let offset = if what.1 == Piece::Value { span.start - piece.start } else { 0 };
            Some(origin.start + offset..(origin.start + offset + span.len()).min(origin.end))
        });
        found.unwrap_or(0..0)
    }
}
