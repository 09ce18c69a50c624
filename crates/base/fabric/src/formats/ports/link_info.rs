//! The lines of `iblinkinfo`, under a heading for each device or, with `-l`, each with its own GUID and name:
//!
//! ```text
//! Switch: 0x0002c90300200001 leaf1:
//!      1    2[  ] ==( 1X      25.78125 Gbps Active/  LinkUp)==>       3    1[  ] "n2 mlx5_0" (Could be 4X )
//!      1    3[  ] ==(                Down/ Polling)==>             [  ] "" ( )
//! CA: n2 mlx5_0:
//!      0x0002c90300200020      3    1[  ] ==( 1X 25.78125 Gbps Active/  LinkUp)==>   1    2[  ] "leaf1" (Could be 4X )
//! ```

use super::{Row, Side};
use crate::{Guid, Kind, Physical, PortState, Rate, Speed, Status, Width};

/// What one lane signals, by `Speed`. FDR10 is named, since it signals as QDR does.
const SIGNALS: [&str; 9] = [
    "2.5 Gbps",
    "5.0 Gbps",
    "10.0 Gbps",
    "FDR10",
    "14.0625 Gbps",
    "25.78125 Gbps",
    "53.125 Gbps",
    "106.25 Gbps",
    "212.5 Gbps",
];

#[derive(Clone, Copy)]
pub struct Heading<'a> {
    kind: Kind,
    guid: Option<Guid>,
    name: &'a str,
}

fn guid(word: &str) -> Option<Guid> {
    word.strip_prefix("0x")?.parse().ok()
}

pub fn heading(line: &str) -> Option<Heading<'_>> {
    let line = line.trim_end().strip_suffix(':')?;
    let words = [
        ("Switch: ", Kind::Switch),
        ("Switch ", Kind::Switch),
        ("CA: ", Kind::Host),
        ("Router: ", Kind::Router),
    ];
    let found = words.into_iter().filter_map(|(word, kind)| Some((line.find(word)?, word, kind)));
    let (at, word, kind) = found.min_by_key(|(at, ..)| *at)?;
    let rest = &line[at + word.len()..];
    if kind != Kind::Switch {
        return Some(Heading { kind, guid: None, name: rest });
    }
    let (number, name) = rest.split_once(' ').unwrap_or((rest, ""));
    Some(Heading { kind, guid: Some(guid(number)?), name })
}

/// `None` for any other line, and `Some(None)` for one that is only a part of a port's.
pub fn row<'a>(line: &'a str, heading: Option<Heading<'a>>) -> Option<Option<Row<'a>>> {
    let (near, rest) = line.split_once("==(")?;
    Some(rest.split_once("==>").and_then(|(link, far)| whole_row(near, link, far, heading)))
}

/// Before the quotes, within them and after them.
fn quoted(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once('"')?;
    rest.rsplit_once('"').map(|(name, after)| (before, name, after))
}

/// The end of a text such as `0x0002c90300200020 3 1[  ]`, where the GUID may be missing.
fn numbers<'a>(text: &str, name: &'a str) -> Option<Side<'a>> {
    let mut words = text.rsplit_once('[')?.0.split_whitespace().rev();
    let (port, lid) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
    Some(Side { kind: None, lid, port, guid: words.next().and_then(guid), name })
}

fn whole_row<'a>(near: &'a str, link: &str, far: &'a str, heading: Option<Heading<'a>>) -> Option<Row<'a>> {
    let near = match quoted(near) {
        Some((before, name, after)) => {
            Side { guid: Some(guid(before.split_whitespace().next_back()?)?), ..numbers(after, name)? }
        }
        None => {
            let (heading, side) = (heading?, numbers(near, heading?.name)?);
            Side { kind: Some(heading.kind), guid: Some(heading.guid.or(side.guid)?), ..side }
        }
    };
    let (far, far_name, remarks) = quoted(far)?;
    let far = if far.contains(|c: char| c.is_ascii_digit()) { Some(numbers(far, far_name)?) } else { None };
    let (rate_and_state, physical) = link.split_once('/')?;
    let rate =
        widths(rate_and_state).next().zip(speed(rate_and_state)).map(|(width, speed)| Rate { width, speed });
    // It names what both ends support only where that is more than they run at. Ports that could be wider than
    // 4x are seldom set to be, so that is a fault only of a link that has fallen back to 1x.
    let is_1x = rate.is_some_and(|rate| rate.width == Width::X1);
    let wanted =
        widths(remarks).filter(|&width| width <= Width::X4 || is_1x).map(|width| width.min(Width::X4));
    let widths = widths(rate_and_state).chain(wanted).collect();
    let speeds = [speed(rate_and_state), speed(remarks)].into_iter().flatten().collect();
    let status = Status {
        state: state(rate_and_state.split_whitespace().next_back()?)?,
        physical: Physical::from_word(physical.split(')').next()?.trim()),
        widths_supported: widths,
        widths_enabled: widths,
        speeds_supported: speeds,
        speeds_enabled: speeds,
        mtu: None,
        mtu_supported: None,
        manager_lid: None,
        runs_manager: false,
    };
    Some(Row { near, far, rate, status: Some(status) })
}

fn widths(text: &str) -> impl Iterator<Item = Width> {
    text.split([' ', '(', ')']).filter(|word| word.ends_with('X')).filter_map(|word| word.parse().ok())
}

fn speed(text: &str) -> Option<Speed> {
    let is_named = |signal: &str| {
        text.match_indices(signal).any(|(at, _)| !text[..at].ends_with(|c: char| c.is_ascii_digit()))
    };
    Speed::ALL.into_iter().zip(SIGNALS).rfind(|(_, signal)| is_named(signal)).map(|(speed, _)| speed)
}

fn state(word: &str) -> Option<PortState> {
    [PortState::Down, PortState::Init, PortState::Armed, PortState::Active]
        .into_iter()
        .find(|state| word.starts_with(state.name()))
}
