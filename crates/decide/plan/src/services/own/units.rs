//! The units whose restart or stop may harm jobs or logins. Names are without the ending `.service`.

use platform::Platform;

use crate::services::shares::NFS_SERVER;

/// Their restart takes addresses or RDMA devices away for a while.
const NETWORK: [&str; 6] =
    ["networking", "network", "systemd-networkd", "NetworkManager", "network-manager", "openibd"];
const FIREWALLS: [&str; 6] = ["nftables", "iptables", "netfilter-persistent", "firewalld", "ufw", "ferm"];

pub fn is_network(unit: &str) -> bool {
    NETWORK.contains(&unit) || unit.starts_with("ifup@")
}

pub fn is_file_server(unit: &str) -> bool {
    unit == NFS_SERVER
}

pub fn is_sshd(unit: &str, platform: &Platform) -> bool {
    unit == platform.units.sshd
}

pub fn bars_logins(unit: &str, platform: &Platform) -> bool {
    is_network(unit) || FIREWALLS.contains(&unit) || is_sshd(unit.trim_end_matches(".socket"), platform)
}

/// For a unit that has a second name.
pub fn usual_name<'a>(unit: &'a str, platform: &Platform) -> &'a str {
    match unit {
        "ssh" | "sshd" => platform.units.sshd,
        "chrony" | "chronyd" => platform.units.chrony,
        "nfs-kernel-server" | "nfs" => NFS_SERVER,
        "mysql" | "mysqld" => "mariadb",
        _ => unit,
    }
}
