//! The way to a node's sshd that does not depend on the node's network.

use std::{
    fs::File,
    net::{Ipv4Addr, SocketAddr},
    os::unix::fs::symlink,
    path::PathBuf,
};

use super::{Disk, vm::cables};
use crate::{
    error::{Context, Error},
    home::Home,
    layout::Node,
    namespace, tool,
};

fn link(home: &Home, node: &Node) -> PathBuf {
    Disk::of(home, node).folder.join("network")
}

/// Tells other processes where the keeper holds the node's network namespace.
pub(super) fn publish(home: &Home, node: &Node, network: &File) -> Result<(), Error> {
    let link = link(home, node);
    symlink(namespace::path_of(network), &link).at("create", &link)
}

/// The link names a process, so it must be gone before the next keeper counts as running.
pub(super) fn withdraw(home: &Home, node: &Node) -> Result<(), Error> {
    tool::remove(&link(home, node))
}

/// The namespace to connect from, and the address there. `None` while the node is off.
pub fn find(home: &Home, node: &Node) -> Option<(File, SocketAddr)> {
    let network = super::is_on(home, node).then(|| File::open(link(home, node)).ok())??;
    let address = if node.machine.vm.is_some() { cables::MACHINE } else { Ipv4Addr::LOCALHOST };
    Some((network, (address, 22).into()))
}
