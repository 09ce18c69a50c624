//! Reads ibnetdiscover's format, which is also that of ibsim's net files.
//!
//! Lines that are not part of it are passed over. That is safe because a dump lists each cable from both ends: a
//! line that was damaged or cut off leaves its counterpart alone, and that is an error.

use std::collections::HashMap;

use super::{
    BadLine,
    dump_line::{self, CableLine, Key, Line, NodeLine},
    ports, warnings, wrapping,
};
use crate::{End, Guid, Node, Topology, plain_text};

const AGAIN: &str = "save ibnetdiscover's whole output again, as with `ibnetdiscover > FILE`";
/// A subnet has no more LIDs.
const MOST_NODES: usize = 0xc000;

/// Also takes the lists of `ibnetdiscover -p` and `iblinkinfo`.
pub fn parse_dump(text: &str) -> Result<Topology, BadLine> {
    let mut topology = match parse_within_margin(text) {
        Ok(topology) => topology,
        Err(bad) => return ports::parse(text).unwrap_or(Err(bad)),
    };
    warnings::add_gaps(&mut topology, text, None);
    Ok(topology)
}

/// A log may have a time or a host's name before each line.
fn parse_within_margin(text: &str) -> Result<Topology, BadLine> {
    parse_lines(text).or_else(|bad| {
        let margin = text.lines().find_map(|line| line.find("vendid=0x")).filter(|&margin| margin > 0);
        let Some(margin) = margin else { return Err(bad) };
        let cut: String = text.split_inclusive('\n').map(|line| line.get(margin..).unwrap_or("\n")).collect();
        let was_legible = || text.lines().any(|line| matches!(dump_line::parse(line), Some(Line::Node(_))));
        parse_lines(&cut).map_err(|within| if was_legible() { bad } else { within })
    })
}

fn parse_lines(text: &str) -> Result<Topology, BadLine> {
    let mut reader = Reader::default();
    let width = wrapping::width(text);
    let mut lines = text.lines().peekable();
    while let Some(line) = lines.next() {
        reader.line += 1;
        let mut line = dump_line::as_shown(line);
        if let Some(rest) =
            lines.next_if(|rest| Some(line.len()) == width && wrapping::may_go_on(&line, rest))
        {
            line.to_mut().push_str(&dump_line::as_shown(rest));
            reader.line += 1;
        }
        let gap = line.trim().strip_prefix(super::dump_writer::GAP);
        reader.topology.gaps.extend(gap.and_then(|json| serde_json::from_str::<crate::Gap>(json).ok()));
        match dump_line::parse(&line) {
            Some(Line::Setting(key, value)) => reader.settings[key as usize] = Some(value),
            Some(Line::Origin { node, port }) => reader.origin = Some((node, port)),
            Some(Line::Node(node)) => reader.node(&node)?,
            Some(Line::Cable(cable)) => reader.cable(&cable)?,
            None => {}
        }
    }
    reader.finish(text.ends_with('\n'))
}

#[derive(Default)]
struct Reader {
    line: usize,
    topology: Topology,
    /// For the next node, by `Key`.
    settings: [Option<u64>; 4],
    origin: Option<(Guid, Option<Guid>)>,
    current: Option<Guid>,
    /// Each node's GUID and line.
    ids: HashMap<String, (Guid, usize)>,
    halves: Vec<Half>,
    /// By hosts, switches and routers.
    guids_used: [u64; 3],
}

/// A cable as one of its ends lists it.
struct Half {
    line: usize,
    near: End,
    far_id: String,
    far_port: u8,
}

impl Reader {
    fn fault(&self, cause: String) -> BadLine {
        BadLine { line: self.line.max(1), cause, next: AGAIN }
    }

    fn node(&mut self, line: &NodeLine) -> Result<(), BadLine> {
        let settings = std::mem::take(&mut self.settings);
        let in_id = line
            .id
            .split_once('-')
            .filter(|(_, digits)| digits.len() == 16)
            .and_then(|(_, digits)| digits.parse().ok());
        // A net file that was written by hand need not have GUIDs, and gets those that ibsim would give it.
        let (kind, first, step) = match line.kind {
            crate::Kind::Host => (0, 0x10_0000, u64::from(line.ports) + 1),
            crate::Kind::Switch => (1, 0x20_0000, 1),
            _ => (2, 0x30_0000, u64::from(line.ports) + 1),
        };
        let made_up = Guid(first + self.guids_used[kind]);
        self.guids_used[kind] += step;
        let guid = in_id.or(settings[Key::Guid as usize].map(Guid)).unwrap_or(made_up);
        let earlier = self.ids.insert(line.id.to_owned(), (guid, self.line));
        if earlier.is_some() || self.topology.node(guid).is_some() {
            let first = earlier.map(|(_, line)| format!(", after line {line}")).unwrap_or_default();
            return Err(BadLine {
                next: "keep one dump in a file; if this is one, two devices have the same GUID",
                ..self.fault(format!("{guid} is described a second time{first}"))
            });
        }
        if self.ids.len() > MOST_NODES {
            return Err(self.fault(format!("a subnet cannot have more than {MOST_NODES} devices")));
        }
        let mut node = Node {
            description: plain_text(line.description.unwrap_or(line.id)),
            system_guid: settings[Key::System as usize].map_or(guid, Guid),
            vendor_id: settings[Key::Vendor as usize].unwrap_or(0) as u32,
            device_id: settings[Key::Device as usize].unwrap_or(0) as u16,
            enhanced_port_0: line.enhanced_port_0,
            ..Node::new(guid, line.kind, line.ports)
        };
        if node.is_switch() {
            let own = &mut node.ports[0];
            (own.guid, own.lid, own.lmc) = (Some(guid), line.lid, line.lmc);
        }
        self.topology.add(node);
        self.current = Some(guid);
        Ok(())
    }

