//! Reads the lists with a line for each port: those of `ibnetdiscover -p` and of `iblinkinfo`.
//!
//! They have the GUIDs of ports, and not those of adapters. An adapter is known by that of its first port.

mod devices;
mod link_info;
mod report;

use std::collections::{HashMap, HashSet};

pub use devices::adopt_guids;

use super::{BadLine, dump_line, warnings};
use crate::{End, Gap, GapKind, Guid, Kind, Rate, Status, Topology, UNICAST_LIDS, plain_text};

const AGAIN: &str = "save the whole output again, as with `iblinkinfo -l > FILE` or `ibnetdiscover > FILE`";
/// No adapter has more.
const MOST_PORTS_OF_AN_ADAPTER: u8 = 2;

/// One end of a cable, as far as a line describes it.
#[derive(Clone, Copy)]
struct Side<'a> {
    kind: Option<Kind>,
    lid: u16,
    port: u8,
    guid: Option<Guid>,
    name: &'a str,
}

#[derive(Clone, Copy)]
struct Row<'a> {
    near: Side<'a>,
    far: Option<Side<'a>>,
    rate: Option<Rate>,
    status: Option<Status>,
}

/// A row with the number of its line.
type Numbered<'a> = (usize, Row<'a>);

fn bad(line: usize, cause: impl Into<String>) -> BadLine {
    BadLine { line, cause: cause.into(), next: AGAIN }
}

impl Side<'_> {
    fn label(&self) -> String {
        format!("{} port {}", plain_text(self.name.trim()), self.port)
    }
}

/// `None` if the text has no such line.
pub fn parse(text: &str) -> Option<Result<Topology, BadLine>> {
    // Such lists come by mail and chat, which set them like prose.
    let text = &text
        .replace('\u{a0}', " ")
        .replace(['‘', '’'], "'")
        .replace(['“', '”'], "\"")
        .replace(['–', '—'], "-");
    let lines: Vec<_> = text.lines().map(dump_line::as_shown).collect();
    let (mut rows, mut heading) = (Vec::new(), None);
    for (number, line) in (1..).zip(&lines) {
        match report::row(line).or_else(|| link_info::row(line, heading)) {
            Some(Some(row)) if (1..u8::MAX).contains(&row.near.port) => rows.push((number, row)),
            Some(_) => return Some(Err(bad(number, "this port's line is cut off or damaged"))),
            None => heading = link_info::heading(line).or(heading),
        }
    }
    // Both tools list last the device from which they looked.
    let last = rows.len().checked_sub(1)?;
    Some(topology(rows).map(|(mut topology, ends)| {
        warnings::add_gaps(&mut topology, text, Some(ends[last].guid));
        topology.sort();
        topology
    }))
}

/// With each row's own port.
fn topology(mut rows: Vec<Numbered>) -> Result<(Topology, Vec<End>), BadLine> {
    add_unlisted_hosts(&mut rows);
    let (mut topology, ends) = devices::of(&rows)?;
    let counterparts = Counterparts::new(&rows);
    for (at, &(line, row)) in rows.iter().enumerate() {
        let Some(far) = row.far else {
            if row.status.is_some_and(|status| status.has_link()) {
                topology.gaps.push(Gap { at: ends[at], kind: GapKind::Silent });
            }
            continue;
        };
        let (near_label, far_label) = (row.near.label(), far.label());
        match counterparts.of(&row) {
            &[other] => topology.connect(ends[at], ends[other]),
            [] => {
                let cause = format!(
                    "the list is cut off or filtered: it lacks {far_label}, to which {near_label} leads"
                );
                return Err(bad(line, cause));
            }
            _ => {
                return Err(bad(
                    line,
                    format!("several ports fit {far_label}, since their names and LIDs are alike"),
                ));
            }
        }
    }
    Ok((topology, ends))
}

