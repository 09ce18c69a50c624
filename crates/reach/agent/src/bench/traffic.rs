//! TCP between two agents.
//!
//! A caller opens with the token, a task and a time. The receiver of the bytes does the counting, so what
//! still sits in a buffer is not counted. When its time is up it sends its figures back, which stops the sender.

use std::{
    fs,
    io::{self, ErrorKind, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    thread,
    time::{Duration, Instant},
};

use protocol::bench::{Listen, Measure, Measured, Rate};

use crate::error::{At, Result};

const BLOCK: usize = 128 << 10;
const PATIENCE: Duration = Duration::from_secs(5);
const LONGEST: Duration = Duration::from_secs(60);
const PING_TIME: Duration = Duration::from_millis(100);

/// What the listener is to do.
const ECHO: u64 = 0;
const TAKE: u64 = 1;
const GIVE: u64 = 2;

/// The kernel copies faster to and from whole pages.
#[repr(align(4096))]
struct Block([u8; BLOCK]);

pub fn listen(call: &Listen) -> Result<u16> {
    let listener = TcpListener::bind(call.at).at("listen on", call.at.to_string())?;
    // A full backlog drops handshakes, which peers would count as lost packets.
    let _ = nix::sys::socket::listen(&listener, nix::sys::socket::Backlog::MAXALLOWABLE);
    let port = listener.local_addr().at("listen on", call.at.to_string())?.port();
    let token = call.token;
    thread::spawn(move || {
        for stream in listener.incoming().map_while(io::Result::ok) {
            let _ = thread::Builder::new().spawn(move || answer(&stream, token));
        }
    });
    Ok(port)
}

fn answer(stream: &TcpStream, token: u64) -> io::Result<()> {
    set_up(stream)?;
    let [theirs, task, milliseconds] = read_numbers(stream)?;
    let time = Duration::from_millis(milliseconds).min(LONGEST);
    match task {
        _ if theirs != token => Ok(()),
        ECHO => loop {
            write_numbers(stream, read_numbers::<1>(stream)?)?;
        },
        TAKE => take(stream, time).map(drop),
        _ => give(stream, time).map(drop),
    }
}

pub fn measure(call: &Measure) -> Result<Measured> {
    let time = Duration::from_millis(call.milliseconds.into());
    let measured = || -> io::Result<Measured> {
        Ok(Measured {
            latency: ping(&open(call, ECHO)?)?,
            sent: in_parallel(call, TAKE, |stream| give(stream, time))?,
            received: in_parallel(call, GIVE, |stream| take(stream, time))?,
        })
    };
    measured().at("exchange data with", call.peer.to_string())
}

fn open(call: &Measure, task: u64) -> io::Result<TcpStream> {
    let stream = TcpStream::connect_timeout(&call.peer.into(), PATIENCE)?;
    set_up(&stream)?;
    write_numbers(&stream, [call.token, task, call.milliseconds.into()])?;
    Ok(stream)
}

fn set_up(stream: &TcpStream) -> io::Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))
}

fn in_parallel(
    call: &Measure,
    task: u64,
    work: impl Fn(&TcpStream) -> io::Result<Rate> + Sync,
) -> io::Result<Rate> {
    let rates = thread::scope(|scope| {
        let start = |_| scope.spawn(|| work(&open(call, task)?));
        let threads: Vec<_> = (0..call.streams.max(1)).map(start).collect();
        let finish =
            |thread: thread::ScopedJoinHandle<_>| thread.join().unwrap_or(Err(ErrorKind::Other.into()));
        threads.into_iter().map(finish).collect::<io::Result<Vec<Rate>>>()
    })?;
    Ok(Rate {
        bytes_per_second: rates.iter().map(|rate| rate.bytes_per_second).sum(),
        cpu_wait: rates.iter().map(|rate| rate.cpu_wait).sum::<f64>() / rates.len() as f64,
    })
}

/// The median of the round trips, halved.
fn ping(stream: &TcpStream) -> io::Result<f64> {
    let (began, mut trips) = (Instant::now(), Vec::new());
    while trips.len() < 5 || began.elapsed() < PING_TIME {
        let sent = Instant::now();
        write_numbers(stream, [0])?;
        read_numbers::<1>(stream)?;
        trips.push(sent.elapsed());
    }
    trips.sort_unstable();
    Ok(trips[trips.len() / 2].as_secs_f64() / 2.0)
}

