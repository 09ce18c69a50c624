//! How many packets are lost on the way to a peer and back.
//!
//! The peer's kernel answers each probe, so a busy CPU on either side loses none. A probe is lost only if later
//! ones are answered before it: a machine that pauses, as virtual ones do, answers late but in order.

use std::{
    net::{Ipv4Addr, SocketAddrV4, TcpStream, UdpSocket},
    os::fd::{AsFd, AsRawFd},
    thread,
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::socket::{AddressFamily, SockFlag, SockType, SockaddrIn, connect, setsockopt, socket, sockopt},
};
use protocol::evidence::Loss;

use crate::probe::{network, ping};

const BATCH: u32 = 40;
/// Sent after a batch that lacks answers.
const FOLLOWERS: u32 = 8;
/// For a batch, for its followers, and for what they overtook. After a second, the kernel sends a lost SYN again.
const PATIENCE: Duration = Duration::from_millis(300);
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
    let handshakes = tally(|| Handshakes::to(listener).batch()).filter(|tally| tally.lost < tally.sent)?;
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

/// Sends batches until it is sure either way.
fn tally(mut batch: impl FnMut() -> Option<Tally>) -> Option<Tally> {
    let (began, mut tally) = (Instant::now(), Tally::default());
    let enough_sent = |lost| if lost == 0 { SENT_WITHOUT_LOSS } else { MOST_SENT };
    while tally.sent < enough_sent(tally.lost) && tally.lost < ENOUGH_LOST && began.elapsed() < LIMIT {
        let Tally { sent, lost } = batch()?;
        tally = Tally { sent: tally.sent + sent, lost: tally.lost + lost };
    }
    Some(tally)
}

#[derive(Clone, Copy)]
enum Group {
    Batch,
    Followers,
}

trait Probes {
    fn send(&mut self, group: Group, count: u32) -> Option<()>;

    /// How many of the group have an answer, once there are `wanted` or [`PATIENCE`] is over.
    fn answered(&mut self, group: Group, wanted: u32) -> Option<u32>;

    /// Nothing counts as sent if the way stood still.
    fn batch(&mut self) -> Option<Tally> {
        self.send(Group::Batch, BATCH)?;
        if self.answered(Group::Batch, BATCH)? < BATCH {
            self.send(Group::Followers, FOLLOWERS)?;
            if self.answered(Group::Followers, 1)? == 0 {
                return Some(Tally::default());
            }
        }
        Some(Tally { sent: BATCH, lost: BATCH.saturating_sub(self.answered(Group::Batch, BATCH)?) })
    }
}

/// Whether any is ready before the deadline.
fn ready(polled: &mut [PollFd], deadline: Instant) -> Option<bool> {
    let left = PollTimeout::try_from(deadline.saturating_duration_since(Instant::now())).ok()?;
    Some(poll(polled, left).ok()? > 0)
}

struct Handshakes {
    listener: SocketAddrV4,
    waiting: [Vec<TcpStream>; 2],
    answered: [u32; 2],
}

impl Handshakes {
    fn to(listener: SocketAddrV4) -> Self {
        Self { listener, waiting: Default::default(), answered: [0; 2] }
    }
}

impl Probes for Handshakes {
    fn send(&mut self, group: Group, count: u32) -> Option<()> {
        let start = |_| {
            let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
            let socket = socket(AddressFamily::Inet, SockType::Stream, flags, None).ok()?;
            let started = connect(socket.as_raw_fd(), &SockaddrIn::from(self.listener));
            matches!(started, Ok(()) | Err(Errno::EINPROGRESS)).then(|| TcpStream::from(socket))
        };
        self.waiting[group as usize] = (0..count).map(start).collect::<Option<_>>()?;
        Some(())
    }

    fn answered(&mut self, group: Group, wanted: u32) -> Option<u32> {
        let (waiting, answered) = (&mut self.waiting[group as usize], &mut self.answered[group as usize]);
        let deadline = Instant::now() + PATIENCE;
        while *answered < wanted {
            let mut polled: Vec<_> =
                waiting.iter().map(|stream| PollFd::new(stream.as_fd(), PollFlags::POLLOUT)).collect();
            if !ready(&mut polled, deadline)? {
                break;
            }
            let ended: Vec<_> = polled.iter().map(|stream| stream.any() == Some(true)).collect();
            let mut ended = ended.into_iter();
            for stream in waiting.extract_if(.., |_| ended.next() == Some(true)) {
                if stream.take_error().ok()?.is_some() {
                    return None;
                }
                *answered += 1;
            }
        }
        Some(*answered)
    }
}

