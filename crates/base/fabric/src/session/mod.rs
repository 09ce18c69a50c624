//! A way to the fabric, and the bounds on what is sent through it.

mod pace;
mod queue;
mod run;

use std::{collections::HashMap, fmt, io, time::Duration};

use pace::Pace;
pub(crate) use queue::Queue;
pub(crate) use run::Job;
use serde::{Deserialize, Serialize};

use crate::{
    Error,
    mad::{self, Address, Request},
    transport::{self, Simulator, Transport, Umad},
};

/// Which fabric, and how. The default is this machine's first active port.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    /// The socket name of a running ibsim, in place of the kernel's device.
    pub simulator: Option<String>,
    /// Such as `mlx5_0`; in a simulator, the node to attach at.
    pub adapter: Option<String>,
    pub port: Option<u8>,
    /// A secret.
    pub m_key: u64,
    pub limits: Limits,
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { simulator, adapter, port, limits, m_key: _ } = self;
        f.debug_tuple("Access")
            .field(simulator)
            .field(adapter)
            .field(port)
            .field(limits)
            .finish_non_exhaustive()
    }
}

/// Management traffic has no flow control, and a switch answers it with a small processor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Requests in flight, in all. Those of subnet management start lower, and widen while none is lost.
    pub window: u8,
    /// Requests in flight to one device.
    pub per_device: u8,
    /// For each try.
    pub timeout: Duration,
    pub retries: u8,
}

impl Limits {
    pub const DEFAULT: Self =
        Self { window: 32, per_device: 4, timeout: Duration::from_millis(500), retries: 3 };
}

impl Default for Limits {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// Why one request came to nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    #[error("no answer")]
    NoAnswer,
    #[error(
        "no answer, and our own port is only a limited member of the default partition, which reaches no other such"
    )]
    LimitedMember,
    #[error("it stayed busy")]
    Busy,
    #[error("refused with status {0:#06x}")]
    Refused(u16),
    #[error("no subnet manager has made it reachable")]
    NoLid,
    #[error("another port has the same LID")]
    SharedLid,
}

impl Failure {
    /// The device knows no such attribute, or cannot do that with it.
    pub(crate) fn is_unsupported(self) -> bool {
        matches!(self, Self::Refused(status) if matches!(status & 0x1c, 0x08 | 0x0c))
    }
}

pub struct Session {
    transport: Box<dyn Transport>,
    limits: Limits,
    pace: Pace,
    m_key: u64,
    /// Where the performance agent of a LID has asked to be reached.
    redirections: HashMap<u16, Address>,
    sent: u64,
}

impl Session {
    pub fn open(access: &Access) -> Result<Self, Error> {
        let adapter = access.adapter.as_deref();
        let transport: Box<dyn Transport> = match &access.simulator {
            Some(_) if access.port.is_some_and(|port| port > 1) => {
                return Err(Error::input("ibsim attaches only at a node's first port", "leave the port out"));
            }
            Some(name) => Box::new(Simulator::connect(name, adapter)?),
            None => Box::new(Umad::open(&transport::choose(adapter, access.port)?)?),
        };
        Ok(Self::over(transport, access.limits, access.m_key))
    }

    pub fn over(transport: Box<dyn Transport>, limits: Limits, m_key: u64) -> Self {
        Self {
            transport,
            limits,
            pace: Pace::new(limits.window),
            m_key,
            redirections: HashMap::new(),
            sent: 0,
        }
    }

    /// Datagrams so far, with the repeated ones.
    pub fn sent(&self) -> u64 {
        self.sent
    }

    /// One request on its own.
    pub(crate) fn ask(&mut self, request: Request) -> Result<Result<[u8; 64], Failure>, Error> {
        let mut answer = Err(Failure::NoAnswer);
        self.ask_all(vec![(0, ())], |()| request.clone(), |(), reply| answer = reply.map(mad::block))?;
        Ok(answer)
    }

    /// Requests that lead to no others, each with the number of its device.
    pub(crate) fn ask_all<T>(
        &mut self,
        tasks: impl IntoIterator<Item = (usize, T)>,
        request: impl FnMut(&T) -> Request,
        finish: impl FnMut(T, Result<&[u8], Failure>),
    ) -> Result<(), Error> {
        let mut queue = Queue::default();
        tasks.into_iter().for_each(|(device, task)| queue.push(device, task));
        self.run(&mut Batch { request, finish }, queue)
    }

    /// Sends what gets no reply.
    pub(crate) fn tell(&mut self, mut request: Request) -> Result<(), Error> {
        self.sent += 1;
        request.stamp((self.sent as u32) << 8, self.m_key);
        self.transport.send(request.to, &request.mad, Duration::ZERO).map_err(broken)
    }
}

struct Batch<R, F> {
    request: R,
    finish: F,
}

impl<T, R: FnMut(&T) -> Request, F: FnMut(T, Result<&[u8], Failure>)> Job<T> for Batch<R, F> {
    fn request(&mut self, task: &T) -> Option<Request> {
        Some((self.request)(task))
    }

    fn finish(&mut self, task: T, reply: Result<&[u8], Failure>, _: &mut Queue<T>) {
        (self.finish)(task, reply);
    }
}

fn broken(error: io::Error) -> Error {
    Error::failed(
        format!("the way to the fabric broke: {error}"),
        "check that the adapter's driver, or the simulator, still runs",
    )
}
