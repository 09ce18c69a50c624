//! Interfaces, names and ports.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddrV4, TcpListener, TcpStream},
    thread,
    time::Duration,
};

use ipnet::Ipv4Net;
use nix::net::if_::InterfaceFlags;
use protocol::evidence::{Interface, Probed, SlurmConf};

use crate::probe::{
    conf,
    installation::{Installation, run},
};

/// Time for a lost SYN to be sent again.
const CONNECT_LIMIT: Duration = Duration::from_millis(2500);

/// Those that have an IPv4 address, without the loopback.
pub fn interfaces() -> Vec<Interface> {
    let mut found: BTreeMap<String, Interface> = BTreeMap::new();
    for entry in nix::ifaddrs::getifaddrs().into_iter().flatten() {
        let ip = |address: Option<nix::sys::socket::SockaddrStorage>| Some(address?.as_sockaddr_in()?.ip());
        let address = ip(entry.address)
            .zip(ip(entry.netmask))
            .and_then(|(ip, mask)| Ipv4Net::with_netmask(ip, mask).ok());
        let Some(address) = address.filter(|address| !address.addr().is_loopback()) else { continue };
        // An alias such as `eth0:1` is no interface of its own.
        let name = entry.interface_name.split(':').next().unwrap_or_default().to_owned();
        let number =
            |file: &str| crate::files::text(format!("/sys/class/net/{name}/{file}")).trim().parse().ok();
        let interface = found.entry(name.clone()).or_insert_with(|| Interface {
            name: name.clone(),
            is_up: entry.flags.contains(InterfaceFlags::IFF_UP | InterfaceFlags::IFF_RUNNING),
            mtu: number("mtu"),
            megabits: number("speed"),
            addresses: Vec::new(),
        });
        interface.addresses.push(address);
    }
    found.into_values().collect()
}

/// Through the node's own name service, which a static binary cannot load.
pub fn resolve(installation: &Installation, name: &str) -> Probed<Vec<Ipv4Addr>> {
    const NOT_FOUND: i32 = 2;
    let output = run(&installation.exec(&["getent", "ahostsv4", name]))?;
    if !output.succeeded() && output.code != Some(NOT_FOUND) {
        return Err(format!("getent: {}", output.complaint()));
    }
    let addresses = output.stdout.lines().filter_map(|line| line.split_whitespace().next()?.parse().ok());
    let mut addresses: Vec<_> = addresses.collect();
    addresses.dedup();
    Ok(addresses)
}

pub fn connect(address: SocketAddrV4) -> Probed<()> {
    TcpStream::connect_timeout(&address.into(), CONNECT_LIMIT)
        .map(drop)
        .map_err(|error| error.kind().to_string())
}

/// Listens where srun would, until this process ends. It reads nothing and sends nothing.
pub fn open_job_port(conf: Option<&SlurmConf>) -> Option<u16> {
    let (first, last) = conf::ports(conf, "SrunPortRange").unwrap_or((0, 0));
    let listener =
        (first..=last).rev().find_map(|port| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).ok())?;
    // A full backlog drops handshakes, which peers would count as lost packets.
    nix::sys::socket::listen(&listener, nix::sys::socket::Backlog::MAXALLOWABLE).ok()?;
    let port = listener.local_addr().ok()?.port();
    thread::Builder::new().spawn(move || listener.incoming().map_while(Result::ok).for_each(drop)).ok()?;
    Some(port)
}
