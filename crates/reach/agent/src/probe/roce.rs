//! Whether a RoCE packet gets to a peer and back.
//!
//! A UDP socket cannot tell: an adapter sends and receives on port 4791 by itself, past the node's own stack. So the
//! kernel's connection manager asks the peer's for a service that nobody offers. The refusal comes back as RoCE too,
//! and neither side needs a program or a queue pair. The layouts are those of `<rdma/rdma_user_cm.h>`.

use std::{
    fs::File,
    io::{self, Write},
    net::Ipv4Addr,
    os::fd::AsFd,
    sync::atomic::{AtomicU32, Ordering},
};

use nix::poll::{PollFd, PollFlags, poll};
use protocol::evidence::Probed;

const DEVICE: &str = "/dev/infiniband/rdma_cm";
/// The waits for each try. A packet that is only lost now and then must not look blocked.
const WAITS_MS: [u16; 3] = [1000, 1500, 2500];
const RESOLVE_MS: u16 = 4000;
const UNUSED_SERVICE: u16 = 9;

#[derive(Clone, Copy)]
enum Command {
    CreateId = 0,
    ResolveIp = 3,
    ResolveRoute = 4,
    Connect = 6,
    GetEvent = 12,
}

const ADDRESS_RESOLVED: u32 = 0;
const ROUTE_RESOLVED: u32 = 2;
/// The size of `rdma_ucm_event_resp`, the largest answer.
const ANSWER_WORDS: usize = 84;

/// The error says why it could not be tried.
pub fn is_answered(from: Ipv4Addr, to: Ipv4Addr) -> Probed<bool> {
    for wait in WAITS_MS {
        let device = File::options().read(true).write(true).open(DEVICE);
        let device = device.map_err(|error| format!("{DEVICE}: {error}; `modprobe rdma_ucm` makes it"))?;
        if Manager(device)
            .ask(from, to, wait)
            .map_err(|error| format!("the RDMA connection manager: {error}"))?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Closing it withdraws the request.
struct Manager(File);

impl Manager {
    fn ask(&self, from: Ipv4Addr, to: Ipv4Addr, wait_ms: u16) -> io::Result<bool> {
        let id = self.call(Command::CreateId, create_id)?[0];
        let id_and_limit = [id, RESOLVE_MS.into()].map(u32::to_ne_bytes).concat();
        let ends = [socket_address(from, 0), socket_address(to, UNUSED_SERVICE)].concat();
        self.call(Command::ResolveIp, |_| [ends, id_and_limit.clone()].concat())?;
        self.expect(ADDRESS_RESOLVED, "address")?;
        self.call(Command::ResolveRoute, |_| id_and_limit)?;
        self.expect(ROUTE_RESOLVED, "route")?;
        self.call(Command::Connect, |_| connect(id))?;
        // A status of the peer's is positive, and one of this kernel's own is not.
        Ok(self.next_event(wait_ms)?.is_some_and(|(_, status)| status >= 0))
    }

    fn expect(&self, wanted: u32, what: &str) -> io::Result<()> {
        match self.next_event(2 * RESOLVE_MS)? {
            Some((event, _)) if event == wanted => Ok(()),
            _ => Err(io::Error::other(format!("it cannot resolve the peer's {what}"))),
        }
    }

    fn next_event(&self, wait_ms: u16) -> io::Result<Option<(u32, i32)>> {
        if poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], wait_ms)? == 0 {
            return Ok(None);
        }
        let [_, _, _, event, status, ..] =
            self.call(Command::GetEvent, |answer| answer.to_ne_bytes().to_vec())?;
        Ok(Some((event, status.cast_signed())))
    }

    /// The kernel answers during the write, at an address that the request gives. Atomics may change that way.
    fn call(&self, command: Command, body: impl FnOnce(u64) -> Vec<u8>) -> io::Result<[u32; ANSWER_WORDS]> {
        let answer = [const { AtomicU32::new(0) }; ANSWER_WORDS];
        let body = body(answer.as_ptr().expose_provenance() as u64);
        let sizes = [body.len(), size_of_val(&answer)].map(|bytes| (bytes as u16).to_ne_bytes()).concat();
        (&self.0).write_all(&[&(command as u32).to_ne_bytes()[..], &sizes, &body].concat())?;
        Ok(answer.each_ref().map(|word| word.load(Ordering::SeqCst)))
    }
}

fn create_id(answer: u64) -> Vec<u8> {
    const DATAGRAM_PORTS: u16 = 0x0111;
    // The kernel drops the events of an id whose owner's mark is 0.
    const MARK: u64 = 1;
    [&MARK.to_ne_bytes()[..], &answer.to_ne_bytes(), &DATAGRAM_PORTS.to_ne_bytes(), &[0; 6]].concat()
}

/// A `sockaddr_in` in the room of a `sockaddr_in6`.
fn socket_address(address: Ipv4Addr, port: u16) -> Vec<u8> {
    let family = nix::libc::AF_INET as u16;
    [&family.to_ne_bytes()[..], &port.to_be_bytes(), &address.octets(), &[0; 20]].concat()
}

/// Empty parameters, of which the last byte says that they are valid.
fn connect(id: u32) -> Vec<u8> {
    [&[0; 271][..], &[1], &id.to_ne_bytes(), &[0; 4]].concat()
}
