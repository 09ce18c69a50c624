//! How agents are reached and how time passes: over SSH and by the real clock, or in a test's simulation.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use protocol::wire::Request;
use serde_json::Value;

use crate::{Fault, Target};

#[derive(Clone)]
pub enum Transport {
    Ssh,
    /// No process is started, nothing is sent, and no wait takes real time.
    Simulated(Arc<dyn Simulation>),
}

/// Nodes that exist only in memory, and their clock.
pub trait Simulation: Send + Sync {
    fn connect(&self, target: &Target) -> Result<Box<dyn SimulatedAgent>, Fault>;

    fn now(&self) -> Instant;

    /// Moves the clock on, and returns at once.
    fn sleep(&self, duration: Duration);
}

/// One connection to such a node. Dropping it ends the connection.
pub trait SimulatedAgent: Send + Sync {
    /// The reply, as the JSON that a real agent would send.
    fn answer(&self, request: Request) -> Result<Value, Fault>;
}

impl Transport {
    pub fn stopwatch(&self) -> Stopwatch {
        Stopwatch { transport: self.clone(), began: self.now() }
    }

    pub fn sleep(&self, duration: Duration) {
        match self {
            Self::Ssh => thread::sleep(duration),
            Self::Simulated(simulation) => simulation.sleep(duration),
        }
    }

    fn now(&self) -> Instant {
        match self {
            Self::Ssh => Instant::now(),
            Self::Simulated(simulation) => simulation.now(),
        }
    }
}

/// Tells how long a wait for nodes has lasted.
pub struct Stopwatch {
    transport: Transport,
    began: Instant,
}

impl Stopwatch {
    pub fn elapsed(&self) -> Duration {
        self.transport.now() - self.began
    }
}
