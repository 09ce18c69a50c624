//! The lab's switch: a network namespace with one bridge per network, and no link to the host.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    net::Ipv4Addr,
};

use nix::{
    mount::{MntFlags, MsFlags, mount, umount2},
    sys::statfs::{NSFS_MAGIC, fstatfs},
};

use crate::{
    error::{Context, Error},
    layout::{Layout, Node, Port},
    namespace::{self, ip},
    state::Home,
};

/// Where the admin's connections come from. It is link-local, so a cluster may fill its whole subnet.
pub fn admin_address(network: usize) -> Ipv4Addr {
    Ipv4Addr::new(169, 254, 254, 1 + network as u8)
}

/// `None` when the lab is down or the host has rebooted.
pub fn open(home: &Home) -> Option<File> {
    let file = File::open(home.switch()).ok()?;
    (fstatfs(&file).ok()?.filesystem_type() == NSFS_MAGIC).then_some(file)
}

/// The namespace is held by a mount, not a process, so no crash takes it away from running nodes.
pub fn create(home: &Home) -> Result<(), Error> {
    let path = home.switch();
    File::create(&path).at("create", &path)?;
    namespace::on_own_thread(|| {
        namespace::enter_new_network()?;
        mount(Some(namespace::OWN_NETWORK), &path, None::<&str>, MsFlags::MS_BIND, None::<&str>)
            .at("mount the lab's network namespace on", &path)
    })
}

pub fn remove(home: &Home) {
    while umount2(&home.switch(), MntFlags::MNT_DETACH | MntFlags::UMOUNT_NOFOLLOW).is_ok() {}
}

fn inside(home: &Home, work: impl FnOnce() -> Result<(), Error> + Send) -> Result<(), Error> {
    let switch = open(home).ok_or("it is not running").doing("reach the lab's network")?;
    namespace::on_own_thread(|| namespace::enter_network(&switch).and_then(|()| work()))
}

pub fn configure(home: &Home, layout: &Layout) -> Result<(), Error> {
    inside(home, || {
        for network in 0..layout.networks.len() {
            let bridge = format!("net{network}");
            if ip(&format!("link show dev {bridge}")).is_err() {
                // Without an address of its own, a bridge would change it as nodes come and go.
                ip(&format!("link add name {bridge} address {} type bridge", mac(0, network)))?;
            }
            ip(&format!("address replace {}/32 dev {bridge}", admin_address(network)))?;
            ip(&format!("link set dev {bridge} up"))?;
            // A node that is off gives "No route to host" after three of these. The default is slower, not wrong.
            let _ = fs::write(format!("/proc/sys/net/ipv4/neigh/{bridge}/retrans_time_ms"), "300");
        }
        // Nodes that left the file come last, and must not take a subnet away from those in it.
        let mut routed = BTreeSet::new();
        for port in layout.nodes.iter().flat_map(|node| &node.ports) {
            let (subnet, network) = (port.address.trunc(), port.network);
            if routed.insert(subnet) {
                ip(&format!("route replace {subnet} dev net{network} src {}", admin_address(network)))?;
            }
        }
        Ok(())
    })
}

/// Cables a node to the switch. `namespace` is the path of its network namespace.
pub fn plug(home: &Home, node: &Node, namespace: &str) -> Result<(), Error> {
    inside(home, || {
        for port in &node.ports {
            let (cable, network) = (cable(node, port), port.network);
            let peer = format!("name {} address {}", port.interface, mac(node.number, network));
            ip(&format!("link add name {cable} type veth peer {peer} netns {namespace}"))?;
            ip(&format!("link set dev {cable} master net{network} up"))?;
        }
        Ok(())
    })
}

/// The kernel removes a dead namespace's links only later, and would go on sending to its addresses.
pub fn unplug(home: &Home, node: &Node) {
    // Each step fails only if there is nothing to remove.
    let _ = inside(home, || {
        for port in &node.ports {
            let _ = ip(&format!("link delete dev {}", cable(node, port)));
            let _ = ip(&format!("neighbour flush to {} nud all", port.address.addr()));
        }
        Ok(())
    });
}

fn cable(node: &Node, port: &Port) -> String {
    format!("node{}-{}", node.number, port.network)
}

/// The same at every boot, so that the other nodes' ARP entries stay true.
fn mac(number: u16, network: usize) -> String {
    let [high, low] = number.to_be_bytes();
    format!("02:be:00:{network:02x}:{high:02x}:{low:02x}")
}
