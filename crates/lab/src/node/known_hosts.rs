//! The nodes' host keys. They come through the consoles, so nothing is trusted on first use.

use std::fs;

use super::Disk;
use crate::{error::Error, layout::Node, state::Lab, user_dir};

/// A node's key, and the names and addresses that it is known by.
struct Entry {
    hosts: Vec<String>,
    key: String,
}

pub fn write(lab: &Lab) -> Result<(), Error> {
    let home = lab.home();
    let entry = |node: &Node| Some(Entry { hosts: hosts(node), key: Disk::of(&home, node).host_key()? });
    let earlier = fs::read_to_string(lab.dir.join(user_dir::KNOWN_HOSTS)).unwrap_or_default();
    let text = merged(lab.layout.nodes.iter().filter_map(entry).collect(), &earlier);
    user_dir::write(&lab.dir, user_dir::KNOWN_HOSTS, &text)
}

/// As with a real machine, nobody has yet seen a node at the address that it is still to get.
fn hosts(node: &Node) -> Vec<String> {
    match node.ssh_host {
        Some(ssh_host) => vec![ssh_host.to_string()],
        None => [node.name.clone()].into_iter().chain(node.addresses().map(|one| one.to_string())).collect(),
    }
}

/// Keeps the other hosts that a key was known by, since `apply` may have moved the node there.
fn merged(mut entries: Vec<Entry>, earlier: &str) -> String {
    let mut hashed = String::new();
    for line in earlier.lines() {
        let Some((hosts, key)) = line.split_once(' ') else { continue };
        let Some(owner) = entries.iter().position(|entry| key.starts_with(&entry.key)) else { continue };
        if hosts.starts_with('|') {
            hashed += &format!("{line}\n");
            continue;
        }
        for host in hosts.split(',').map(String::from) {
            if !entries.iter().any(|entry| entry.hosts.contains(&host)) {
                entries[owner].hosts.push(host);
            }
        }
    }
    entries.iter().map(|entry| format!("{} {}\n", entry.hosts.join(","), entry.key)).collect::<String>()
        + &hashed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_keeps_its_other_hosts_unless_another_node_has_them() {
        let entry = |host: &str, key: &str| Entry { hosts: vec![host.into()], key: key.into() };
        let earlier = "# mark\na,b type A\nmoved type A\n|1|hash type B\ngone type C\n";
        let text = merged(vec![entry("a", "type A"), entry("b", "type B")], earlier);
        assert_eq!(text, "a,moved type A\nb type B\n|1|hash type B\n");
    }
}
