//! The ways to a fabric: the kernel's umad device, and the socket of a running ibsim.

mod local;
mod sim;
mod umad;

use std::{io, os::fd::AsFd, time::Duration};

pub(crate) use local::choose;
pub use local::{LocalPort, local_ports};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
pub(crate) use sim::Simulator;
pub(crate) use umad::Umad;

pub use crate::mad::{Address, Mad};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    Nothing,
    Reply,
    /// A request of ours came back, since no reply will come. Only its header can be relied on.
    Lost,
}

pub trait Transport: Send {
    /// A reply is awaited for `patience`, and none if that is zero.
    fn send(&mut self, to: Address, mad: &Mad, patience: Duration) -> io::Result<()>;

    /// May return `Nothing` before `wait` is over.
    fn receive(&mut self, mad: &mut Mad, wait: Duration) -> io::Result<Arrival>;

    /// Whether our own port is only a limited member of the default partition.
    fn is_limited_member(&self) -> bool {
        false
    }
}

/// An error counts as "not yet": a signal causes one, and so does each early wake-up in ibsim's preload library.
fn is_readable(file: impl AsFd, wait: Duration) -> bool {
    let milliseconds = u16::try_from(wait.as_micros().div_ceil(1000)).unwrap_or(u16::MAX);
    poll(&mut [PollFd::new(file.as_fd(), PollFlags::POLLIN)], PollTimeout::from(milliseconds)) == Ok(1)
}
