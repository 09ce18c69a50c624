//! How many packets are lost on the way to a peer and back.
//!
//! The peer's kernel answers each probe, so a busy CPU on either side loses none.

use std::{
    net::{Ipv4Addr, SocketAddrV4, TcpStream, UdpSocket},
    os::fd::{AsFd, AsRawFd},
    thread,
    time::{Duration, Instant},
};

use model::evidence::Loss;
use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::socket::{AddressFamily, SockFlag, SockType, SockaddrIn, connect, setsockopt, socket, sockopt},
};

use crate::{network, ping};

const BATCH: u32 = 40;
/// After a second, the kernel sends a lost SYN again.
const PATIENCE: Duration = Duration::from_millis(900);
const SENT_WITHOUT_LOSS: u32 = 240;
const MOST_SENT: u32 = 800;
const ENOUGH_LOST: u32 = 8;
/// Of at most `MOST_SENT`, this many are a finding.
const PROVING_LOST: u32 = 4;
const LIMIT: Duration = Duration::from_secs(3);
/// A bad cable spoils long packets far more often than short ones. These fit through any tunnel.
const PING_BYTES: usize = 1180;
/// So that no switch has to buffer a batch.
const PING_GAP: Duration = Duration::from_micros(100);
/// The socket also gets the peer's own pings.
const PING_BUFFER: usize = 4 << 20;

#[derive(Debug, Default, Clone, Copy, PartialEq)]
struct Tally {
    sent: u32,
    lost: u32,
}

/// `None` where the port is closed or nothing passes, which other probes tell.
pub fn count(listener: SocketAddrV4) -> Option<Loss> {
    let address = *listener.ip();
    let link = Link::towards(address);
    let handshakes = tally(|| lost_handshakes(listener)).filter(|tally| tally.lost < tally.sent)?;
    let pings = worse_pings(handshakes, || large_pings(address));
    let Tally { sent, lost } = pings.unwrap_or(handshakes);
    let was_busy = lost > 0 && link.is_some_and(|link| link.was_busy());
    Some(Loss { address, sent, lost, is_of_large: pings.is_some(), was_busy })
}

/// They are sent unless the handshakes prove loss, and count where they lose a greater share.
fn worse_pings(handshakes: Tally, send: impl FnOnce() -> Option<Tally>) -> Option<Tally> {
    let pings = (handshakes.lost < PROVING_LOST).then(send).flatten();
    pings.filter(|pings| pings.lost * handshakes.sent > handshakes.lost * pings.sent)
}

/// Sends batches until it is sure either way. Each tells how many of its packets were lost.
fn tally(mut batch: impl FnMut() -> Option<u32>) -> Option<Tally> {
    let (began, mut tally) = (Instant::now(), Tally::default());
    let enough_sent = |lost| if lost == 0 { SENT_WITHOUT_LOSS } else { MOST_SENT };
    while tally.sent < enough_sent(tally.lost) && tally.lost < ENOUGH_LOST && began.elapsed() < LIMIT {
        tally = Tally { sent: tally.sent + BATCH, lost: tally.lost + batch()? };
    }
    Some(tally)
}

fn lost_handshakes(listener: SocketAddrV4) -> Option<u32> {
    let start = |_| {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let socket = socket(AddressFamily::Inet, SockType::Stream, flags, None).ok()?;
        let started = connect(socket.as_raw_fd(), &SockaddrIn::from(listener));
        matches!(started, Ok(()) | Err(Errno::EINPROGRESS)).then(|| TcpStream::from(socket))
    };
    let streams: Vec<_> = (0..BATCH).map(start).collect::<Option<_>>()?;
    let (deadline, mut lost) = (Instant::now() + PATIENCE, 0);
    for stream in streams {
        let left = PollTimeout::try_from(deadline.saturating_duration_since(Instant::now())).ok()?;
        lost += u32::from(poll(&mut [PollFd::new(stream.as_fd(), PollFlags::POLLOUT)], left).ok()? == 0);
        if stream.take_error().ok()?.is_some() {
            return None;
        }
    }
    Some(lost)
}

