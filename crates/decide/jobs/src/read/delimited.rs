//! sacct's parsable output, and what a spreadsheet makes of it.

use super::{
    blocks::Lines,
    columns::{Column, Layout},
    ids, recover,
    row::{self, Cells, Fault},
    scan,
    worker::Worker,
};

/// Stands in for a separator of several bytes.
pub const UNIT_SEPARATOR: u8 = 0x1f;

pub struct Delimited {
    pub layout: Layout,
    pub separator: u8,
    /// As written, where that is not one byte.
    pub long_separator: Option<Vec<u8>>,
}

impl Delimited {
    pub fn begins_with_id(&self) -> bool {
        matches!(self.layout.columns[0], Column::JobId | Column::JobIdRaw)
    }

    /// Whether it has an id where one belongs. Without that column, whether it has half its separators.
    pub fn looks_like_row(&self, line: &[u8]) -> bool {
        let mut cells = line.split(|&byte| byte == self.separator);
        match self.begins_with_id() {
            true => {
                let id = cells.next().unwrap_or_default().trim_ascii();
                cells.next().is_some()
                    && ids::parse(id.strip_prefix(b"\"").and_then(|id| id.strip_suffix(b"\"")).unwrap_or(id))
                        .is_some()
            }
            false => cells.count() * 2 > self.layout.columns.len(),
        }
    }

    /// Whether the line breaks off in a user's text, after a column that says whose job it is. If the text's next
    /// line were taken for a row, it could charge the job to anyone.
    pub fn breaks_off_after_owner(&self, line: &[u8]) -> bool {
        let (columns, count) = (&self.layout.columns, recover::cells(line, self.separator, true).len());
        let is_owner = |column: &Column| {
            matches!(column, Column::User | Column::Uid | Column::Account | Column::Partition)
        };
        count < columns.len()
            && columns[count - 1] == Column::FreeText
            && columns[..count].iter().any(is_owner)
    }

    pub fn add_cells(&self, cells: &[impl AsRef<[u8]>], worker: &mut Worker) -> Result<(), Fault> {
        row::add(&|column| Some(cells[self.layout.position(column)?].as_ref().trim_ascii()), worker)
    }
}

/// Nearly all rows are one line with the right number of cells, and `format` gets only the others.
/// `layout_of` is given a line and where its cells end.
#[inline]
pub fn read_rows<'a>(
    format: &impl Lines,
    mut text: &[u8],
    separator: u8,
    worker: &mut Worker,
    layout_of: impl Fn(&[u8], &[usize]) -> &'a Layout,
) {
    let (may_have_quotes, mut ends) = (memchr::memchr(b'"', text).is_some(), Vec::new());
    while !text.is_empty() && !worker.has_failed() {
        scan::cell_ends(text, separator, &mut ends);
        let line = &text[..ends[ends.len() - 1]];
        let layout = layout_of(line, &ends);
        let is_plain = ends.len() == layout.columns.len() && !(may_have_quotes && line.contains(&b'"'));
        let is_read = is_plain && row::add(&PlainRow { layout, line, ends: &ends }, worker).is_ok();
        let length = if is_read { text.len().min(line.len() + 1) } else { format.record(text, worker) };
        text = &text[length..];
        worker.line += 1;
    }
}

struct PlainRow<'a> {
    layout: &'a Layout,
    line: &'a [u8],
    ends: &'a [usize],
}

impl<'a> Cells<'a> for PlainRow<'a> {
    /// A row is asked for some thirty columns, and has few of them. Calls would cost more than the answers.
    #[inline(always)]
    fn get(&self, column: Column) -> Option<&'a [u8]> {
        let position = self.layout.position(column)?;
        let start = if position == 0 { 0 } else { self.ends[position - 1] + 1 };
        Some(trim(&self.line[start..self.ends[position]]))
    }
}

#[inline]
fn trim(cell: &[u8]) -> &[u8] {
    match cell {
        [b'!'..=u8::MAX, .., b'!'..=u8::MAX] | [] => cell,
        _ => cell.trim_ascii(),
    }
}

pub fn with_unit_separators(text: &[u8], separator: &[u8]) -> Vec<u8> {
    let (mut replaced, mut done) = (Vec::with_capacity(text.len()), 0);
    for at in memchr::memmem::find_iter(text, separator) {
        replaced.extend_from_slice(&text[done..at]);
        replaced.push(UNIT_SEPARATOR);
        done = at + separator.len();
    }
    replaced.extend_from_slice(&text[done..]);
    replaced
}

impl Lines for Delimited {
    fn record(&self, text: &[u8], worker: &mut Worker) -> usize {
        recover::record(self, text, worker)
    }

    fn begins_record(&self, line: &[u8]) -> bool {
        let replaced = self.long_separator.as_ref().map(|separator| with_unit_separators(line, separator));
        let line = replaced.as_deref().unwrap_or(line);
        let cells = recover::cells(line, self.separator, true);
        // A step may be known only by the job before it.
        let sign = self.layout.position(Column::User).or(self.layout.position(Column::Partition));
        let is_job = || match (sign, self.layout.id_position()) {
            (Some(at), _) => !cells[at].is_empty(),
            (None, id) => id.is_none_or(|at| !ids::may_be_step(cells[at].trim_ascii())),
        };
        cells.len() >= self.layout.columns.len() && self.looks_like_row(line) && is_job()
    }

    fn may_end_record(&self, line: &[u8]) -> bool {
        let replaced = self.long_separator.as_ref().map(|separator| with_unit_separators(line, separator));
        !self.breaks_off_after_owner(replaced.as_deref().unwrap_or(line))
    }

    fn block(&self, text: &[u8], worker: &mut Worker) {
        let replaced = self.long_separator.as_ref().map(|separator| with_unit_separators(text, separator));
        read_rows(self, replaced.as_deref().unwrap_or(text), self.separator, worker, |_, _| &self.layout);
    }
}
