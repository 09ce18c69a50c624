//! One line of ibnetdiscover's format. No blank in it is needed, since tabs are the first thing to be lost.

use std::borrow::Cow;

use crate::{Guid, Kind, Rate, UNICAST_LIDS};

pub enum Line<'a> {
    /// Such as `devid=0x101b`, which belongs to the next node.
    Setting(Key, u64),
    Origin {
        node: Guid,
        port: Option<Guid>,
    },
    Node(NodeLine<'a>),
    Cable(CableLine<'a>),
}

#[derive(Clone, Copy)]
pub enum Key {
    Vendor,
    Device,
    System,
    Guid,
}

pub struct NodeLine<'a> {
    pub kind: Kind,
    pub ports: u8,
    pub id: &'a str,
    pub description: Option<&'a str>,
    pub enhanced_port_0: bool,
    pub lid: Option<u16>,
    pub lmc: u8,
}

pub struct CableLine<'a> {
    pub port: u8,
    pub port_guid: Option<Guid>,
    pub far_id: &'a str,
    pub far_port: u8,
    pub lid: Option<u16>,
    pub lmc: u8,
    /// The error is a word that starts like a rate.
    pub rate: Result<Option<Rate>, &'a str>,
}

/// `None` for a comment, a prompt, a warning or whatever else a terminal's log holds.
pub fn parse(line: &str) -> Option<Line<'_>> {
    let line = line.trim();
    if line.starts_with('[') {
        return cable(line).map(Line::Cable);
    }
    if let Some((_, rest)) =
        line.strip_prefix('#').and_then(|comment| comment.split_once("Initiated from node"))
    {
        let mut words = rest.split_whitespace();
        return Some(Line::Origin {
            node: words.next()?.parse().ok()?,
            port: words.nth(1).and_then(|word| word.parse().ok()),
        });
    }
    node(line).map(Line::Node).or_else(|| setting(line))
}

fn setting(line: &str) -> Option<Line<'_>> {
    let (key, value) = line.split_once('=')?;
    let key = match key.trim() {
        "vendid" => Key::Vendor,
        "devid" => Key::Device,
        "sysimgguid" => Key::System,
        "switchguid" | "caguid" | "hcaguids" | "rtguid" => Key::Guid,
        _ => return None,
    };
    let digits = value.trim().split(|c: char| !c.is_ascii_alphanumeric()).next()?;
    Some(Line::Setting(key, digits.parse::<Guid>().ok()?.0))
}

fn node(line: &str) -> Option<NodeLine<'_>> {
    let kinds = [("Switch", Kind::Switch), ("Ca", Kind::Host), ("Hca", Kind::Host), ("Rt", Kind::Router)];
    let (kind, rest) = kinds.into_iter().find_map(|(word, kind)| Some((kind, line.strip_prefix(word)?)))?;
    let (ports, rest) = rest.split_once('"')?;
    let (id, comment) = rest.split_once('"')?;
    let (_, description, after) = around_description(comment);
    Some(NodeLine {
        kind,
        ports: ports.trim().parse().ok().filter(|&ports| ports < u8::MAX)?,
        id,
        description,
        enhanced_port_0: after.contains("enhanced"),
        lid: lid_in(after),
        lmc: number_after("lmc", after).unwrap_or(0),
    })
}

fn cable(line: &str) -> Option<CableLine<'_>> {
    let (near, rest) = line.split_once('"')?;
    let (far_id, rest) = rest.split_once('"')?;
    let (before, _, after) = around_description(rest.split_once('#').map_or("", |(_, comment)| comment));
    let looks_like_a_rate =
        |word: &&str| word.split_once('x').is_some_and(|(lanes, _)| lanes.parse::<u8>().is_ok());
    let rate = match after.split_whitespace().find(looks_like_a_rate) {
        // That is what an old ibnetdiscover prints for a speed that is newer than itself.
        Some(word) if !word.contains('?') => word.parse().map(Some).map_err(|_| word),
        _ => Ok(None),
    };
    Some(CableLine {
        port: between(near, '[', ']')?.parse().ok()?,
        port_guid: between(near, '(', ')').and_then(|digits| digits.parse().ok()),
        far_id,
        far_port: between(rest, '[', ']').filter(|_| rest.trim_start().starts_with('['))?.parse().ok()?,
        lid: lid_in(before),
        lmc: number_after("lmc", before).unwrap_or(0),
        rate,
    })
}

/// A description may itself hold quotes, so it reaches from the first to the last.
fn around_description(comment: &str) -> (&str, Option<&str>, &str) {
    let Some((before, rest)) = comment.split_once('"') else { return (comment, None, comment) };
    rest.rsplit_once('"')
        .map_or((before, None, ""), |(description, after)| (before, Some(description), after))
}

fn between(text: &str, open: char, close: char) -> Option<&str> {
    Some(text.split_once(open)?.1.split_once(close)?.0.trim())
}

fn lid_in(text: &str) -> Option<u16> {
    number_after("lid", text).filter(|lid| UNICAST_LIDS.contains(lid))
}

fn number_after<T: std::str::FromStr>(word: &str, text: &str) -> Option<T> {
    text.split_once(word)?.1.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// The line as the terminal showed it: without colours, titles, and what a pager wrote over.
pub fn as_shown(line: &str) -> Cow<'_, str> {
    let line = line.trim_end_matches('\r');
    if !line.contains(['\x1b', '\x08', '\r']) {
        return line.into();
    }
    let (mut shown, mut rest) = (String::new(), line.chars());
    // Within quotes these are a description's own bytes, and must not eat the line around it.
    let mut is_quoted = false;
    while let Some(c) = rest.next() {
        is_quoted ^= c == '"';
        match c {
            '\x1b' if rest.as_str().starts_with('[') => {
                let parameters = rest.as_str()[1..].trim_start_matches(|c| ('0'..='?').contains(&c));
                rest =
                    parameters.strip_prefix(|c: char| c.is_ascii_alphabetic()).unwrap_or(parameters).chars();
            }
            '\x1b' if !is_quoted && rest.as_str().starts_with(']') => {
                _ = rest.find(|&c| c == '\x07' || c == '\\')
            }
            '\x1b' if !is_quoted => _ = rest.next(),
            '\x08' if !is_quoted => _ = shown.pop(),
            '\r' if !is_quoted
                && rest.as_str().contains(|c: char| c.is_ascii_graphic())
                && !shown.contains('"') =>
            {
                shown.clear()
            }
            _ => shown.push(c),
        }
    }
    shown.into()
}
