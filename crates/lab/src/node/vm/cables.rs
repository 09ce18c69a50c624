//! Joins QEMU's taps to the switch, and to the keeper for the console.

use std::{fs::File, net::Ipv4Addr};

use crate::{
    error::Error,
    layout::{Node, Port},
    namespace::{self, ip},
    switch::{self, MTU},
};

/// The ends of the console's link. Each is in a namespace that no network of the lab touches.
pub const KEEPER: Ipv4Addr = Ipv4Addr::new(169, 254, 253, 1);
pub const MACHINE: Ipv4Addr = Ipv4Addr::new(169, 254, 253, 2);
pub const CONSOLE_TAP: &str = "console";
pub const CONSOLE_MAC: &str = "02:be:01:00:00:01";

pub fn tap(port: &Port) -> String {
    format!("tap{}", port.bridge)
}

/// `network` is the node's namespace, in which the switch's cables end.
pub fn connect(node: &Node, network: &File) -> Result<(), Error> {
    namespace::in_network(network, || {
        namespace::act_as_plain_host();
        ip(&format!("tuntap add dev {CONSOLE_TAP} mode tap"))?;
        ip(&format!("address add {KEEPER}/30 dev {CONSOLE_TAP}"))?;
        ip(&format!("link set dev {CONSOLE_TAP} up"))?;
        node.machine.ports.iter().try_for_each(|port| {
            let (tap, joint) = (tap(port), format!("joint{}", port.bridge));
            ip(&format!("tuntap add dev {tap} mode tap"))?;
            ip(&format!("link add name {joint} type bridge"))?;
            for link in [tap, switch::vm_link(port)] {
                ip(&format!("link set dev {link} mtu {MTU} master {joint} up"))?;
            }
            ip(&format!("link set dev {joint} up"))
        })
    })
}
