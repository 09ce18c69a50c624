//! Who may mount a share. NFS believes whichever uid a client claims, so the list of addresses is its only lock.

use std::{collections::BTreeSet, net::Ipv4Addr};

use askama::Template;
use ipnet::{Ipv4AddrRange, Ipv4Net};
use spec::{Export, Share};

use crate::{
    context::Context,
    derived::shares::{exported_clients, exports_file, parse_export},
    template::render,
};

/// A full block of 16 addresses or more is one line, since mountd searches the list for each client.
const SMALLEST_BLOCK: u8 = 28;

/// One client a line, so that a plan shows who comes and goes. A path is never left without a client, which
/// would stand for everybody.
pub(crate) fn lines(at: &Context, path: &str, export: &Export, only_mounted: bool) -> String {
    let clients =
        at.site.node_addresses(at.cluster).map(Ipv4Net::from).chain(export.guests.iter().copied()).collect();
    let clients = Ipv4Net::aggregate(&clients).into_iter().flat_map(words).collect();
    render(Exports { path, clients, only_mounted })
}

fn words(block: Ipv4Net) -> Vec<String> {
    match block.prefix_len() {
        ..=SMALLEST_BLOCK => vec![block.to_string()],
        _ => Ipv4AddrRange::new(block.network(), block.broadcast())
            .map(|address| address.to_string())
            .collect(),
    }
}

/// The export of a share that has lost its `server`, less the nodes that left while this node was away.
/// `None` where it lists none of them. Every other line stays as it is.
pub(crate) fn without_former_nodes(at: &Context, share: &Share) -> Option<String> {
    let text = at.facts()?.paths.content(&exports_file(share))?.text();
    let present = at.site.node_addresses(at.cluster).collect();
    let gone = &at.site.roster.exported_to - &present;
    let mended = |line: &str| match parse_export(line).filter(|(_, client, _)| holds_any(*client, &gone)) {
        Some((path, client, options)) => {
            let clients = without(client, &gone).into_iter().flat_map(words);
            clients.map(|client| format!("{path} {client}({options}\n")).collect()
        }
        None => format!("{line}\n"),
    };
    let is_due = exported_clients(&text).into_iter().any(|client| holds_any(client, &gone));
    is_due.then(|| text.lines().map(mended).collect())
}

fn holds_any(block: Ipv4Net, addresses: &BTreeSet<Ipv4Addr>) -> bool {
    addresses.range(block.network()..=block.broadcast()).next().is_some()
}

fn without(block: Ipv4Net, gone: &BTreeSet<Ipv4Addr>) -> Vec<Ipv4Net> {
    if !holds_any(block, gone) {
        return vec![block];
    }
    // A single address has no halves.
    let halves = block.subnets(block.prefix_len() + 1).into_iter().flatten();
    halves.flat_map(|half| without(half, gone)).collect()
}

#[derive(Template)]
#[template(path = "etc/exports.d/beowright-SHARE.exports", escape = "none")]
struct Exports<'a> {
    path: &'a str,
    clients: Vec<String>,
    only_mounted: bool,
}