/// Whether this is what a driver or a factory calls an adapter, as in `n1 mlx5_0` or `n1 HCA-1`.
fn describes_an_adapter(name: &str) -> bool {
    const MODELS: [&str; 7] =
        ["HCA", "ConnectX", "ConnectIB", "Connect-IB", "InfiniHost", "BlueField", "Aggregation Node"];
    const DEVICES: [&str; 8] = ["mlx", "mthca", "qib", "hfi", "ipath", "ibp", "ibs", "ibo"];
    let is_device = |word: &str| {
        let mut numbers = DEVICES.iter().filter_map(|device| word.strip_prefix(device));
        numbers.any(|number| number.starts_with(|c: char| c.is_ascii_digit()))
    };
    MODELS.iter().any(|model| name.contains(model)) || name.split(' ').skip(1).any(is_device)
}

/// Older releases of iblinkinfo list only switches, as does `--switches-only`. A host is then known from the line
/// of its switch. Without `-l` that lacks its GUID, so it gets a small one that no vendor has.
///
/// A switch that a partial list lacks looks much the same, so a device must show that it is an adapter.
fn add_unlisted_hosts<'a>(rows: &mut Vec<Numbered<'a>>) {
    let kinds = devices::kinds(rows);
    if kinds.iter().any(|&kind| kind != Kind::Switch) || rows.iter().any(|(_, row)| row.status.is_none()) {
        return;
    }
    let counterparts = Counterparts::new(rows);
    // Only a switch has one address for several ports.
    let mut ports = HashMap::<_, HashSet<_>>::new();
    for side in rows.iter().flat_map(|(_, row)| [Some(row.near), row.far]).flatten() {
        ports.entry((side.lid, side.guid, side.name)).or_default().insert(side.port);
    }
    let is_adapter = |far: Side<'a>| {
        let has_address = far.guid.is_some() || UNICAST_LIDS.contains(&far.lid);
        (1..=MOST_PORTS_OF_AN_ADAPTER).contains(&far.port)
            && describes_an_adapter(far.name)
            && !(has_address && ports[&(far.lid, far.guid, far.name)].len() > 1)
    };
    let is_host = |row: &Row<'a>| row.far.is_some_and(is_adapter) && counterparts.of(row).is_empty();
    let hosts: Vec<_> = rows
        .iter()
        .filter(|(_, row)| is_host(row))
        .filter_map(|&(line, row)| Some((line, row, row.far?)))
        .collect();
    let mut lines = HashMap::<_, Vec<_>>::new();
    hosts.iter().for_each(|(line, _, host)| lines.entry((host.name, host.port)).or_default().push(*line));
    for (line, row, host) in hosts {
        // Two ports that alone bear a name are of one adapter.
        let only_line =
            |port| lines.get(&(host.name, port)).filter(|lines| lines.len() == 1).map(|lines| lines[0]);
        let first_line = only_line(host.port).and(only_line(1)).unwrap_or(line);
        let guid = host.guid.or(Some(Guid((first_line as u64) << 8 | u64::from(host.port))));
        let back = Side { guid: host.guid.and(row.near.guid), ..row.near };
        rows.push((
            line,
            Row { near: Side { kind: Some(Kind::Host), guid, ..host }, far: Some(back), ..row },
        ));
    }
}

/// What tells a port from others: its GUID where the list has it for both ends, and else its LID and name.
#[derive(PartialEq, Eq, Hash)]
enum Address<'a> {
    Guid(Guid, u8),
    Lid(u16, &'a str, u8),
}

/// Finds the row that lists a cable from its other end.
struct Counterparts<'a>(HashMap<[Address<'a>; 2], Vec<usize>>);

impl<'a> Counterparts<'a> {
    fn addresses(near: Side<'a>, far: Side<'a>) -> [Address<'a>; 2] {
        match near.guid.zip(far.guid) {
            Some((own, other)) => [Address::Guid(own, near.port), Address::Guid(other, far.port)],
            None => [near, far].map(|side| Address::Lid(side.lid, side.name.trim(), side.port)),
        }
    }

    fn new(rows: &[Numbered<'a>]) -> Self {
        let mut places = HashMap::<_, Vec<_>>::new();
        for (at, (_, row)) in rows.iter().enumerate() {
            if let Some(far) = row.far {
                places.entry(Self::addresses(row.near, far)).or_default().push(at);
            }
        }
        Self(places)
    }

    fn of(&self, row: &Row<'a>) -> &[usize] {
        row.far.and_then(|far| self.0.get(&Self::addresses(far, row.near))).map_or(&[], Vec::as_slice)
    }
}
