//! The commands that `ssh` runs as its `ProxyCommand`. Each connects inside the lab and hands the socket to `ssh`.

use std::{
    fs::File,
    io::{self, IoSlice},
    net::{IpAddr, SocketAddr, TcpStream},
    os::fd::AsRawFd,
    time::Duration,
};

use nix::{
    errno::Errno,
    sys::socket::{ControlMessage, MsgFlags, sendmsg},
};

use crate::{
    error::{Context, Error},
    home::Home,
    namespace,
    node::console,
    state::Lab,
    switch, tool,
};

/// `ssh` does not apply its own `ConnectTimeout` while it waits for a proxy's socket.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Connects from inside the lab's switch.
pub fn connect(home: &Home, host: &str, port: &str) -> Result<(), Error> {
    let refuse = |why: &str| Error::Connect(format!("ssh: connect to host {host} port {port}: {why}"));
    let Ok(address) = host.parse::<IpAddr>() else {
        return Err(Error::Connect(format!(
            "ssh: Could not resolve hostname {host}: the lab has no such node"
        )));
    };
    let port = port.parse().map_err(|_| refuse("Bad port"))?;
    tool::require_root()?;
    let switch = switch::open(home)
        .ok_or_else(|| refuse("Network is unreachable (the lab is not running; run `beowright lab up`)"))?;
    hand_over(&switch, SocketAddr::new(address, port), refuse)
}

/// Connects to a node's console.
pub fn connect_to_console(home: &Home, name: &str) -> Result<(), Error> {
    let refuse = |why: &str| Error::Connect(format!("ssh: connect to host {name} port 22: {why}"));
    tool::require_root()?;
    let lab = Lab::load_existing(home)?;
    let (network, address) = console::find(home, lab.node(name)?).ok_or_else(|| {
        refuse(&format!("No route to host (it is off; run `beowright lab power {name} on`)"))
    })?;
    hand_over(&network, address, refuse)
}

fn hand_over(network: &File, address: SocketAddr, refuse: impl Fn(&str) -> Error) -> Result<(), Error> {
    namespace::enter_network(network)?;
    let socket = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)
        .map_err(|error| refuse(error.raw_os_error().map_or(Errno::ETIMEDOUT, Errno::from_raw).desc()))?;
    let rights = [socket.as_raw_fd()];
    let (byte, control) = ([IoSlice::new(&[0])], [ControlMessage::ScmRights(&rights)]);
    sendmsg::<()>(io::stdout().as_raw_fd(), &byte, &control, MsgFlags::empty(), None)
        .map(drop)
        .doing("hand the connection to ssh")
}
