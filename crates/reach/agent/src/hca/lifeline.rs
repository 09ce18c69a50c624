//! Which of the node's interfaces this run depends on.

use std::{collections::BTreeSet, fs, net::IpAddr, path::Path};

use crate::{files::text, process::run, procfs::Process};

/// Those that hold `addresses` or carry the SSH connection, with all that lies beneath them.
pub fn interfaces(addresses: &[IpAddr]) -> BTreeSet<String> {
    let ssh = ssh_connection();
    let own: Vec<_> = addresses.iter().copied().chain(ssh.map(|(_, server)| server)).collect();
    let holders = nix::ifaddrs::getifaddrs().into_iter().flatten().filter(|entry| {
        let v4 = entry.address.and_then(|address| Some(IpAddr::V4(address.as_sockaddr_in()?.ip())));
        let v6 = entry.address.and_then(|address| Some(IpAddr::V6(address.as_sockaddr_in6()?.ip())));
        v4.or(v6).is_some_and(|address| own.contains(&address))
    });
    // `eno1:1` is a label of `eno1`.
    let holders = holders.filter_map(|entry| entry.interface_name.split(':').next().map(str::to_owned));
    // The answers may leave through another interface than the one with the address.
    with_lower(
        Path::new("/sys/class/net"),
        holders.chain(ssh.and_then(|(client, _)| way_to(client))).collect(),
    )
}

/// Client and server. sudo drops the variable, so it is looked for in each ancestor.
fn ssh_connection() -> Option<(IpAddr, IpAddr)> {
    let parent = |pid: &u32| Process::of(*pid).stat().map(|stat| stat.parent).filter(|&pid| pid > 1);
    std::iter::successors(Some(std::process::id()), parent).find_map(|pid| {
        let environment = Process::of(pid).words("environ");
        parse_connection(environment.iter().find_map(|entry| entry.strip_prefix("SSH_CONNECTION="))?)
    })
}

fn parse_connection(value: &str) -> Option<(IpAddr, IpAddr)> {
    let address =
        |word: &str| word.split('%').next()?.parse::<IpAddr>().ok().map(|address| address.to_canonical());
    let mut words = value.split(' ');
    Some((address(words.next()?)?, address(words.nth(1)?)?))
}

fn way_to(peer: IpAddr) -> Option<String> {
    let route = run(&["ip", "-o", "route", "get", &peer.to_string()]).ok()?;
    route.split_whitespace().skip_while(|&word| word != "dev").nth(1).map(str::to_owned)
}

/// A bond, bridge, VLAN or IPoIB partition rests on other interfaces.
fn with_lower(class: &Path, mut open: Vec<String>) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    while let Some(name) = open.pop() {
        if all.insert(name.clone()) {
            let entries = fs::read_dir(class.join(&name)).into_iter().flatten().flatten();
            open.extend(
                entries
                    .filter_map(|entry| Some(entry.file_name().to_str()?.strip_prefix("lower_")?.to_owned())),
            );
            open.extend(text(class.join(&name).join("parent")).lines().map(str::to_owned));
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_families_of_address_are_read() {
        let read = |value| parse_connection(value).map(|(client, server)| format!("{client} {server}"));
        assert_eq!(read("::ffff:10.0.0.9 5022 10.0.0.1 22").unwrap(), "10.0.0.9 10.0.0.1");
        assert_eq!(read("fe80::2%ib0 5022 fe80::1%ib0 22").unwrap(), "fe80::2 fe80::1");
        assert_eq!(read("UNKNOWN 65535 UNKNOWN 65535"), None);
    }

    #[test]
    fn a_vlan_on_a_bond_rests_on_its_members() {
        let class = tempfile::tempdir().unwrap();
        for folder in ["vlan7/lower_bond0", "bond0/lower_ib0.8001", "bond0/lower_ib1", "ib0.8001", "eno1"] {
            fs::create_dir_all(class.path().join(folder)).unwrap();
        }
        fs::write(class.path().join("ib0.8001/parent"), "ib0\n").unwrap();
        let found = with_lower(class.path(), vec!["vlan7".to_owned()]);
        assert_eq!(Vec::from_iter(found), ["bond0", "ib0", "ib0.8001", "ib1", "vlan7"]);
    }
}
