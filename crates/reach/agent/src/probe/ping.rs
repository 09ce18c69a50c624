//! Whether a packet of the full size gets to a peer and back.

use std::{
    io,
    net::{Ipv4Addr, UdpSocket},
    time::{Duration, Instant},
};

use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};
use protocol::evidence::Ping;

const IP_HEADER: u32 = 20;
const SMALL: u32 = 64;
const LARGEST: u32 = 65_535;
/// The waits for each try. A packet that is only lost now and then must not look too large.
const WAITS_MS: [u64; 4] = [150, 250, 400, 700];
const ECHO_REQUEST: u8 = 8;
const ECHO_REPLY: u8 = 0;

/// Linux forbids fragments for a packet that fits the route, and shrinks the route where a router says so.
/// So a large packet is lost only where something drops it in silence, which is what stalls TCP.
pub fn ping(address: Ipv4Addr, mtu: u32) -> io::Result<Ping> {
    let socket = open()?;
    let bytes = mtu.clamp(SMALL + 1, LARGEST);
    let small_returns = socket.connect((address, 0)).is_ok() && returns(&socket, SMALL)?;
    Ok(Ping { address, small_returns, bytes, large_returns: small_returns && returns(&socket, bytes)? })
}

/// It is a `UdpSocket` only for its methods, which work on any socket for datagrams.
pub fn open() -> io::Result<UdpSocket> {
    Ok(socket(AddressFamily::Inet, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::Icmp)?.into())
}

fn returns(socket: &UdpSocket, bytes: u32) -> io::Result<bool> {
    let request = echo_request((bytes - IP_HEADER) as usize, std::process::id() as u16);
    let mut packet = vec![0; LARGEST as usize];
    for wait in WAITS_MS {
        let deadline = Instant::now() + Duration::from_millis(wait);
        // An unreachable peer shows as an error here or below, and either is just no reply.
        let _ = socket.send(&request);
        while let Some(left) = deadline.checked_duration_since(Instant::now()).filter(|left| !left.is_zero())
        {
            socket.set_read_timeout(Some(left))?;
            if socket.recv(&mut packet).is_ok_and(|length| is_reply(&packet[..length], &request)) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

pub fn echo_request(length: usize, id: u16) -> Vec<u8> {
    let mut message = vec![0; length];
    message[0] = ECHO_REQUEST;
    message[4..6].copy_from_slice(&id.to_be_bytes());
    // All other words are 0, so these two make the whole sum.
    let sum = (u32::from(ECHO_REQUEST) << 8) + u32::from(id);
    let checksum = !(((sum & 0xffff) + (sum >> 16)) as u16);
    message[2..4].copy_from_slice(&checksum.to_be_bytes());
    message
}

pub fn is_reply(packet: &[u8], request: &[u8]) -> bool {
    let message = packet.first().and_then(|first| packet.get(usize::from(first & 0xf) * 4..));
    message
        .is_some_and(|message| message.first() == Some(&ECHO_REPLY) && message.get(4..) == request.get(4..))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checksum_carries() {
        assert_eq!(echo_request(8, 1), [8, 0, 0xf7, 0xfe, 0, 1, 0, 0]);
        assert_eq!(echo_request(8, 0xffff)[2..4], [0xf7, 0xff]);
    }

    #[test]
    fn only_the_echo_of_the_whole_request_is_a_reply() {
        let request = echo_request(12, 7);
        let packet = |kind: u8, message: &[u8]| [&[0x45; 20][..], &[kind], &message[1..]].concat();
        assert!(is_reply(&packet(ECHO_REPLY, &request), &request));
        assert!(!is_reply(&packet(ECHO_REQUEST, &request), &request));
        assert!(!is_reply(&packet(ECHO_REPLY, &request[..8]), &request));
        assert!(!is_reply(&[], &request) && !is_reply(&[0x4f], &request));
    }
}
