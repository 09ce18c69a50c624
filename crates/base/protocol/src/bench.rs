//! What `bench` asks of a node. All that these calls start or make ends with the connection.

use std::net::{Ipv4Addr, SocketAddrV4};

use serde::{Deserialize, Serialize};

use crate::{
    Bytes,
    wire::{Exec, Output},
};

/// Asks which interface has this address.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FindPort {
    pub address: Ipv4Addr,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Port {
    pub interface: String,
    /// Bytes a second, where the driver tells.
    pub speed: Option<f64>,
}

/// Starts to answer [`Measure`] from other nodes. The reply is the port.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Listen {
    /// Port 0 takes any that is free.
    pub at: SocketAddrV4,
    /// Callers without it are turned away.
    pub token: u64,
}

/// Measures the way to a node that listens: the latency, then each direction alone.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Measure {
    pub peer: SocketAddrV4,
    pub token: u64,
    /// For each direction.
    pub milliseconds: u32,
    pub streams: u8,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Measured {
    /// Seconds, half of a round trip.
    pub latency: f64,
    pub sent: Rate,
    pub received: Rate,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Rate {
    pub bytes_per_second: f64,
    /// The share of the time in which the two ends waited for a CPU.
    pub cpu_wait: f64,
}

/// Starts a program that holds something, such as nodes, until its input ends.
///
/// The reply is what it has printed before a line [`Hold::READY`], or all of it if it ends first.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hold(pub Exec);

impl Hold {
    pub const READY: &str = "beowright-holds";
}

/// Asks for the node's adapters and GPUs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SurveyRdma;

/// Starts a server with a TCP port as its last argument. The reply is that port once it listens there, or else
/// what it printed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StartServer {
    pub exec: Exec,
    /// 0 takes any that is free.
    pub port: u16,
}

/// Ends the server if it still runs. The reply is what it printed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StopServer;

/// Ends all that [`Hold`] and [`StartServer`] started, and removes what [`Scratch`] made.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Release;

/// Like [`Exec`], but the program is ended when the connection is.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Timed(pub Exec);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Timing {
    pub output: Output,
    pub seconds: f64,
}

/// Makes the two folders of one measurement, and puts the program there if it is given.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Scratch {
    pub token: u64,
    pub program: Option<Bytes>,
}

impl Scratch {
    /// Only root may write here.
    pub fn folder(&self) -> String {
        format!("{}/bench-{:016x}", crate::STATE_DIR, self.token)
    }

    pub fn program_path(&self) -> String {
        format!("{}/bench", self.folder())
    }

    /// For the files that MPI makes, and would leave if it were killed. Slurm may give a job its own `/dev/shm`.
    pub fn shared_memory(&self) -> String {
        format!("/run/beowright-bench-{:016x}", self.token)
    }
}
