//! How `ssh` reaches the nodes, and nothing else.

use std::{fs, path::Path, process::Command};

use crate::{
    error::{Context, Error},
    home::Home,
    layout::Node,
    tool, user_dir,
};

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
