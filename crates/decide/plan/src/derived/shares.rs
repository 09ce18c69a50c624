//! A share's volume, its mounts and its file of exports.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use protocol::{Mount, Volume};
use spec::{Cluster, Export, Lvm, Share};

pub(crate) const EXPORTS_FOLDER: &str = "/etc/exports.d";

pub(crate) fn volume(lvm: &Lvm) -> Volume {
    Volume { group: lvm.group.clone(), name: lvm.volume.clone(), bytes: lvm.size }
}

/// Under any of the server's names and addresses.
pub(crate) fn is_mount_of(cluster: &Cluster, share: &Share, export: &Export, mount: &Mount) -> bool {
    let server = &cluster.nodes[export.server];
    let is_server = |host: &str| {
        host.split('.').next() == Some(server.name.as_str())
            || cluster.ports(server).any(|port| port.address.to_string() == host)
    };
    mount
        .source
        .split_once(':')
        .is_some_and(|(host, path)| is_server(host) && path.trim_end_matches('/') == share.path)
}

pub fn exports_file(share: &Share) -> String {
    format!("{EXPORTS_FOLDER}/beowright-{}.exports", share.name)
}

/// The clients in a file of exports that we wrote.
pub fn exported_clients(text: &str) -> Vec<Ipv4Net> {
    text.lines().filter_map(parse_export).map(|(_, client, _)| client).collect()
}

/// The path, the client, and what follows the opening bracket.
pub(crate) fn parse_export(line: &str) -> Option<(&str, Ipv4Net, &str)> {
    let (path, rest) = line.split_once(' ').filter(|_| line.starts_with('/'))?;
    let (client, options) = rest.split_once('(')?;
    let client = client.parse().ok().or_else(|| client.parse::<Ipv4Addr>().ok().map(Ipv4Net::from))?;
    Some((path, client, options))
}
