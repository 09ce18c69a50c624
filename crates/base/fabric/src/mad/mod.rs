//! Management datagrams as they are on the wire.

mod field;
pub mod node_info;
pub mod port_info;

pub use field::Field;

use crate::topology::Route;

pub type Mad = [u8; 256];

const DATA: usize = 64;
const INITIAL_PATH: usize = 128;
const CLASS: usize = 1;
const METHOD: usize = 3;
const HOP_COUNT: usize = 7;
const RESPONSE: u8 = 0x80;
/// Without the first bit, which is a directed route's direction.
const STATUS: Field = Field::at(33, 15);
/// The kernel and the simulator keep the upper half for themselves.
const TRANSACTION: Field = Field::at(96, 32);
const ATTRIBUTE: Field = Field::at(128, 16);
const MODIFIER: Field = Field::at(160, 32);
const M_KEY: Field = Field::at(192, 64);
const DIRECTED_LIDS: Field = Field::at(256, 32);
const PERMISSIVE_LID: u16 = 0xffff;
const GENERAL_SERVICES_KEY: u32 = 0x8001_0000;

pub mod class {
    pub const SUBNET: u8 = 0x01;
    pub const PERFORMANCE: u8 = 0x04;
    pub const SUBNET_DIRECTED: u8 = 0x81;
}

pub mod attribute {
    pub const CLASS_PORT_INFO: u16 = 0x01;
    pub const NOTICE: u16 = 0x02;
    pub const NODE_DESCRIPTION: u16 = 0x10;
    pub const NODE_INFO: u16 = 0x11;
    pub const SWITCH_INFO: u16 = 0x12;
    pub const PORT_INFO: u16 = 0x15;
    pub const FORWARDING_TABLE: u16 = 0x19;
    pub const SM_INFO: u16 = 0x20;
    pub const MELLANOX_PORT_INFO: u16 = 0xff90;
    pub const PORT_COUNTERS: u16 = 0x12;
    pub const PORT_COUNTERS_EXTENDED: u16 = 0x1d;
}

#[derive(Clone, Copy)]
enum Method {
    Get = 1,
    Set = 2,
    Trap = 5,
}

/// Where the adapter sends a datagram.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Address {
    pub lid: u16,
    pub queue_pair: u32,
    pub queue_key: u32,
    pub service_level: u8,
}

impl Address {
    fn subnet(lid: u16) -> Self {
        Self { lid, queue_pair: 0, queue_key: 0, service_level: 0 }
    }
}

#[derive(Clone)]
pub struct Request {
    pub to: Address,
    pub mad: Mad,
}

impl Request {
    fn new(to: Address, class: u8, method: Method, attribute: u16) -> Self {
        let mut mad = [0; 256];
        mad[..4].copy_from_slice(&[1, class, 1, method as u8]);
        ATTRIBUTE.set(&mut mad, attribute.into());
        Self { to, mad }
    }

    /// Reads from a subnet management agent. This needs no subnet manager.
    pub fn directed(route: &Route, attribute: u16, modifier: u32) -> Self {
        let mut request =
            Self::new(Address::subnet(PERMISSIVE_LID), class::SUBNET_DIRECTED, Method::Get, attribute);
        let (mad, ports) = (&mut request.mad, route.ports());
        MODIFIER.set(mad, modifier.into());
        DIRECTED_LIDS.set(mad, u64::MAX);
        mad[HOP_COUNT] = ports.len() as u8;
        mad[INITIAL_PATH + 1..][..ports.len()].copy_from_slice(ports);
        request
    }

    /// Reads from a performance agent.
    pub fn performance(lid: u16, attribute: u16, port: u8) -> Self {
        let to = Address { lid, queue_pair: 1, queue_key: GENERAL_SERVICES_KEY, service_level: 0 };
        let mut request = Self::new(to, class::PERFORMANCE, Method::Get, attribute);
        request.mad[DATA + 1] = port;
        request
    }

    pub fn trap(lid: u16, notice: &[u8; 64]) -> Self {
        let mut request = Self::new(Address::subnet(lid), class::SUBNET, Method::Trap, attribute::NOTICE);
        request.mad[DATA..][..64].copy_from_slice(notice);
        request
    }

    /// Writes in place of reading.
    pub fn setting(mut self, data: &[u8; 64]) -> Self {
        self.mad[METHOD] = Method::Set as u8;
        self.mad[DATA..][..64].copy_from_slice(data);
        self
    }

    pub fn is_for_counters(&self) -> bool {
        self.mad[CLASS] == class::PERFORMANCE
    }

    pub fn stamp(&mut self, transaction: u32, m_key: u64) {
        TRANSACTION.set(&mut self.mad, transaction.into());
        if self.mad[CLASS] == class::SUBNET_DIRECTED {
            M_KEY.set(&mut self.mad, m_key);
        }
    }

    /// `None` for a datagram that is no reply to this request.
    pub fn judge(&self, reply: &Mad) -> Option<Verdict> {
        if reply[METHOD] & RESPONSE == 0 || reply[CLASS] != self.mad[CLASS] {
            return None;
        }
        let is_on_topic = ATTRIBUTE.get(reply) == ATTRIBUTE.get(&self.mad);
        match STATUS.get(reply) as u16 {
            0 => is_on_topic.then_some(Verdict::Answered),
            2 if self.is_for_counters() => {
                Some(redirection(data(reply)).map_or(Verdict::Refused(2), Verdict::Redirected))
            }
            status if status & 1 != 0 => Some(Verdict::Busy),
            status => Some(Verdict::Refused(status)),
        }
    }
}

pub enum Verdict {
    Answered,
    Busy,
    Redirected(Address),
    Refused(u16),
}

/// From a ClassPortInfo. Without a LID it names a GID, which only the subnet administrator could resolve.
fn redirection(info: &[u8]) -> Option<Address> {
    let to = Address {
        lid: Field::at(224, 16).get(info) as u16,
        queue_pair: Field::at(264, 24).get(info) as u32,
        queue_key: Field::at(288, 32).get(info) as u32,
        service_level: Field::at(200, 4).byte(info),
    };
    (to.lid != 0).then_some(to)
}

pub fn transaction(mad: &Mad) -> u32 {
    TRANSACTION.get(mad) as u32
}

pub fn class_of(mad: &Mad) -> u8 {
    mad[CLASS]
}

/// The attribute: 64 bytes of subnet management, or 192 of counters.
pub fn data(mad: &Mad) -> &[u8] {
    &mad[DATA..]
}

/// The attribute of a subnet management datagram.
pub fn block(data: &[u8]) -> [u8; 64] {
    std::array::from_fn(|at| data[at])
}
