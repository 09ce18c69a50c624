//! Asks nodes how they are, through their consoles.

use std::{
    net::TcpStream,
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use super::{Disk, POLL, is_on, known_hosts};
use crate::{
    error::Error,
    layout::{Kind, Node, Start},
    namespace, ssh,
    state::Lab,
    switch, tool,
};

/// Returns when each node has let its user in. Those in `booted` also get a moment to bring up their network.
pub fn await_ssh(lab: &Lab, nodes: &[&Node], booted: &[&Node]) -> Result<(), Error> {
    let count = nodes.len() as u64;
    let patience = Duration::from_secs(match lab.layout.kind {
        Kind::Containers => 90 + 6 * count,
        Kind::Vms => 240 + 60 * count,
    });
    let began = Instant::now();
    let batch = activity::Batch::of(nodes.len(), "node");
    for node in nodes {
        let _waiting =
            (batch.part(&node.name), activity::Step::begin(format_args!("{}: wait for SSH", node.name)));
        let key = await_host_key(lab, node, began, patience)?;
        Disk::of(&lab.home(), node).record_host_key(&key)?;
    }
    // A node that stays out of reach is no error: its network is the user's to break.
    let deadline = Instant::now() + patience / 10;
    for node in booted {
        while !is_on_the_network(lab, node) && Instant::now() < deadline {
            thread::sleep(POLL);
        }
    }
    known_hosts::write(lab)
}

fn await_host_key(lab: &Lab, node: &Node, began: Instant, patience: Duration) -> Result<String, Error> {
    let home = lab.home();
    let log = Disk::of(&home, node).log();
    let cause = loop {
        let complaint = match run(lab, node, "cat /etc/ssh/ssh_host_ed25519_key.pub; true") {
            Ok(key) => return Ok(key),
            Err(complaint) => complaint,
        };
        if !is_on(&home, node) {
            break format!("{} stopped while it was booting{}", node.name, tool::end_of_log(&log));
        } else if began.elapsed() > patience {
            break format!("{} does not answer SSH after {} s{complaint}", node.name, patience.as_secs());
        }
        // Each try takes time from an emulated machine's boot.
        thread::sleep(if node.machine.vm.is_some() { POLL * 10 } else { POLL });
    };
    Err(Error::failed(cause, format!("read {}; `beowright lab down` discards the lab", log.display())))
}

/// Whether `apply` has been at work on a running node, or its addresses are no longer the installer's.
pub fn is_taken_over(lab: &Lab, node: &Node) -> bool {
    let Ok(found) = run(lab, node, "ls -d /etc/beowright; ip -o -4 address; true") else { return false };
    let has_moved =
        |start: Start| matches!(start, Start::At { address, .. } if !found.contains(&format!(" {address} ")));
    found.contains("/etc/beowright") || node.machine.ports.iter().any(|port| has_moved(port.start))
}

fn is_on_the_network(lab: &Lab, node: &Node) -> bool {
    let answers = |address| TcpStream::connect_timeout(&(address, 22).into(), POLL * 3).is_ok();
    let any_answers = || Ok(node.ssh_host.into_iter().chain([node.address]).any(answers));
    switch::open(&lab.home())
        .is_some_and(|switch| namespace::in_network(&switch, any_answers).unwrap_or(false))
}

fn run(lab: &Lab, node: &Node, line: &str) -> Result<String, String> {
    let options = ["-oBatchMode=yes", "-oConnectTimeout=20", "-oServerAliveInterval=10"];
    match ssh::console_command(&lab.dir, node, &options).arg(line).stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        Ok(output) => Err(tool::last_lines(&String::from_utf8_lossy(&output.stderr))),
        Err(error) => Err(format!(": {error}")),
    }
}
