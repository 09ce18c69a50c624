use std::fs;

use protocol::bench::{FindPort, Port};

use crate::error::{At, Error, Result};

pub fn find_port(call: &FindPort) -> Result<Port> {
    let has_it = |entry: &nix::ifaddrs::InterfaceAddress| {
        entry.address.and_then(|address| Some(address.as_sockaddr_in()?.ip())) == Some(call.address)
    };
    let entry = nix::ifaddrs::getifaddrs().at("list", "the interfaces")?.find(has_it).ok_or_else(|| {
        Error::refused(format!("no interface has the address {}", call.address), "correct the cluster file")
    })?;
    // `eno1:1` is a label of `eno1`.
    let interface = entry.interface_name.split(':').next().unwrap_or_default().to_owned();
    let read = |name: &str| fs::read_to_string(format!("/sys/class/net/{interface}/{name}")).ok();
    let number = |name: &str| read(name)?.trim().parse::<u32>().ok().filter(|&number| number > 0);
    // A bond reports the sum of its members, and the traffic of one pair may all take the same.
    let members = read("bonding/slaves").map_or(1, |names| names.split_whitespace().count().max(1));
    let is_summed = read("bonding/mode").is_some_and(|mode| !mode.starts_with("active-backup"));
    let megabits =
        number("speed").map(|speed| f64::from(speed) / if is_summed { members as f64 } else { 1.0 });
    Ok(Port { interface, speed: megabits.map(|megabits| megabits * 1e6 / 8.0) })
}
