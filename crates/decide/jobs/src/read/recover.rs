//! Rows that are not one plain line: quoted, or with separators and line breaks that sacct did not escape.

use std::borrow::Cow;

use super::{
    blocks::first_line,
    columns::{Column, Layout},
    delimited::Delimited,
    row::Fault,
    worker::{Remark, Worker},
};
use crate::Error;

/// Slurm limits a job's name to this many bytes.
const MOST_LINES: usize = 1024;
/// With more separators than this in its text, a row is tried with all of them in one column only.
const MOST_SHARED_SURPLUS: usize = 16;

type Cell<'a> = Cow<'a, [u8]>;

/// Reads or skips the record at the beginning of `text`, and returns its length.
pub fn record(table: &Delimited, text: &[u8], worker: &mut Worker) -> usize {
    let (line, line_length) = first_line(text);
    let is_filler =
        |byte: &u8| *byte == table.separator || byte.is_ascii_whitespace() || b"\"-\x1a".contains(byte);
    if line.iter().all(is_filler) {
        return line_length;
    }
    let Err(fault) = add(table, line, worker) else { return line_length };
    if let Fault::Fields { found, wanted } = fault
        && found < wanted
        && let Some(length) = add_with_next_lines(table, text, line_length, worker)
    {
        return length;
    }
    let unmarked = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let header =
        Layout::of_header(&cells(unmarked, table.separator, true)).filter(|_| !table.looks_like_row(line));
    let ends_in_text = table.layout.columns.last() == Some(&Column::FreeText);
    match header {
        Some(layout) if layout == table.layout => {}
        Some(layout) if layout.has_any(&[Column::Submit]) => {
            worker.fail(Error::new(
                "other columns begin here",
                "save each export in a file of its own, and name them all",
            ));
        }
        _ if ends_in_text
            && worker.last_job().is_some()
            && !table.looks_like_row(line)
            && !has_half_the_cells(table, line) =>
        {
            worker.remark(Remark::Continuation);
        }
        _ if line.starts_with(b"#") => {}
        _ => worker.skip(fault, line),
    }
    line_length
}

fn has_half_the_cells(table: &Delimited, line: &[u8]) -> bool {
    line.split(|&byte| byte == table.separator).count() * 2 > table.layout.columns.len()
}

/// A row that was cut short must not swallow the next one, so joining stops where a row begins, unless that
/// would let a job's name choose its owner.
fn add_with_next_lines(
    table: &Delimited,
    text: &[u8],
    mut length: usize,
    worker: &mut Worker,
) -> Option<usize> {
    let wanted = table.layout.columns.len();
    let last = cells(first_line(text).0, table.separator, true).len() - 1;
    if !table.layout.columns.iter().take(last + 1).any(|&column| column == Column::FreeText) {
        return None;
    }
    let (guards_owner, mut holds_a_row) = (table.breaks_off_after_owner(first_line(text).0), false);
    for more_lines in 1..=MOST_LINES {
        let (next, next_length) = first_line(&text[length..]);
        let is_whole = || cells(next, table.separator, true).len() >= wanted;
        holds_a_row |= table.looks_like_row(next) && (table.begins_with_id() || is_whole());
        if next_length == 0 || (holds_a_row && !guards_owner) {
            return None;
        }
        let joined = &text[..length + next.len()];
        length += next_length;
        match add(table, joined, worker) {
            Ok(()) => {
                if holds_a_row {
                    worker.remark(Remark::RecordInText);
                }
                worker.line += more_lines as u64;
                return Some(length);
            }
            Err(Fault::Fields { found, .. }) if found < wanted => {}
            Err(_) => return None,
        }
    }
    None
}

/// A quote may be CSV's, or just the first letter of a job's name.
fn add(table: &Delimited, row: &[u8], worker: &mut Worker) -> Result<(), Fault> {
    add_cells(table, cells(row, table.separator, true), worker).or_else(|fault| match row.contains(&b'"') {
        true => add_cells(table, cells(row, table.separator, false), worker).map_err(|_| fault),
        false => Err(fault),
    })
}

