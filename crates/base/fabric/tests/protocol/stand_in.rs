//! A strict fabric in memory. Its layouts are written by byte, after OpenSM's `ib_types.h`, and so apart from ours.

use std::{
    collections::VecDeque,
    io,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use fabric::{
    End, Limits, Session, Topology, generate,
    transport::{Address, Arrival, Mad, Transport},
};

pub const LIMITS: Limits = Limits { timeout: Duration::from_millis(1), ..Limits::DEFAULT };
pub const PORT_INFO: u16 = 0x15;

/// One request, and the reply that a plain device would give.
pub struct Exchange<'a> {
    pub topology: &'a mut Topology,
    pub name: String,
    pub to: Address,
    pub attribute: u16,
    pub is_for_counters: bool,
    /// Of the attribute's modifier, or of the counters' port select.
    pub port: u8,
    pub request: Mad,
    pub reply: Mad,
}

impl Exchange<'_> {
    pub fn data(&mut self) -> &mut [u8] {
        &mut self.reply[64..]
    }
}

pub enum Fate {
    Delivered,
    /// Not even the kernel says so.
    Lost,
    /// It arrives once the request has been repeated, before the reply to that.
    Late,
}

#[derive(Default)]
pub struct Load {
    pub most: usize,
    pub most_to_one: usize,
    /// How many subnet management requests the first switch has room for. It drops any more.
    pub room: Option<usize>,
    pub dropped: usize,
    pub is_limited_member: bool,
}

struct StandIn<S> {
    topology: Topology,
    script: S,
    replies: VecDeque<(End, Mad)>,
    late: Vec<(End, Mad)>,
    load: Arc<Mutex<Load>>,
}

pub fn tree(hosts: usize) -> Topology {
    generate::fat_tree(
        &(1..=hosts).map(|number| format!("n{number}")).collect::<Vec<_>>(),
        "4x QDR".parse().unwrap(),
    )
}

pub fn session(topology: Topology, script: impl FnMut(&mut Exchange) -> Fate + Send + 'static) -> Session {
    measured(topology, 0, script).0
}

pub fn measured(
    topology: Topology,
    m_key: u64,
    script: impl FnMut(&mut Exchange) -> Fate + Send + 'static,
) -> (Session, Arc<Mutex<Load>>) {
    let load = Arc::default();
    let stand_in =
        StandIn { topology, script, replies: VecDeque::new(), late: Vec::new(), load: Arc::clone(&load) };
    (Session::over(Box::new(stand_in), LIMITS, m_key), load)
}

impl<S> StandIn<S> {
    /// A device's LID is its place, plus 1.
    fn reach(&self, to: Address, mad: &Mad) -> Option<End> {
        if mad[1] == 0x04 {
            assert!(to.queue_pair != 0 && to.queue_key != 0);
            return Some(self.topology.nodes().get(usize::from(to.lid) - 1)?.end(1));
        }
        assert_eq!(
            (mad[1], to.lid, to.queue_pair, mad[6], &mad[32..36]),
            (0x81, 0xffff, 0, 0, &[0xff; 4][..])
        );
        let mut at = self.topology.origin?;
        for (hop, &port) in mad[129..][..usize::from(mad[7])].iter().enumerate() {
            assert!(hop == 0 || self.topology.is_switch(at.guid), "an adapter passes nothing on");
            at = self.topology.peer(End { port, ..at })?;
        }
        Some(at)
    }

    fn answer(&self, at: End, attribute: u16, port: u8, data: &mut [u8]) {
        let node = self.topology.node(at.guid).unwrap();
        match attribute {
            0x10 => data[..node.description.len()].copy_from_slice(node.description.as_bytes()),
            0x11 => {
                data[..4].copy_from_slice(&[1, 1, if node.is_switch() { 2 } else { 1 }, node.port_count()]);
                [4, 12, 20]
                    .into_iter()
                    .for_each(|at| data[at..at + 8].copy_from_slice(&node.guid.0.to_be_bytes()));
                data[30..32].copy_from_slice(&node.device_id.to_be_bytes());
                data[36] = at.port;
            }
            PORT_INFO => {
                let is_up = port == 0 || self.topology.peer(node.end(port)).is_some();
                data[16..18]
                    .copy_from_slice(&(self.topology.place(at.guid).unwrap() as u16 + 1).to_be_bytes());
                // 4x QDR of 1x or 4x and SDR to QDR, with an MTU of 4096.
                data[29..37].copy_from_slice(&[
                    3,
                    3,
                    2,
                    if is_up { 0x74 } else { 0x71 },
                    if is_up { 0x52 } else { 0x22 },
                    0,
                    0x47,
                    0x50,
                ]);
                data[41] = 5;
            }
            _ => {}
        }
    }
}

impl<S: FnMut(&mut Exchange) -> Fate + Send> Transport for StandIn<S> {
    fn send(&mut self, to: Address, mad: &Mad, _: Duration) -> io::Result<()> {
        assert_eq!((mad[0], mad[2], &mad[4..6]), (1, 1, &[0, 0][..]));
        let Some(at) = self.reach(to, mad) else { return Ok(()) };
        let (attribute, is_for_counters) = (u16::from_be_bytes([mad[16], mad[17]]), mad[1] == 0x04);
        let mut load = self.load.lock().unwrap();
        if !is_for_counters && load.room.is_some_and(|room| self.replies.len() >= room) {
            load.dropped += 1;
            return Ok(());
        }
        let (port, mut reply) = (mad[if is_for_counters { 65 } else { 23 }], *mad);
        reply[3] = 0x81;
        // The kernel puts its own number here.
        reply[8..12].fill(0x5a);
        if !is_for_counters {
            reply[4] = 0x80;
            self.answer(at, attribute, port, &mut reply[64..128]);
        }
        let name = self.topology.name(at.guid).into_owned();
        let mut exchange = Exchange {
            topology: &mut self.topology,
            name,
            to,
            attribute,
            is_for_counters,
            port,
            request: *mad,
            reply,
        };
        let fate = (self.script)(&mut exchange);
        // Without the modifier's top bit, a device may keep its extended speeds to itself.
        if attribute == PORT_INFO && mad[20] & 0x80 == 0 {
            exchange.data()[62..64].fill(0);
        }
        match fate {
            Fate::Delivered => {
                let late =
                    self.late.extract_if(.., |(other, late)| *other == at && late[16..24] == mad[16..24]);
                self.replies.extend(late.chain([(at, exchange.reply)]));
            }
            Fate::Late => self.late.push((at, exchange.reply)),
            Fate::Lost => {}
        }
        load.most = load.most.max(self.replies.len());
        // Until it has said who it is, a device cannot be told from others.
        let to_it =
            self.replies.iter().filter(|(other, mad)| other.guid == at.guid && mad[17] != 0x11).count();
        load.most_to_one = load.most_to_one.max(to_it);
        Ok(())
    }

    fn receive(&mut self, mad: &mut Mad, wait: Duration) -> io::Result<Arrival> {
        let Some((_, reply)) = self.replies.pop_front() else {
            thread::sleep(wait);
            return Ok(Arrival::Nothing);
        };
        *mad = reply;
        Ok(Arrival::Reply)
    }

    fn is_limited_member(&self) -> bool {
        self.load.lock().unwrap().is_limited_member
    }
}