fn large_pings(address: Ipv4Addr) -> Option<Tally> {
    let socket = ping::open().ok()?;
    setsockopt(&socket, sockopt::RcvBufForce, &PING_BUFFER).ok()?;
    socket.connect((address, 0)).ok()?;
    socket.set_nonblocking(true).ok()?;
    let mut id = std::process::id() as u16;
    tally(|| {
        id = id.wrapping_add(1);
        // A firewall that limits the rate of pings takes most of a batch at once, and harms no job.
        lost_pings(&socket, &ping::echo_request(PING_BYTES, id)).filter(|&lost| lost < BATCH / 2)
    })
}

fn lost_pings(socket: &UdpSocket, request: &[u8]) -> Option<u32> {
    for _ in 0..BATCH {
        // A packet that our own firewall drops is an error here, and lost like any other.
        let _ = socket.send(request);
        thread::sleep(PING_GAP);
    }
    let (deadline, mut lost, mut packet) = (Instant::now() + PATIENCE, BATCH, [0; 2 * PING_BYTES]);
    while lost > 0 {
        let left = PollTimeout::try_from(deadline.saturating_duration_since(Instant::now())).ok()?;
        if poll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)], left).ok()? == 0 {
            break;
        }
        lost -=
            u32::from(socket.recv(&mut packet).is_ok_and(|read| ping::is_reply(&packet[..read], request)));
        if deadline.elapsed() > LIMIT {
            return None;
        }
    }
    Some(lost)
}

/// Our interface, and what it had carried each way when the count began.
struct Link {
    name: String,
    bytes_a_second: f64,
    began: Instant,
    before: [f64; 2],
}

impl Link {
    fn towards(address: Ipv4Addr) -> Option<Self> {
        let mut interfaces = network::interfaces().into_iter();
        let own = interfaces.find(|own| own.addresses.iter().any(|subnet| subnet.contains(&address)))?;
        let (bytes_a_second, before) = (f64::from(own.megabits?) * 1e6 / 8.0, carried(&own.name));
        Some(Self { name: own.name, bytes_a_second, began: Instant::now(), before })
    }

    fn was_busy(&self) -> bool {
        let half = self.bytes_a_second * self.began.elapsed().as_secs_f64() / 2.0;
        carried(&self.name).into_iter().zip(self.before).any(|(now, before)| now - before > half)
    }
}

fn carried(interface: &str) -> [f64; 2] {
    let counter = |way| host::tools::text(format!("/sys/class/net/{interface}/statistics/{way}_bytes"));
    ["rx", "tx"].map(|way| counter(way).trim().parse().unwrap_or(0.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rare_loss_gets_more_packets_and_a_heavy_one_few() {
        assert_eq!(tally(|| Some(0)), Some(Tally { sent: SENT_WITHOUT_LOSS, lost: 0 }));
        assert_eq!(tally(|| Some(12)), Some(Tally { sent: BATCH, lost: 12 }));
        let mut once = std::iter::once(1);
        assert_eq!(tally(|| once.next().or(Some(0))), Some(Tally { sent: MOST_SENT, lost: 1 }));
    }

    #[test]
    fn an_open_port_loses_nothing_and_a_closed_one_tells_nothing() {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = SocketAddrV4::new(Ipv4Addr::LOCALHOST, listener.local_addr().unwrap().port());
        assert_eq!(lost_handshakes(address), Some(0));
        assert_eq!(count(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0)), None);
    }

    #[test]
    fn one_lost_handshake_does_not_hide_a_bad_cable() {
        let (once, cable) = (Tally { sent: 800, lost: 1 }, Tally { sent: 120, lost: 9 });
        assert_eq!(worse_pings(once, || Some(cable)), Some(cable));
        assert_eq!(worse_pings(once, || Some(Tally { sent: 240, lost: 0 })), None);
        assert_eq!(worse_pings(Tally { sent: 80, lost: 8 }, || Some(Tally { sent: 40, lost: 19 })), None);
    }
}