/// Sends until the receiver has its figures. Each block starts with how long we have waited for a CPU.
fn give(mut stream: &TcpStream, time: Duration) -> io::Result<Rate> {
    stream.set_read_timeout(Some(time + 2 * PATIENCE))?;
    thread::scope(|scope| {
        scope.spawn(move || {
            let (Block(block), mut clock) = (&mut *Box::new(Block([0x5a; BLOCK])), WaitClock::start());
            loop {
                block[..8].copy_from_slice(&clock.share().to_be_bytes());
                if stream.write_all(block).is_err() {
                    break;
                }
            }
        });
        let figures = read_numbers(stream);
        let _ = stream.shutdown(Shutdown::Both);
        let [bytes_per_second, cpu_wait] = figures?.map(f64::from_bits);
        Ok(Rate { bytes_per_second, cpu_wait })
    })
}

/// The first tenth of the time is TCP's slow start, and does not count.
fn take(mut stream: &TcpStream, time: Duration) -> io::Result<Rate> {
    let (Block(block), mut filled, mut their_wait) = (&mut *Box::new(Block([0; BLOCK])), 0, 0.0);
    let mut count_for = |time: Duration| -> io::Result<f64> {
        let (began, mut bytes) = (Instant::now(), 0);
        while began.elapsed() < time {
            let length = match stream.read(&mut block[filled..]) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                // Small packets have passed, so this is a rate of nothing and not a lost connection.
                Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
                read => read?,
            };
            bytes += length;
            filled = (filled + length) % BLOCK;
            if length > 0 && filled == 0 {
                their_wait = block.first_chunk().copied().map_or(0.0, f64::from_be_bytes);
            }
        }
        Ok(bytes as f64 / began.elapsed().as_secs_f64())
    };
    let mut clock = WaitClock::start();
    let is_stalled = count_for(time / 10)? == 0.0;
    let bytes_per_second = if is_stalled { 0.0 } else { count_for(time - time / 10)? };
    let rate = Rate { bytes_per_second, cpu_wait: (clock.share() + their_wait).min(1.0) };
    write_numbers(stream, [rate.bytes_per_second.to_bits(), rate.cpu_wait.to_bits()])?;
    // Closing with bytes unread resets the connection, so the figures get a moment to arrive.
    let (closing, moment) = (Instant::now(), Duration::from_millis(200));
    stream.set_read_timeout(Some(moment))?;
    while closing.elapsed() < moment && stream.read(block).is_ok_and(|length| length > 0) {}
    Ok(rate)
}

/// How long this thread has been ready to run, and had no CPU.
struct WaitClock {
    began: Instant,
    before: f64,
    last_look: Instant,
    share: f64,
}

impl WaitClock {
    fn start() -> Self {
        Self { began: Instant::now(), before: Self::seconds(), last_look: Instant::now(), share: 0.0 }
    }

    fn seconds() -> f64 {
        let figures = fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
        figures.split(' ').nth(1).and_then(|nanoseconds| nanoseconds.parse().ok()).unwrap_or(0.0) / 1e9
    }

    /// It looks seldom, so that it may be asked for every block.
    fn share(&mut self) -> f64 {
        if self.last_look.elapsed() > Duration::from_millis(20) {
            self.last_look = Instant::now();
            self.share = (Self::seconds() - self.before) / self.began.elapsed().as_secs_f64();
        }
        self.share
    }
}

fn read_numbers<const N: usize>(mut stream: &TcpStream) -> io::Result<[u64; N]> {
    let mut bytes = [[0; 8]; N];
    stream.read_exact(bytes.as_flattened_mut()).map_err(|error| match error.kind() {
        ErrorKind::WouldBlock => io::Error::new(ErrorKind::TimedOut, "no answer came"),
        _ => error,
    })?;
    Ok(bytes.map(u64::from_be_bytes))
}

fn write_numbers<const N: usize>(mut stream: &TcpStream, numbers: [u64; N]) -> io::Result<()> {
    stream.write_all(numbers.map(u64::to_be_bytes).as_flattened())
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, SocketAddrV4};

    use super::*;

    #[test]
    fn bytes_flow_both_ways_for_those_who_have_the_token() {
        let port = listen(&Listen { at: SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0), token: 7 }).unwrap();
        let peer = SocketAddrV4::new(Ipv4Addr::LOCALHOST, port);
        let call = Measure { peer, token: 7, milliseconds: 100, streams: 2 };
        let Measured { latency, sent, received } = measure(&call).unwrap();
        assert!(latency > 0.0 && sent.bytes_per_second > 0.0 && received.bytes_per_second > 0.0);
        assert!(measure(&Measure { token: 8, ..call }).is_err());
    }
}
