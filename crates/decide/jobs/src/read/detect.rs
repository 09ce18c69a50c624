//! Tells a file's format from its first lines.

use super::{
    blocks::{Lines, first_line},
    columns::{Layout, sacct_command},
    completion::CompletionLog,
    delimited::{Delimited, UNIT_SEPARATOR, with_unit_separators},
    fixed::{Fixed, is_ruler},
    pbs::{self, PbsLog},
    recover::cells,
    swf::{self, Swf},
    xdmod::XdmodLog,
};
use crate::Error;

const USUAL_SEPARATORS: [u8; 4] = *b"|,;\t";

pub enum Format {
    Json,
    Lines(Box<dyn Lines>),
}

pub struct Found {
    pub format: Format,
    pub name: &'static str,
    /// Where the rows begin.
    pub body_offset: usize,
    pub body_line: u64,
    /// Of a table that names its columns.
    pub header: Option<Layout>,
    pub processors: Option<u32>,
    /// A line above the header says so.
    pub is_synthetic: bool,
}

impl Found {
    fn headless(name: &'static str, format: Format) -> Self {
        Self {
            format,
            name,
            body_offset: 0,
            body_line: 1,
            header: None,
            processors: None,
            is_synthetic: false,
        }
    }
}

pub fn detect(head: &[u8]) -> Result<Found, Error> {
    if let [b'{', ..] | [b'[', b'{' | b']' | b'\n' | b'\r' | b' ', ..] = head.trim_ascii_start() {
        return Ok(Found::headless("sacct JSON", Format::Json));
    }
    let (mut offset, mut line_number) = (0, 1);
    // A title may name columns too, so a header that lacks some counts only if no better one follows.
    let mut poor_header = None;
    while offset < head.len() {
        let (line, length) = first_line(&head[offset..]);
        if let Some((name, lines)) = headless(line, head) {
            let processors =
                swf::header_value(head, "MaxProcs").or_else(|| swf::header_value(head, "MaxNodes"));
            let processors = processors.and_then(|count| count.try_into().ok()).filter(|&count| count > 0);
            return Ok(Found { processors, ..Found::headless(name, Format::Lines(lines)) });
        }
        if let Some((layout, lines)) = table(line, first_line(&head[offset + length..]).0) {
            match layout.check() {
                Ok(()) => {
                    return Ok(Found {
                        body_offset: offset + length,
                        body_line: line_number + 1,
                        header: Some(layout),
                        is_synthetic: head[..offset]
                            .to_ascii_lowercase()
                            .windows(9)
                            .any(|word| word == b"synthetic"),
                        ..Found::headless("sacct", Format::Lines(lines))
                    });
                }
                Err(error) => poor_header = poor_header.or(Some(error)),
            }
        }
        offset += length;
        line_number += 1;
    }
    Err(poor_header.unwrap_or_else(|| {
        let cause = "this is no job history: it has no header of sacct's, and is not sacct's JSON, a job completion log, \
            a log of XDMoD or PBS, or SWF";
        Error::new(cause, sacct_command())
    }))
}

fn headless(line: &[u8], head: &[u8]) -> Option<(&'static str, Box<dyn Lines>)> {
    if CompletionLog.begins_record(line) {
        return Some(("job completion log", Box::new(CompletionLog)));
    }
    if pbs::is_record(line) {
        return Some(("PBS accounting log", Box::new(PbsLog)));
    }
    if swf::is_row(line) {
        let origin = swf::header_value(head, "UnixStartTime").unwrap_or(0) as i64;
        return Some(("SWF", Box::new(Swf { origin })));
    }
    let log = USUAL_SEPARATORS.into_iter().find_map(|separator| XdmodLog::beginning_with(line, separator))?;
    Some(("XDMoD log", Box::new(log)))
}

fn table(header: &[u8], next: &[u8]) -> Option<(Layout, Box<dyn Lines>)> {
    if matches!(header, [] | [b'#', b' ', ..]) || memchr::memmem::find(header, b"sacct ").is_some() {
        return None;
    }
    let delimited = |written: &[u8]| {
        let (separator, long_separator) = match written {
            &[byte] => (byte, None),
            _ => (UNIT_SEPARATOR, Some(written.to_vec())),
        };
        let line = long_separator.as_ref().map_or(header.to_vec(), |long| with_unit_separators(header, long));
        Some(Delimited {
            layout: Layout::of_header(&cells(&line, separator, true))?,
            separator,
            long_separator,
        })
    };
    let fixed = |ruler| {
        Fixed::new(header, ruler).map(|fixed| (fixed.layout.clone(), Box::new(fixed) as Box<dyn Lines>))
    };
    if is_ruler(next) && next.trim_ascii().contains(&b' ') {
        return fixed(next);
    }
    let gap = first_gap(header).filter(|gap| gap.len() <= 8);
    let marks = gap.map(<[u8]>::trim_ascii).filter(|marks| !marks.is_empty() && !marks.contains(&b'"'));
    let usual = || USUAL_SEPARATORS.iter().find_map(|separator| delimited(&[*separator]));
    let spaced = || delimited(b" ").filter(|_| !header.windows(2).any(|pair| pair == b"  "));
    match marks.and_then(delimited).or_else(usual).or_else(spaced) {
        Some(table) => Some((table.layout.clone(), Box::new(table))),
        None => fixed(header),
    }
}

/// What stands between the first two words.
fn first_gap(line: &[u8]) -> Option<&[u8]> {
    let start = line.iter().position(u8::is_ascii_alphanumeric)?;
    let gap = start + line[start..].iter().position(|byte| !byte.is_ascii_alphanumeric())?;
    let length = line[gap..].iter().position(u8::is_ascii_alphanumeric)?;
    Some(&line[gap..gap + length])
}
