//! The requests of `check`. They may carry credentials, and are never stored.

use std::net::{Ipv4Addr, SocketAddrV4};

use nodeset::NodeName;
use serde::{Deserialize, Serialize};

use super::{NodeEvidence, Service};
use crate::expected::Expected;

/// The first round: what a node can tell by itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Examine {
    pub expected: Expected,
    /// Random, and the same for all nodes. It names probe files, and salts the digest of the munge key.
    pub nonce: String,
    /// It leaves a file in each share, until [`Tidy`] or the end of the connection.
    pub is_witness: bool,
    /// It tries what a job does, as a few of its users.
    #[serde(default)]
    pub rehearses: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Examined {
    pub evidence: NodeEvidence,
    /// From this node's munged.
    pub credential: Option<String>,
    pub tokens: Vec<Token>,
}

/// A file that a witness wrote in a share.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Token {
    pub share: String,
    pub writer: NodeName,
    pub path: String,
    /// Of the account that wrote it.
    pub uid: u32,
    pub gid: u32,
}

/// The second round: what a node sees of others.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CrossExamine {
    pub peers: Vec<Peer>,
    pub tokens: Vec<Token>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Peer {
    pub name: NodeName,
    pub credential: Option<String>,
    /// Each with the MTU of our own interface on its network.
    pub addresses: Vec<(Ipv4Addr, u32)>,
    pub ports: Vec<(Service, SocketAddrV4)>,
    /// Our address and the peer's, on each network where both have RoCE v2.
    pub roce: Vec<(Ipv4Addr, Ipv4Addr)>,
    /// Listeners of our own on the peer, on the way to which lost packets are counted.
    #[serde(default)]
    pub loss_ports: Vec<SocketAddrV4>,
}

impl Peer {
    /// Only its name is tried.
    pub fn named(name: NodeName) -> Self {
        let (addresses, ports, roce, loss_ports) = Default::default();
        Self { name, credential: None, addresses, ports, roce, loss_ports }
    }
}

/// Looks at the InfiniBand fabric. The answer is the `fabric` crate's evidence, which this crate does not know.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ExamineFabric {
    /// An ibsim's socket, in place of the node's first active port.
    pub simulator: Option<String>,
}

/// Removes the probe files.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Tidy;

/// The answer is in seconds since 1970.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct ReadClock;
