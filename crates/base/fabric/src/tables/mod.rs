//! The switches' forwarding tables, and where they lead.

mod flaws;

use std::collections::{BTreeSet, HashMap};

pub use flaws::{Flaw, Routing};
use serde::{Deserialize, Serialize};

use crate::{
    End, Error, Failure, Guid, Kind, Routes, Session, Topology,
    mad::{Request, attribute},
    session::{Job, Queue},
};

const BLOCK: usize = 64;
const NO_PORT: u8 = 0xff;

/// Each switch's port for each LID. With adaptive routing, that is only the default.
pub struct Tables {
    /// Where each block of LIDs that was asked for lies in a switch's row.
    columns: HashMap<usize, usize>,
    /// By place in the topology. Empty for what is no switch, and `None` for a block that could not be read.
    rows: Vec<Vec<Option<[u8; BLOCK]>>>,
}

/// Why a packet gets no further.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// The table has no entry.
    Hole,
    /// The entry names this port, which has no link.
    DeadPort(u8),
    /// The entry names this port, which leads to another device than the one sought.
    WrongPort(u8),
    /// The packet has been here before.
    Loop,
    /// The table could not be read, or the next device does not answer.
    Unknown,
}

impl Stop {
    /// Continues a sentence that starts with the switch's name.
    pub fn describe(self) -> String {
        match self {
            Self::Hole => "has no entry in its forwarding table".to_owned(),
            Self::DeadPort(port) => format!("forwards to port {port}, which has no link"),
            Self::WrongPort(port) => format!("forwards to port {port}, which leads to another device"),
            Self::Loop => "forwards in a loop".to_owned(),
            Self::Unknown => {
                "did not give its table, or forwards to a device that does not answer".to_owned()
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Path {
    /// The port by which each cable is entered.
    pub hops: Vec<End>,
    /// The device where the path ends early, and why.
    pub stop: Option<(Guid, Stop)>,
}

impl Tables {
    /// Reads only the blocks that hold `lids`.
    pub fn read(
        session: &mut Session,
        topology: &Topology,
        lids: impl IntoIterator<Item = u16>,
    ) -> Result<Self, Error> {
        let blocks: BTreeSet<_> = lids.into_iter().map(|lid| usize::from(lid) / BLOCK).collect();
        let blocks: Vec<_> = blocks.into_iter().collect();
        let row = |node: &crate::Node| vec![None; if node.is_switch() { blocks.len() } else { 0 }];
        let rows = topology.nodes().iter().map(row).collect();
        let mut reader = Reader { topology, routes: Routes::new(topology, None), blocks: &blocks, rows };
        let mut queue = Queue::default();
        for (place, row) in reader.rows.iter().enumerate() {
            (0..row.len()).for_each(|column| queue.push(place, (place as u32, column as u16)));
        }
        session.run(&mut reader, queue)?;
        Ok(Self { columns: blocks.iter().copied().zip(0..).collect(), rows: reader.rows })
    }

    fn column(&self, lid: u16) -> Option<usize> {
        self.columns.get(&(usize::from(lid) / BLOCK)).copied()
    }

    /// The port by which the switch at `place` sends `lid` on.
    fn entry(&self, place: usize, column: Option<usize>, lid: u16) -> Result<u8, Stop> {
        let block =
            column.and_then(|column| self.rows.get(place)?.get(column)?.as_ref()).ok_or(Stop::Unknown)?;
        Some(block[usize::from(lid) % BLOCK]).filter(|&port| port != NO_PORT).ok_or(Stop::Hole)
    }

    /// The port by which the switch at `place` in the topology sends `lid` on, if it has one.
    pub fn port(&self, place: usize, lid: u16) -> Option<u8> {
        self.entry(place, self.column(lid), lid).ok()
    }

    /// The way of a packet from a port to `lid`, which belongs to the port `to`.
    pub fn trace(&self, topology: &Topology, from: End, to: End, lid: u16) -> Path {
        let mut path = Path { hops: Vec::new(), stop: None };
        let mut at = from;
        while at != to && !(at.guid == to.guid && topology.is_switch(to.guid)) {
            let port = match topology.place(at.guid).filter(|_| topology.is_switch(at.guid)) {
                Some(_) if path.hops.iter().any(|hop| hop.guid == at.guid) => Err(Stop::Loop),
                Some(place) => self.entry(place, self.column(lid), lid),
                None => Ok(at.port),
            };
            let out = port.map(|port| End { guid: at.guid, port });
            match out.and_then(|out| Ok((out, cross(topology, out)?))) {
                Ok((out, far)) if far == to || topology.is_switch(far.guid) => {
                    path.hops.push(out);
                    at = far;
                }
                Ok((out, _)) => return Path { stop: Some((at.guid, Stop::WrongPort(out.port))), ..path },
                Err(stop) => return Path { stop: Some((at.guid, stop)), ..path },
            }
        }
        path
    }

    /// The switches of which some block is missing.
    pub fn unread(&self, topology: &Topology) -> Vec<Guid> {
        let rows = topology.nodes().iter().zip(&self.rows);
        rows.filter(|(_, row)| row.contains(&None)).map(|(node, _)| node.guid).collect()
    }
}

/// Where a packet that leaves by `out` arrives.
fn cross(topology: &Topology, out: End) -> Result<End, Stop> {
    let port = topology.port(out).filter(|_| out.port > 0).ok_or(Stop::WrongPort(out.port))?;
    match port.status {
        Some(status) if !status.has_link() => Err(Stop::DeadPort(out.port)),
        _ => port.peer.ok_or(Stop::Unknown),
    }
}

struct Reader<'a> {
    topology: &'a Topology,
    routes: Routes,
    blocks: &'a [usize],
    rows: Vec<Vec<Option<[u8; BLOCK]>>>,
}

/// A switch's place and a column.
type Task = (u32, u16);

impl Job<Task> for Reader<'_> {
    fn request(&mut self, &(place, column): &Task) -> Option<Request> {
        let (switch, block) = (&self.topology.nodes()[place as usize], self.blocks[usize::from(column)]);
        if switch.highest_lid.is_some_and(|highest| block * BLOCK > highest.into()) {
            self.rows[place as usize][usize::from(column)] = Some([NO_PORT; BLOCK]);
            return None;
        }
        let route = self.routes.to(self.topology, switch.end(0))?;
        Some(Request::directed(&route, attribute::FORWARDING_TABLE, block as u32))
    }

    fn finish(&mut self, (place, column): Task, reply: Result<&[u8], Failure>, _: &mut Queue<Task>) {
        let first = self.blocks[usize::from(column)] * BLOCK;
        let highest = usize::from(self.topology.nodes()[place as usize].highest_lid.unwrap_or(u16::MAX));
        // The switch ignores whatever lies past the table's end.
        let block =
            |data: &[u8]| std::array::from_fn(|at| if first + at > highest { NO_PORT } else { data[at] });
        self.rows[place as usize][usize::from(column)] = reply.ok().map(block);
    }
}

/// Overwrites one entry behind the subnet manager's back, as the lab does to make a fault. `None` is a hole.
pub fn overwrite(
    session: &mut Session,
    topology: &Topology,
    switch: Guid,
    lid: u16,
    port: Option<u8>,
) -> Result<(), Error> {
    let failed = |why: String| {
        Error::failed(
            format!("cannot write the table of {}: {why}", topology.unique_name(switch)),
            "try again",
        )
    };
    let node = topology.of_kind(Kind::Switch).find(|node| node.guid == switch);
    let route = node.and_then(|node| Routes::new(topology, None).to(topology, node.end(0)));
    let route = route.ok_or_else(|| failed("it is no switch within reach".to_owned()))?;
    let request = Request::directed(&route, attribute::FORWARDING_TABLE, u32::from(lid) / BLOCK as u32);
    let mut block = session.ask(request.clone())?.map_err(|failure| failed(failure.to_string()))?;
    block[usize::from(lid) % BLOCK] = port.unwrap_or(NO_PORT);
    session.ask(request.setting(&block))?.map(drop).map_err(|failure| failed(failure.to_string()))
}
