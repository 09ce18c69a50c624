//! How many packets are lost on the way to a peer and back.
//!
//! The peer's kernel answers each probe, so a busy CPU on either side loses none. A probe is lost only if later
//! ones are answered before it: a machine that pauses, as virtual ones do, answers late but in order.
//!
//! Each probe waits for the answer to the last. A burst would form a queue on a slow node, and Linux's default
//! queue (fq_codel) drops packets that have waited 5 ms.

use std::{
    net::{Ipv4Addr, SocketAddrV4, TcpStream, UdpSocket},
    os::fd::{AsFd, AsRawFd},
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
/// The wait for an answer beyond the fastest one's time. It doubles while none comes.
const LEAST_WAIT: Duration = Duration::from_millis(5);
/// Short, because the kernel sends a lost SYN again after a second.
const MOST_WAIT: Duration = Duration::from_millis(320);
/// For answers that were overtaken by later ones.
const GRACE: Duration = Duration::from_millis(100);
const SENT_WITHOUT_LOSS: u32 = 240;
const MOST_SENT: u32 = 800;
const ENOUGH_LOST: u32 = 8;
/// Of at most `MOST_SENT`, this many are a finding.
const PROVING_LOST: u32 = 4;
const LIMIT: Duration = Duration::from_secs(3);
/// A bad cable spoils long packets far more often than short ones. These fit through any tunnel.
const LARGE_BYTES: usize = 1180;
const SMALL_BYTES: usize = 16;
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
    let handshakes = tally(|| batch(Handshakes { listener, streams: Vec::new() }))
        .filter(|tally| tally.lost < tally.sent)?;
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

/// Probes are numbered from 0, in the order in which they are sent.
trait Probes {
    fn send(&mut self) -> Option<()>;

    fn is_answered(&mut self, number: usize, deadline: Instant) -> Option<bool>;
}

/// A batch counts for nothing if the way stood still, or if it lost some probes and held others in a queue.
fn batch(mut probes: impl Probes) -> Option<Tally> {
    let (mut sent, mut wait, mut overdue) = (0, LEAST_WAIT, Vec::new());
    let mut fastest: Option<Duration> = None;
    while sent < BATCH || wait > LEAST_WAIT {
        if wait > MOST_WAIT {
            return Some(Tally::default());
        }
        let began = Instant::now();
        probes.send()?;
        if probes.is_answered(sent as usize, began + fastest.unwrap_or_default() + wait)? {
            fastest = Some(began.elapsed().min(fastest.unwrap_or(MOST_WAIT)));
            wait = LEAST_WAIT;
        } else {
            // Until the usual time is known, a late answer may only mean a long way.
            overdue.push((sent as usize, fastest.is_some()));
            wait *= 2;
        }
        sent += 1;
    }
    let (deadline, mut lost, mut was_queued) = (Instant::now() + GRACE, 0, false);
    for (number, had_its_time) in overdue {
        let is_late = probes.is_answered(number, deadline)?;
        (lost, was_queued) = (lost + u32::from(!is_late), was_queued || is_late && had_its_time);
    }
    Some(if was_queued && lost > 0 { Tally::default() } else { Tally { sent, lost } })
}

fn is_ready(socket: impl AsFd, event: PollFlags, deadline: Instant) -> Option<bool> {
    let left = PollTimeout::try_from(deadline.saturating_duration_since(Instant::now())).ok()?;
    Some(poll(&mut [PollFd::new(socket.as_fd(), event)], left).ok()? > 0)
}

struct Handshakes {
    listener: SocketAddrV4,
    /// `None` once it is answered, so that a batch's connections do not close in one burst.
    streams: Vec<Option<TcpStream>>,
}

impl Probes for Handshakes {
    fn send(&mut self) -> Option<()> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let socket = socket(AddressFamily::Inet, SockType::Stream, flags, None).ok()?;
        let started = connect(socket.as_raw_fd(), &SockaddrIn::from(self.listener));
        matches!(started, Ok(()) | Err(Errno::EINPROGRESS)).then(|| self.streams.push(Some(socket.into())))
    }

    fn is_answered(&mut self, number: usize, deadline: Instant) -> Option<bool> {
        let stream = self.streams.get_mut(number)?;
        if !is_ready(stream.as_ref()?, PollFlags::POLLOUT, deadline)? {
            return Some(false);
        }
        stream.take()?.take_error().ok()?.is_none().then_some(true)
    }
}

