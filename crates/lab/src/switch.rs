//! The lab's switch: a network namespace with one bridge per network, and no link to the host.

use std::{collections::BTreeSet, fs::File};

use nix::{
    mount::{MntFlags, MsFlags, mount, umount2},
    sys::statfs::{NSFS_MAGIC, fstatfs},
};

use crate::{
    error::{Context, Error},
    home::Home,
    layout::{Layout, Node, Port},
    namespace::{self, ip},
    tool,
};

/// The most that IPoIB and Thunderbolt carry. A node's own end of each cable starts at 1500.
pub const MTU: u32 = 65520;
/// The outside's end of its cable.
pub const ROUTER_LINK: &str = "inside";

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
    namespace::in_network(&switch, work)
}

pub fn configure(home: &Home, layout: &Layout) -> Result<(), Error> {
    inside(home, || {
        namespace::act_as_plain_host();
        (0..layout.bridges.len()).try_for_each(add_bridge)?;
        set_addresses(layout)?;
        layout.segments.iter().try_for_each(|segment| {
            ip(&format!("route replace {} dev net{} src {}", segment.subnet, segment.bridge, segment.admin))
        })
    })
}

fn add_bridge(index: usize) -> Result<(), Error> {
    let bridge = format!("net{index}");
    if ip(&format!("link show dev {bridge}")).is_err() {
        // Without an address of its own, a bridge would change it as nodes come and go.
        ip(&format!("link add name {bridge} address {} type bridge", mac(0, index)))?;
    }
    // An address that a node has left gives "No route to host" within seconds. The defaults are only slower.
    for (key, value) in
        [("retrans_time_ms", "300"), ("base_reachable_time_ms", "2000"), ("delay_first_probe_time", "1")]
    {
        namespace::tune(&format!("neigh/{bridge}/{key}"), value);
    }
    ip(&format!("link set dev {bridge} mtu {MTU} up"))
}

/// Gives the switch exactly the layout's addresses: one that it had before may now be a node's.
fn set_addresses(layout: &Layout) -> Result<(), Error> {
    // Nothing listens at a name server's address, so a lookup through the switch is refused at once.
    let mut wanted: BTreeSet<String> =
        layout.far_name_servers.iter().map(|address| format!("{address}/32 dev lo")).collect();
    for segment in &layout.segments {
        let own = segment.stand_ins.iter().chain([&segment.admin]);
        wanted.extend(own.map(|address| format!("{address}/32 dev net{}", segment.bridge)));
    }
    let mut list = tool::command("ip");
    let listing =
        tool::output(list.args(["-o", "-4", "address", "show", "scope", "global"]), "run `ip address`")?;
    for line in listing.lines() {
        if let [_, link, _, address, ..] = line.split_whitespace().collect::<Vec<_>>()[..] {
            let found = format!("{address} dev {link}");
            if !wanted.remove(&found) {
                ip(&format!("address delete {found}"))?;
            }
        }
    }
    wanted.iter().try_for_each(|address| ip(&format!("address replace {address}")))
}

/// Cables a node to the switch. `namespace` is the path of its network namespace.
pub fn plug(home: &Home, node: &Node, namespace: &str) -> Result<(), Error> {
    inside(home, || {
        node.machine.ports.iter().try_for_each(|port| {
            let end = match node.machine.vm {
                Some(_) => format!("name {}", vm_link(port)),
                None => format!("name {} address {}", port.interface, mac(node.number, port.bridge)),
            };
            lay_cable(&cable(node, port), port.bridge, &format!("{end} netns {namespace}"))
        })
    })
}

/// Where a cable ends in the namespace of a virtual machine, whose own card lies beyond it.
pub fn vm_link(port: &Port) -> String {
    format!("link{}", port.bridge)
}

/// Cables the outside's router to the bridge of a gateway node's uplink.
pub fn plug_router(home: &Home, node: &Node, uplink: &Port, namespace: &str) -> Result<(), Error> {
    let end = format!("name {ROUTER_LINK} address {} netns {namespace}", mac(u16::MAX, uplink.bridge));
    inside(home, || lay_cable(&router_cable(node), uplink.bridge, &end))
}

fn lay_cable(cable: &str, bridge: usize, far_end: &str) -> Result<(), Error> {
    ip(&format!("link add name {cable} type veth peer {far_end}"))?;
    ip(&format!("link set dev {cable} mtu {MTU} master net{bridge} up"))
}

/// The kernel removes a dead namespace's links only later, and would go on sending to its addresses.
pub fn unplug(home: &Home, node: &Node) {
    // Each step fails only if there is nothing to remove.
    let _ = inside(home, || {
        for port in &node.machine.ports {
            let _ = ip(&format!("link delete dev {}", cable(node, port)));
        }
        if node.machine.uplink().is_some() {
            let _ = ip(&format!("link delete dev {}", router_cable(node)));
        }
        for address in node.addresses() {
            let _ = ip(&format!("neighbour flush to {address} nud all"));
        }
        Ok(())
    });
}

fn cable(node: &Node, port: &Port) -> String {
    format!("node{}-{}", node.number, port.bridge)
}

fn router_cable(node: &Node) -> String {
    format!("router{}", node.number)
}

/// The same at every boot, so that the other nodes' ARP entries stay true.
pub fn mac(number: u16, bridge: usize) -> String {
    let [high, low] = number.to_be_bytes();
    format!("02:be:00:{bridge:02x}:{high:02x}:{low:02x}")
}
