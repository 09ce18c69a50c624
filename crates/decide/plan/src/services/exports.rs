//! Who may mount a share. NFS believes whichever uid a client claims, so the list of addresses is its only lock.

use std::net::Ipv4Addr;

use askama::Template;
use ipnet::{Ipv4AddrRange, Ipv4Net};
use spec::Export;

use crate::{context::Context, template::render};

/// A full block of 16 addresses or more is one line, since mountd searches the list for each client.
const SMALLEST_BLOCK: u8 = 28;

/// One client a line, so that a plan shows who comes and goes. A path is never left without a client, which
/// would stand for everybody.
pub(crate) fn lines(at: &Context, path: &str, export: &Export, only_mounted: bool) -> String {
    let clients = node_addresses(at).map(Ipv4Net::from).chain(export.guests.iter().copied()).collect();
    let words = |block: Ipv4Net| match block.prefix_len() {
        ..=SMALLEST_BLOCK => vec![block.to_string()],
        _ => Ipv4AddrRange::new(block.network(), block.broadcast())
            .map(|address| address.to_string())
            .collect(),
    };
    let clients = Ipv4Net::aggregate(&clients).into_iter().flat_map(words).collect();
    render(Exports { path, clients, only_mounted })
}

/// Each address from which a node may come.
fn node_addresses<'a>(at: &'a Context) -> impl Iterator<Item = Ipv4Addr> + 'a {
    let nodes = at.cluster.nodes.iter().zip(at.site.members()).zip(&at.site.profiles);
    nodes.flat_map(|((node, member), profile)| {
        // One that is to move and is off now will boot at its old address.
        let former = member.former.filter(|_| profile.is_none());
        at.cluster.ports(node).map(|port| port.address).chain(former).chain(member.aliases.iter().copied())
    })
}

#[derive(Template)]
#[template(path = "etc/exports.d/beowright-SHARE.exports", escape = "none")]
struct Exports<'a> {
    path: &'a str,
    clients: Vec<String>,
    only_mounted: bool,
}