    fn cable(&mut self, line: &CableLine) -> Result<(), BadLine> {
        let Some(guid) = self.current.filter(|_| self.settings.iter().all(Option::is_none)) else {
            return Err(self.fault(
                "this port follows no `Switch` or `Ca` line, so a part of the dump is missing".into(),
            ));
        };
        let rate = line
            .rate
            .map_err(|word| self.fault(format!("`{word}` is no width and speed; the line may be cut off")))?;
        let near = End { guid, port: line.port };
        let is_switch = self.topology.is_switch(guid);
        let Some(port) = self.topology.port_mut(near).filter(|_| line.port > 0) else {
            return Err(self.fault(format!("{} has no port {}", self.topology.name(guid), line.port)));
        };
        port.rate = rate;
        if !is_switch {
            (port.guid, port.lid, port.lmc) = (line.port_guid, line.lid, line.lmc);
        }
        self.halves.push(Half {
            line: self.line,
            near,
            far_id: line.far_id.to_owned(),
            far_port: line.far_port,
        });
        Ok(())
    }

    fn finish(mut self, ends_with_newline: bool) -> Result<Topology, BadLine> {
        if self.ids.is_empty() {
            return Err(BadLine {
                line: 1,
                cause: "no `Switch` or `Ca` line was found, so this is neither a snapshot nor a dump of ibnetdiscover or iblinkinfo".into(),
                next: "save one with `beowright fabric discover --save FILE` or `ibnetdiscover > FILE`",
            });
        }
        let mut listed = HashMap::new();
        for Half { line, near, far_id, far_port } in &self.halves {
            let Some(&(guid, _)) = self.ids.get(far_id) else {
                let id = plain_text(far_id);
                return Err(self.fault(format!(
                    "the dump is cut off: it ends without describing {id}, which line {line} names"
                )));
            };
            let far = End { guid, port: *far_port };
            if listed.insert(*near, far).is_some_and(|other| other != far) {
                let cause =
                    format!("{} is listed a second time, with another cable", self.topology.label(*near));
                return Err(BadLine { line: *line, cause, next: AGAIN });
            }
        }
        for Half { line, near, .. } in &self.halves {
            let far = listed[near];
            if listed.get(&far) != Some(near) {
                let (far_label, near_label) = (self.topology.label(far), self.topology.label(*near));
                let lacks =
                    format!("{far_label} does not list the cable to {near_label} that line {line} has");
                return Err(match self.current == Some(far.guid) {
                    true => self.fault(format!("the dump is cut off: {lacks}")),
                    false => {
                        BadLine { line: *line, cause: format!("the dump is damaged: {lacks}"), next: AGAIN }
                    }
                });
            }
            self.topology.connect(*near, far);
        }
        let lacks_origin = self.origin.is_some_and(|(node, _)| self.topology.node(node).is_none());
        let is_only_a_start = self.halves.is_empty() && (lacks_origin || !ends_with_newline);
        if is_only_a_start
            || self.settings.iter().any(Option::is_some)
            || (!ends_with_newline && self.ends_within_a_cable())
        {
            return Err(self.fault("the dump is cut off here".into()));
        }
        self.topology.origin = self.origin.and_then(|(node, port_guid)| {
            let ports: Vec<_> = self.topology.node(node)?.addressable_ports().collect();
            ports.iter().find(|(_, port)| port.guid == port_guid).or(ports.first()).map(|(end, _)| *end)
        });
        self.topology.sort();
        Ok(self.topology)
    }

    fn ends_within_a_cable(&self) -> bool {
        let last = self.halves.last().filter(|half| half.line == self.line);
        let cable = last.and_then(|half| self.topology.cable(half.near));
        cable.is_some_and(|cable| cable.ports[1].rate.is_some() && cable.ports[0].rate != cable.ports[1].rate)
    }
}
