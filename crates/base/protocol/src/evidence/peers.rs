//! What a node sees of others.

use std::net::{Ipv4Addr, SocketAddrV4};

use nodeset::NodeName;
use serde::{Deserialize, Serialize};

use super::Probed;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CrossEvidence {
    pub peers: Vec<PeerEvidence>,
    pub tokens: Vec<TokenRead>,
    /// Probes that did not end in time, and are missing here.
    pub unfinished: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PeerEvidence {
    pub name: NodeName,
    /// What became of the peer's credential here.
    pub credential: Option<Decoded>,
    pub resolves_to: Option<Probed<Vec<Ipv4Addr>>>,
    pub pings: Vec<Ping>,
    pub connections: Vec<Connection>,
    #[serde(default)]
    pub roce_pings: Vec<RocePing>,
    #[serde(default)]
    pub losses: Vec<Loss>,
}

/// Of the packets to one address, how many got no answer.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    pub address: Ipv4Addr,
    pub sent: u32,
    pub lost: u32,
    /// They were large pings, since no TCP handshake was lost.
    pub is_of_large: bool,
    /// Other traffic filled much of our own link meanwhile.
    pub was_busy: bool,
}

/// A request in a RoCE v2 packet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RocePing {
    pub address: Ipv4Addr,
    pub is_answered: Probed<bool>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Decoded {
    Valid,
    WrongKey,
    /// The key is right, and the clocks are not. It holds munge's words.
    WrongTime(String),
    Unknown(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ping {
    pub address: Ipv4Addr,
    pub small_returns: bool,
    /// Of the large packet, with its headers.
    pub bytes: u32,
    pub large_returns: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Service {
    Ssh,
    Slurmctld,
    Slurmd,
    Slurmdbd,
    Nfs,
    /// Any port that srun or an MPI rank may listen on.
    Jobs,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    pub service: Service,
    pub address: SocketAddrV4,
    pub failure: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TokenRead {
    pub share: String,
    pub writer: NodeName,
    pub is_seen: Probed<bool>,
}
