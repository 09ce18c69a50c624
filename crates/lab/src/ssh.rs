//! How `ssh` reaches the nodes, and nothing else.

use std::{
    fs::{self, File},
    io::{self, IoSlice},
    net::{IpAddr, SocketAddr, TcpStream},
    os::fd::AsRawFd,
    path::Path,
    process::Command,
    time::Duration,
};

use nix::{
    errno::Errno,
    sys::socket::{ControlMessage, MsgFlags, sendmsg},
};

use crate::{
    error::{Context, Error},
    layout::Node,
    namespace,
    node::console,
    state::Home,
    switch, tool, user_dir,
};

/// `ssh` does not apply its own `ConnectTimeout` while it waits for a proxy's socket.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

fn command(dir: &Path) -> Command {
    let mut ssh = tool::command("ssh");
    ssh.arg("-F").arg(dir.join(user_dir::SSH_CONFIG));
    ssh
}

/// An `ssh` to a node's console, which lacks only the remote command.
pub fn console_command(dir: &Path, node: &Node, options: &[&str]) -> Command {
    let mut ssh = command(dir);
    ssh.args(options).arg("--").arg(console_host(node));
    ssh
}

fn console_host(node: &Node) -> String {
    format!("{}.console", node.name)
}

pub fn create_key(home: &Home) -> Result<(), Error> {
    let key = home.private_key();
    if public_key(home).is_ok_and(|public| public.ends_with('\n')) {
        return Ok(());
    }
    tool::remove(&key)?;
    let mut keygen = tool::command("ssh-keygen");
    keygen.args(["-q", "-t", "ed25519", "-N", "", "-C", "beowright-lab", "-f"]).arg(key);
    tool::output(&mut keygen, "create the lab's SSH key").map(drop)
}

pub fn public_key(home: &Home) -> Result<String, Error> {
    let path = home.private_key().with_extension("pub");
    fs::read_to_string(&path).at("read", &path)
}

pub fn config(dir: &Path, nodes: &[Node]) -> String {
    let home = Home::of(dir);
    let mut text = String::new();
    let program = home.program();
    let internal = format!("{} lab-internal", program.display());
    for node in nodes {
        let (name, id, mut consoles) = (&node.name, &home.id, console_host(node));
        match node.ssh_host {
            // No one address is right both before and after `apply`.
            Some(_) => consoles += &format!(" {name}"),
            None => text += &format!("\nHost {name}\n  HostName {}\n", node.address),
        }
        // Nobody can come between the host and a console, and it must outlive a change of the node's keys.
        text += &format!(
            "\nHost {consoles}\n  ProxyCommand {internal} console {id} {name}\n  \
             UserKnownHostsFile /dev/null\n  StrictHostKeyChecking no\n  LogLevel ERROR\n  \
             # A virtual machine that loses power closes no connection.\n  ServerAliveInterval 20\n"
        );
    }
    let user = nodes.first().map_or("admin", |node| &node.machine.login.name);
    for node in nodes.iter().filter(|node| node.machine.login.name != user) {
        let addresses: String = node.addresses().map(|address| format!(" {address}")).collect();
        let (name, user) = (&node.name, &node.machine.login.name);
        text += &format!("\nHost {name} {}{addresses}\n  User {user}\n", console_host(node));
    }
    text + &format!(
        "
# Every destination is looked for in the lab, never on this machine's network.
Host *
  ProxyCommand {internal} connect {id} '%h' %p
  ProxyUseFdpass yes
  User {user}
  IdentityFile {key}
  IdentitiesOnly yes
  UserKnownHostsFile {known_hosts}
  GlobalKnownHostsFile /dev/null
  StrictHostKeyChecking yes
  CheckHostIP no
  UpdateHostKeys no
  # Both ends share this machine's cores, and the default exchange costs far more.
  KexAlgorithms curve25519-sha256
",
        id = home.id,
        key = quote(&home.private_key()),
        known_hosts = quote(&dir.join(user_dir::KNOWN_HOSTS)),
    )
}

fn quote(path: &Path) -> String {
    format!("\"{}\"", path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}

/// The `ProxyCommand`: connects from inside the switch and hands the socket to `ssh`.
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

/// The `ProxyCommand` of a node's console.
pub fn connect_to_console(home: &Home, name: &str) -> Result<(), Error> {
    let refuse = |why: &str| Error::Connect(format!("ssh: connect to host {name} port 22: {why}"));
    tool::require_root()?;
    let lab = home.load_existing()?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Layout;

    /// What `ssh` makes of the configuration. It connects to nothing.
    fn settings(dir: &Path, destination: &str) -> String {
        let text = "name = 'c'\nssh.user = 'root'\nnetworks.a.subnet = '10.0.0.0/24'\n\
                    [[nodes]]\nnames = 'aura'\nroles = ['controller', 'compute']\naddresses.a = '10.0.0.1'";
        let cluster = spec::Source::new("cluster.toml", text).parse().unwrap();
        let layout = Layout::default().updated(&cluster, &|_| false).unwrap();
        user_dir::write(dir, user_dir::SSH_CONFIG, &config(dir, &layout.nodes)).unwrap();
        tool::output(command(dir).args(["-G", destination]), "run ssh").unwrap()
    }

    #[test]
    fn every_destination_goes_through_the_lab() {
        let dir = tempfile::tempdir().unwrap();
        for destination in ["aura", "10.0.0.1", "elsewhere.invalid"] {
            let settings = settings(dir.path(), destination);
            for expected in [" lab-internal connect ", "stricthostkeychecking true", "user root"] {
                assert!(settings.contains(expected), "{destination}: {settings}");
            }
        }
        assert!(settings(dir.path(), "aura").contains("hostname 10.0.0.1"));
        assert!(settings(dir.path(), "aura.console").contains(" lab-internal console "));
    }

    #[test]
    fn odd_characters_in_the_folder_stay_text() {
        assert_eq!(quote(Path::new(r#"/a b/%h/"c\"#)), r#""/a b/%%h/\"c\\""#);
    }
}