fn add_cells(table: &Delimited, mut cells: Vec<Cell>, worker: &mut Worker) -> Result<(), Fault> {
    let columns = &table.layout.columns;
    let wrong_count = Fault::Fields { found: cells.len(), wanted: columns.len() };
    if cells.len() > columns.len() && table.separator == b',' {
        rejoin_lists(columns, &mut cells);
    }
    let Some(surplus) = cells.len().checked_sub(columns.len()) else { return Err(wrong_count) };
    if surplus == 0 {
        return table.add_cells(&cells, worker);
    }
    let of_kind = |kind: Column| (0..columns.len()).filter(move |&at| columns[at] == kind);
    // Empty cells at the end come from a spreadsheet, or from an export with -p that follows one with -P.
    let ends_empty = cells[columns.len()..].iter().all(|cell| cell.trim_ascii().is_empty());
    let lists =
        [Column::NodeList, Column::Partition, Column::State].into_iter().filter(|_| table.separator != b'|');
    let has_alternatives =
        |&at: &usize| table.separator == b'|' && cells[at..=at + surplus].iter().all(|cell| !cell.is_empty());
    let texts = || ends_empty.then_some(columns.len()).into_iter().chain(of_kind(Column::FreeText));
    let mut takers: Vec<_> = texts().chain(lists.flat_map(of_kind)).collect();
    let last_may_be_empty = matches!(columns.last(), Some(Column::FreeText | Column::Unused));
    let likeliest =
        table.layout.constraints.filter(has_alternatives).filter(|_| !ends_empty || last_may_be_empty);
    takers.sort_by_key(|&taker| Some(taker) != likeliest);
    let alone = takers.iter().map(|&taker| [(taker, surplus), (taker, 0)]);
    let pairs = takers.iter().flat_map(|&first| takers.iter().map(move |&second| (first, second)));
    let shared = pairs.filter(|(first, second)| first < second && surplus <= MOST_SHARED_SURPLUS);
    let shared = shared
        .flat_map(|(first, second)| (1..surplus).map(move |part| [(first, part), (second, surplus - part)]));
    for extras in alone.chain(shared) {
        match table.add_cells(&without_extras(&cells, columns.len(), extras), worker) {
            Err(Fault::Value(_) | Fault::Sense(_)) => {}
            Ok(()) => {
                if texts().any(|other| extras.iter().any(|&(taker, _)| shifts_unseen(columns, taker, other)))
                {
                    worker.remark(Remark::SeparatorInText);
                }
                return Ok(());
            }
            fatal => return fatal,
        }
    }
    Err(wrong_count)
}

/// Whether a row reads as well with a surplus in either of two columns, but to other values.
fn shifts_unseen(columns: &[Column], a: usize, b: usize) -> bool {
    let between = columns.get(a.min(b) + 1..a.max(b)).unwrap_or_default();
    between.iter().any(|column| !matches!(column, Column::FreeText | Column::Unused))
        && !between.iter().any(|column| column.is_checked())
}

/// One cell for each column, where each of `extras` is a column and the number of further cells that it takes.
fn without_extras(cells: &[Cell], columns: usize, extras: [(usize, usize); 2]) -> Vec<Vec<u8>> {
    let mut rest = cells;
    let mut cell_of = |column| {
        let more: usize = extras.iter().filter(|extra| extra.0 == column).map(|extra| extra.1).sum();
        rest.split_off(..=more).unwrap_or_default().join(&b',')
    };
    (0..columns).map(&mut cell_of).collect()
}

/// `--delimiter=,` also cuts `cpu=4,mem=1G` and `n[1,3]` apart.
fn rejoin_lists(columns: &[Column], cells: &mut Vec<Cell>) {
    let is_item = |cell: &[u8]| cell.contains(&b'=') && !cell.contains(&b' ');
    let is_open = |cell: &[u8]| cell.iter().rfind(|byte| b"[]".contains(byte)) == Some(&b'[');
    let mut joined: Vec<Cell> = Vec::with_capacity(columns.len());
    let mut last_piece = Cell::default();
    for piece in cells.drain(..) {
        match joined.last_mut() {
            // sacct sorts the items of a list, so one that sorts lower begins the next list.
            Some(cell)
                if is_open(cell) || (is_item(&last_piece) && is_item(&piece) && last_piece < piece) =>
            {
                cell.to_mut().push(b',');
                cell.to_mut().extend_from_slice(&piece);
            }
            _ => joined.push(piece.clone()),
        }
        last_piece = piece;
    }
    *cells = joined;
}

pub fn cells(mut row: &[u8], separator: u8, heeds_quotes: bool) -> Vec<Cell<'_>> {
    let mut cells = Vec::new();
    loop {
        let mut quoted = None;
        if let Some(inside) = row
            .trim_ascii_start()
            .strip_prefix(b"\"")
            .filter(|_| heeds_quotes && row.first() != Some(&separator))
        {
            let (text, rest) = unquote(inside);
            (quoted, row) = (Some(Cell::Owned(text)), rest);
        }
        let end = memchr::memchr(separator, row);
        cells.push(quoted.unwrap_or(Cell::Borrowed(&row[..end.unwrap_or(row.len())])));
        let Some(end) = end else { return cells };
        row = &row[end + 1..];
    }
}

/// The text up to the closing quote, and what follows that.
fn unquote(mut rest: &[u8]) -> (Vec<u8>, &[u8]) {
    let mut text = Vec::new();
    while let Some(at) = memchr::memchr(b'"', rest) {
        text.extend_from_slice(&rest[..at]);
        let Some(after) = rest[at + 1..].strip_prefix(b"\"") else { return (text, &rest[at + 1..]) };
        text.push(b'"');
        rest = after;
    }
    text.extend_from_slice(rest);
    (text, &[])
}
