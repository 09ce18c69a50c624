//! How `ssh` reaches the nodes, and nothing else.

use std::{
    fs,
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
    node::Disk,
    state::{Home, Lab},
    switch, tool, user_dir,
};

/// `ssh` does not apply its own `ConnectTimeout` while it waits for a proxy's socket.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub fn command(dir: &Path) -> Command {
    let mut ssh = tool::command("ssh");
    ssh.arg("-F").arg(dir.join(user_dir::SSH_CONFIG));
    ssh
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
    for Node { name, ssh_address, .. } in nodes {
        text += &format!("\nHost {name}\n  HostName {ssh_address}\n");
    }
    let user = nodes.first().map_or("admin", |node| &node.login.name);
    for node in nodes.iter().filter(|node| node.login.name != user) {
        text += &format!("\nHost {}\n  User {}\n", names(node).join(" "), node.login.name);
    }
    text + &format!(
        "
# Every destination is looked for in the lab, never on this machine's network.
Host *
  ProxyCommand {program} lab-internal connect {id} '%h' %p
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
        program = home.program().display(),
        id = home.id,
        key = quote(&home.private_key()),
        known_hosts = quote(&dir.join(user_dir::KNOWN_HOSTS)),
    )
}

fn quote(path: &Path) -> String {
    format!("\"{}\"", path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}

fn names(node: &Node) -> Vec<String> {
    [node.name.clone()].into_iter().chain(node.addresses().map(|address| address.to_string())).collect()
}

/// Takes the keys from the nodes' disks, so nothing is trusted on first use.
pub fn write_known_hosts(lab: &Lab) -> Result<(), Error> {
    let home = lab.home();
    let line =
        |node: &Node| Some(format!("{} {}\n", names(node).join(","), Disk::of(&home, node).host_key()?));
    let text: String = lab.layout.nodes.iter().filter_map(line).collect();
    user_dir::write(&lab.dir, user_dir::KNOWN_HOSTS, &text)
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
    namespace::enter_network(&switch)?;
    let socket = TcpStream::connect_timeout(&SocketAddr::new(address, port), CONNECT_TIMEOUT)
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
    use crate::layout::Login;

    /// What `ssh` makes of the configuration. It connects to nothing.
    fn settings(dir: &Path, destination: &str) -> String {
        let node = Node {
            name: "aura".into(),
            number: 1,
            ssh_address: [10, 0, 0, 1].into(),
            ports: Vec::new(),
            shares: Vec::new(),
            login: Login { name: "root".into(), uid: 0 },
        };
        user_dir::write(dir, user_dir::SSH_CONFIG, &config(dir, &[node])).unwrap();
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
    }

    #[test]
    fn odd_characters_in_the_folder_stay_text() {
        assert_eq!(quote(Path::new(r#"/a b/%h/"c\"#)), r#""/a b/%%h/\"c\\""#);
    }
}
