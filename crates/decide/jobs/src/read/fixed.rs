//! sacct without `-p`, whose columns have fixed widths.

use std::ops::Range;

use super::{
    blocks::{Lines, first_line},
    columns::{Column, Layout},
    ids,
    row::{self, Fault},
    worker::{Remark, Worker},
};

/// A part of one of these would be a wrong value.
const USELESS_IF_CUT: [Column; 8] = [
    Column::AllocTres,
    Column::ReqTres,
    Column::AllocGres,
    Column::ReqGres,
    Column::ReqMem,
    Column::Elapsed,
    Column::Timelimit,
    Column::NodeList,
];

pub struct Fixed {
    pub layout: Layout,
    spans: Vec<Range<usize>>,
    header: Vec<u8>,
}

impl Fixed {
    /// Each word of `ruler` begins a column: sacct's dashes, or the header itself where all is aligned left.
    pub fn new(header: &[u8], ruler: &[u8]) -> Option<Self> {
        let begins_word = |&at: &usize| ruler[at] != b' ' && (at == 0 || ruler[at - 1] == b' ');
        let starts: Vec<_> = (0..ruler.len()).filter(begins_word).collect();
        let ends = starts.iter().skip(1).copied().chain([usize::MAX]);
        let spans: Vec<_> = starts.iter().zip(ends).map(|(&start, end)| start..end).collect();
        // sacct cuts the names of narrow columns too.
        let whole = |name: &'_ [u8]| match name {
            b"Timelimit+" | b"TimelimitR" => b"TimelimitRaw".to_vec(),
            _ => name.to_vec(),
        };
        let names: Vec<_> = spans.iter().map(|span| whole(cell(header, span))).collect();
        Some(Self { layout: Layout::of_header(&names)?, spans, header: header.trim_ascii().to_vec() })
    }

    fn add(&self, line: &[u8], worker: &mut Worker) -> Result<(), Fault> {
        let raw = |column| Some(cell(line, &self.spans[self.layout.position(column)?]));
        let is_lost = |column| {
            USELESS_IF_CUT.contains(&column)
                && raw(column).is_some_and(|text| {
                    text.ends_with(b"+") && !text.starts_with(b"None") && !text.starts_with(b"Partition")
                })
        };
        let last = worker.last_job().copied();
        row::add(&|column| raw(column).filter(|_| !is_lost(column)), worker)?;
        if worker.last_job() != last.as_ref() && USELESS_IF_CUT.into_iter().any(is_lost) {
            worker.remark(Remark::CutCell);
        }
        Ok(())
    }

    /// sacct pads by bytes, and editors by letters. This gives each letter one byte's place.
    fn by_letters(&self, line: &[u8]) -> Option<Vec<u8>> {
        let is_aligned =
            self.spans.iter().skip(1).all(|span| line.get(span.start - 1).is_none_or(|&byte| byte == b' '));
        let text = std::str::from_utf8(line).ok().filter(|text| !is_aligned && !text.is_ascii())?;
        Some(text.chars().map(|letter| if letter.is_ascii() { letter as u8 } else { b'?' }).collect())
    }
}

fn cell<'a>(line: &'a [u8], span: &Range<usize>) -> &'a [u8] {
    line[span.start.min(line.len())..span.end.min(line.len())].trim_ascii()
}

pub fn is_ruler(line: &[u8]) -> bool {
    line.contains(&b'-') && line.iter().all(|byte| b"- ".contains(byte))
}

impl Lines for Fixed {
    fn record(&self, text: &[u8], worker: &mut Worker) -> usize {
        let (line, length) = first_line(text);
        let is_no_row = matches!(line.trim_ascii(), [] | [0x1a] | [b'#', ..])
            || is_ruler(line)
            || line.trim_ascii() == self.header;
        if !is_no_row && let Err(fault) = self.add(self.by_letters(line).as_deref().unwrap_or(line), worker) {
            worker.skip(fault, line);
        }
        length
    }

    fn begins_record(&self, line: &[u8]) -> bool {
        let sign = self.layout.position(Column::User).or(self.layout.position(Column::Partition));
        match (sign, self.layout.id_position()) {
            (Some(at), _) => !cell(line, &self.spans[at]).is_empty(),
            (None, id) => id.is_none_or(|at| !ids::may_be_step(cell(line, &self.spans[at]))),
        }
    }
}
