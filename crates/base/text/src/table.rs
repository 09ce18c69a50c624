//! Tables for a terminal. They have no borders, and take time in proportion to their size: a listing of a
//! fabric has a row for each of 60,000 ports.

use std::{borrow::Cow, iter};

use unicode_width::UnicodeWidthStr;

use crate::{is_control, printable};

const GAP: usize = 2;

/// With every column aligned left.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    columns(&Vec::from_iter(iter::once(header.map(str::to_owned)).chain(rows)), N)
}

/// The first `word_columns` are aligned left, and the rest, which hold figures, right.
pub fn columns(rows: &[impl AsRef<[String]>], word_columns: usize) -> String {
    let mut widths = Vec::new();
    for row in rows {
        widths.resize(widths.len().max(row.as_ref().len()), 1);
        for (cell, widest) in row.as_ref().iter().zip(&mut widths) {
            *widest = on_one_line(cell).width().max(*widest);
        }
    }
    let mut text = String::new();
    for row in rows {
        for (column, (cell, width)) in row.as_ref().iter().zip(&widths).enumerate() {
            let cell = on_one_line(cell);
            let spare = width - cell.width();
            let before = if column < word_columns { 0 } else { spare };
            text.extend(iter::repeat_n(' ', before));
            text += &cell;
            text.extend(iter::repeat_n(' ', spare - before + GAP));
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}

fn on_one_line(cell: &str) -> Cow<'_, str> {
    if cell.contains(is_control) {
        printable(&cell.replace(['\n', '\t'], " ")).into_owned().into()
    } else {
        cell.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_whatever_a_cell_holds() {
        let rows = [["日本", "a\tb", ""], ["\x07", "c", "!"]].map(|row| row.map(str::to_owned));
        assert_eq!(table(["NAME", "X", ""], rows), "NAME   X\n日本   a b\n\\u{7}  c    !\n");
    }

    #[test]
    fn figures_are_aligned_right() {
        let rows = [["User", "Jobs"], ["ana", "7"]].map(|row| row.map(str::to_owned));
        assert_eq!(columns(&rows, 1), "User  Jobs\nana      7\n");
    }
}
