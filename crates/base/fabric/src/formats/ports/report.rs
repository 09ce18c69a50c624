//! The lines of `ibnetdiscover -p`:
//!
//! ```text
//! SW     1  2 0x0002c90300200001 4x EDR - CA     3  1 0x0002c90300200020 ( 'leaf1' - 'n2 mlx5_0' )
//! SW     1  3 0x0002c90300200001 4x QDR                                    'leaf1'
//! ```

use super::{Row, Side};
use crate::Kind;

fn side<'a>(words: &[&str], name: &'a str) -> Option<Side<'a>> {
    let &[kind, lid, port, guid, ..] = words else { return None };
    let kind = match kind {
        "SW" => Kind::Switch,
        "CA" => Kind::Host,
        "RT" => Kind::Router,
        _ => return None,
    };
    let guid = guid.strip_prefix("0x")?.parse().ok()?;
    Some(Side { kind: Some(kind), lid: lid.parse().ok()?, port: port.parse().ok()?, guid: Some(guid), name })
}

/// `None` for any other line, and `Some(None)` for one that only begins like a port's.
pub fn row(line: &str) -> Option<Option<Row<'_>>> {
    let (numbers, names) = line.split_once('\'').unwrap_or((line, ""));
    let words: Vec<_> = numbers.split_whitespace().collect();
    // A log may have a time or a host's name before each line.
    let start = (0..words.len()).find(|&at| side(&words[at..], "").is_some())?;
    Some(whole_row(&words[start..], names))
}

fn whole_row<'a>(words: &[&str], names: &'a str) -> Option<Row<'a>> {
    let names = names.rsplit_once('\'')?.0;
    let Some(dash) = words.iter().position(|&word| word == "-") else {
        // The rate of a port without a link means nothing.
        return Some(Row { near: side(words, names)?, far: None, rate: None, status: None });
    };
    let (near_name, far_name) = names.split_once("' - '")?;
    Some(Row {
        near: side(words, near_name)?,
        far: Some(side(&words[dash + 1..], far_name)?),
        rate: words.get(4..dash)?.concat().parse().ok(),
        status: None,
    })
}