struct Pings<'a> {
    socket: &'a UdpSocket,
    bytes: usize,
    ids: &'a mut u16,
    /// Each request, and whether its reply has come.
    sent: Vec<(Vec<u8>, bool)>,
}

impl Probes for Pings<'_> {
    fn send(&mut self) -> Option<()> {
        *self.ids = self.ids.wrapping_add(1);
        let request = ping::echo_request(self.bytes, *self.ids);
        // A packet that our own firewall drops is an error here, and lost like any other.
        let _ = self.socket.send(&request);
        self.sent.push((request, false));
        Some(())
    }

    fn is_answered(&mut self, number: usize, deadline: Instant) -> Option<bool> {
        let mut packet = [0; 2 * LARGE_BYTES];
        while !self.sent.get(number)?.1 && is_ready(self.socket, PollFlags::POLLIN, deadline)? {
            let read = self.socket.recv(&mut packet).unwrap_or(0);
            for (request, is_answered) in &mut self.sent {
                *is_answered |= ping::is_reply(&packet[..read], request);
            }
            if deadline.elapsed() > LIMIT {
                return None;
            }
        }
        Some(self.sent[number].1)
    }
}

fn large_pings(address: Ipv4Addr) -> Option<Tally> {
    let socket = ping::open().ok()?;
    setsockopt(&socket, sockopt::RcvBufForce, &PING_BUFFER).ok()?;
    socket.connect((address, 0)).ok()?;
    socket.set_nonblocking(true).ok()?;
    let mut ids = std::process::id() as u16;
    let mut pings =
        |bytes| tally(|| batch(Pings { socket: &socket, bytes, ids: &mut ids, sent: Vec::new() }));
    let large = pings(LARGE_BYTES)?;
    (large.lost == 0 || !is_rate_limit(large, pings(SMALL_BYTES)?)).then_some(large)
}

/// A firewall that limits the rate of pings takes small ones just as well, and harms no job.
fn is_rate_limit(large: Tally, small: Tally) -> bool {
    2 * small.lost * large.sent >= large.lost * small.sent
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
    let counter = |way| crate::files::text(format!("/sys/class/net/{interface}/statistics/{way}_bytes"));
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

    /// How many later probes are sent before each one's answer comes; `None` for never.
    struct Scripted(fn(usize) -> Option<usize>, usize);

    impl Probes for Scripted {
        fn send(&mut self) -> Option<()> {
            self.1 += 1;
            Some(())
        }

        fn is_answered(&mut self, number: usize, _: Instant) -> Option<bool> {
            Some(self.0(number).is_some_and(|delay| number + delay < self.1))
        }
    }

    #[test]
    fn a_late_answer_is_no_loss() {
        let pause = |number| Some(if (10..14).contains(&number) { 14 - number } else { 0 });
        assert_eq!(batch(Scripted(pause, 0)), Some(Tally { sent: BATCH, lost: 0 }));
        assert_eq!(batch(Scripted(|number| (number < 30).then_some(0), 0)), Some(Tally::default()));
        let drops_from_a_queue = |number| (number != 10).then_some(usize::from(number == 11));
        assert_eq!(batch(Scripted(drops_from_a_queue, 0)), Some(Tally::default()));
        let each_tenth = |number| (number % 10 != 9).then_some(0);
        assert_eq!(batch(Scripted(each_tenth, 0)), Some(Tally { sent: BATCH + 1, lost: 4 }));
    }

    #[test]
    fn a_limit_on_pings_is_no_bad_cable() {
        let large = Tally { sent: 80, lost: 13 };
        assert!(is_rate_limit(large, Tally { sent: 80, lost: 11 }));
        assert!(!is_rate_limit(large, Tally { sent: 800, lost: 3 }));
    }

    #[test]
    fn an_open_port_loses_nothing_and_a_closed_one_tells_nothing() {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = SocketAddrV4::new(Ipv4Addr::LOCALHOST, listener.local_addr().unwrap().port());
        assert_eq!(count(address).map(|loss| loss.lost), Some(0));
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
