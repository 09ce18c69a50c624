//! ibsim's own protocol, for a static binary, into which no library can be preloaded.

use std::{
    io::{self, ErrorKind},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use super::{Address, Arrival, Mad, Transport, is_readable};
use crate::Error;

const MAGIC: u32 = 0xdead_beef;
const REFUSED: u32 = 0;
const CONNECT: u32 = 1;
const DISCONNECT: u32 = 2;
const HEADER: usize = 32;
const NODE_NAME: std::ops::Range<usize> = 28..59;
/// A simulator that loads a large net, or serves a subnet manager's sweep, is slow to greet.
const GREETING: Duration = Duration::from_secs(10);

pub struct Simulator {
    control: UnixDatagram,
    data: UnixDatagram,
    client: u32,
}

impl Simulator {
    /// Attaches at the node of that id or description, or else at the first of the net file.
    pub fn connect(name: &str, node: Option<&str>) -> Result<Self, Error> {
        if node.is_some_and(|node| node.len() > NODE_NAME.len()) {
            let next = "name the node by its id in the net file, such as H-0002c90300000002";
            return Err(Error::input("ibsim takes a node's name only up to 31 bytes", next));
        }
        let refusal = || match node {
            Some(node) => Error::input(
                format!(
                    "the simulator `{name}` has no node `{node}`, or its 10 places for clients are taken"
                ),
                "name a node by its whole description, or by its id in the net file",
            ),
            None => {
                Error::failed(format!("the simulator `{name}` has 10 clients already"), "end one of them")
            }
        };
        match Self::attach(name, node.unwrap_or_default()) {
            Ok(attached) => attached.ok_or_else(refusal),
            Err(error) if matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::InvalidInput) => {
                Err(Error::input(
                    format!("no simulator runs under the name `{name}`"),
                    "give the IBSIM_SOCKNAME of a running ibsim, or start one with `beowright lab up --fabric fat-tree`",
                ))
            }
            Err(error) => {
                Err(Error::failed(format!("the simulator `{name}` does not answer: {error}"), "restart it"))
            }
        }
    }

    fn attach(name: &str, node: &str) -> io::Result<Option<Self>> {
        // The simulator takes it for a process id. Those end at 2^22, which leaves room for several sessions.
        static SESSIONS: AtomicU32 = AtomicU32::new(0);
        let id = std::process::id() | (SESSIONS.fetch_add(1, Ordering::Relaxed) % 511 + 1) << 22;
        let address = |suffix: String| SocketAddr::from_abstract_name(format!("{name}:{suffix}\0"));
        let control = UnixDatagram::bind_addr(&address(format!("ctl{id}"))?)?;
        let data = UnixDatagram::bind_addr(&address(format!("in{id}"))?)?;
        control.connect_addr(&address("ctl".into())?)?;
        control.set_read_timeout(Some(GREETING))?;
        control.set_write_timeout(Some(GREETING))?;

        let mut message = control_message(0, CONNECT);
        message[16..20].copy_from_slice(&id.to_ne_bytes());
        message[NODE_NAME][..node.len()].copy_from_slice(node.as_bytes());
        control.send(&message)?;
        control.recv(&mut message)?;
        let word = |at: usize| u32::from_ne_bytes(std::array::from_fn(|byte| message[at + byte]));
        if word(8) == REFUSED {
            return Ok(None);
        }
        let simulator = Self { control, data, client: word(16) };
        simulator.data.connect_addr(&address(format!("out{}", simulator.client))?)?;
        simulator.data.set_nonblocking(true)?;
        Ok(Some(simulator))
    }
}

fn control_message(client: u32, kind: u32) -> [u8; 80] {
    let mut message = [0; 80];
    message[..16].copy_from_slice([MAGIC, client, kind, 44].map(u32::to_ne_bytes).as_flattened());
    message
}

impl Drop for Simulator {
    /// The simulator has ten places, and does not notice an idle client's end.
    fn drop(&mut self) {
        let mut message = control_message(self.client, DISCONNECT);
        let _ = self.control.set_read_timeout(Some(Duration::from_secs(1)));
        let _ = self.control.send(&message).and_then(|_| self.control.recv(&mut message));
    }
}

impl Transport for Simulator {
    fn send(&mut self, to: Address, mad: &Mad, _: Duration) -> io::Result<()> {
        let mut packet = [0; HEADER + size_of::<Mad>()];
        // A LID is a big-endian 16-bit number, held in a 32-bit one of the machine's order.
        packet[0..4].copy_from_slice(&u32::from(to.lid.to_be()).to_ne_bytes());
        if to.lid == u16::MAX {
            packet.copy_within(0..4, 4);
        }
        packet[8..12].copy_from_slice(&to.queue_pair.to_be_bytes());
        packet[12..16].copy_from_slice(&to.queue_pair.min(1).to_be_bytes());
        packet[24..32].copy_from_slice(&(mad.len() as u64).to_be_bytes());
        packet[HEADER..].copy_from_slice(mad);
        match self.data.send(&packet) {
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
            _ => Ok(()),
        }
    }

    fn receive(&mut self, mad: &mut Mad, wait: Duration) -> io::Result<Arrival> {
        let mut packet = [0; HEADER + size_of::<Mad>()];
        match self.data.recv(&mut packet) {
            Ok(length) if length == packet.len() => {
                mad.copy_from_slice(&packet[HEADER..]);
                Ok(if packet[16..20] == [0; 4] { Arrival::Reply } else { Arrival::Lost })
            }
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
            _ if !wait.is_zero() && is_readable(&self.data, wait) => self.receive(mad, Duration::ZERO),
            _ => Ok(Arrival::Nothing),
        }
    }
}