struct Pings<'a> {
    socket: &'a UdpSocket,
    requests: [Vec<u8>; 2],
    answered: [u32; 2],
}

impl Probes for Pings<'_> {
    fn send(&mut self, group: Group, count: u32) -> Option<()> {
        for _ in 0..count {
            // A packet that our own firewall drops is an error here, and lost like any other.
            let _ = self.socket.send(&self.requests[group as usize]);
            thread::sleep(PING_GAP);
        }
        Some(())
    }

    fn answered(&mut self, group: Group, wanted: u32) -> Option<u32> {
        let (deadline, mut packet) = (Instant::now() + PATIENCE, [0; 2 * PING_BYTES]);
        while self.answered[group as usize] < wanted
            && ready(&mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)], deadline)?
        {
            if let Ok(read) = self.socket.recv(&mut packet) {
                for (request, answered) in self.requests.iter().zip(&mut self.answered) {
                    *answered += u32::from(ping::is_reply(&packet[..read], request));
                }
            }
            if deadline.elapsed() > LIMIT {
                return None;
            }
        }
        Some(self.answered[group as usize])
    }
}

fn large_pings(address: Ipv4Addr) -> Option<Tally> {
    let socket = ping::open().ok()?;
    setsockopt(&socket, sockopt::RcvBufForce, &PING_BUFFER).ok()?;
    socket.connect((address, 0)).ok()?;
    socket.set_nonblocking(true).ok()?;
    let mut id = std::process::id() as u16;
    tally(|| {
        let requests = [(); 2].map(|()| {
            id = id.wrapping_add(1);
            ping::echo_request(PING_BYTES, id)
        });
        // A firewall that limits the rate of pings takes most of a batch at once, and harms no job.
        Pings { socket: &socket, requests, answered: [0; 2] }.batch().filter(|batch| batch.lost < BATCH / 2)
    })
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
    let counter = |way| crate::tools::text(format!("/sys/class/net/{interface}/statistics/{way}_bytes"));
    ["rx", "tx"].map(|way| counter(way).trim().parse().unwrap_or(0.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rare_loss_gets_more_packets_and_a_heavy_one_few() {
        let batch = |lost| Some(Tally { sent: BATCH, lost });
        assert_eq!(tally(|| batch(0)), Some(Tally { sent: SENT_WITHOUT_LOSS, lost: 0 }));
        assert_eq!(tally(|| batch(12)), Some(Tally { sent: BATCH, lost: 12 }));
        let mut once = std::iter::once(1);
        assert_eq!(tally(|| batch(once.next().unwrap_or(0))), Some(Tally { sent: MOST_SENT, lost: 1 }));
    }

    /// The number of answers at each look.
    impl Probes for std::vec::IntoIter<u32> {
        fn send(&mut self, _: Group, _: u32) -> Option<()> {
            Some(())
        }

        fn answered(&mut self, _: Group, _: u32) -> Option<u32> {
            self.next()
        }
    }

    #[test]
    fn a_late_answer_is_no_loss() {
        let batch = |answers: &[u32]| Vec::from(answers).into_iter().batch();
        assert_eq!(batch(&[16, 1, 40]), Some(Tally { sent: BATCH, lost: 0 }), "the pause ended");
        assert_eq!(batch(&[16, 0]), Some(Tally::default()), "the pause goes on");
        assert_eq!(batch(&[37, 1, 37]), Some(Tally { sent: BATCH, lost: 3 }), "later ones overtook them");
    }

    #[test]
    fn an_open_port_loses_nothing_and_a_closed_one_tells_nothing() {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = SocketAddrV4::new(Ipv4Addr::LOCALHOST, listener.local_addr().unwrap().port());
        assert_eq!(Handshakes::to(address).batch(), Some(Tally { sent: BATCH, lost: 0 }));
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
