//! The keys of a network that rest on its nodes: `kind`, `mtu`, `gateway`, `dns` and `dhcp`.

use std::net::Ipv4Addr;

use protocol::rdma::{IpoibMode, MAX_DATAGRAM_MTU, RoceVersion};

use super::{interfaces, networks, nodes::Nodes, notes::Notes};
use crate::{
    Dhcp, Gateway, Nat, Network, NetworkKind, Node,
    fault::{Fault, Faults, Span, gather},
    field::{Field, Table, Text},
    layout::{IPOIB_MODES, MTUS, NETWORK_KINDS, ROCE_VERSIONS},
};

/// A node's place on one network.
#[derive(Clone, Copy)]
struct Member<'a> {
    node: usize,
    address: Ipv4Addr,
    interface: Option<&'a str>,
}

/// Completes the networks that `networks::read` began.
pub fn read(
    root: &Table,
    networks: &networks::Networks,
    nodes: &Nodes,
    notes: &mut Notes,
) -> Result<Vec<Network>, Faults> {
    let mut members = vec![Vec::new(); networks.all.len()];
    for (index, node) in nodes.all.iter().enumerate() {
        for (network, address, interface) in ports(node, networks) {
            members[network].push(Member { node: index, address, interface });
        }
    }
    let mut first_gateway: Option<Span> = None;
    let fields = root.fields_of("networks")?;
    gather(fields.iter().zip(&networks.all).zip(&members).map(|((field, network), members)| {
        let table = field.table()?;
        let network = Reader { network, members, networks, nodes }.complete(&table, notes)?;
        if let Some(field) = table.get("gateway").filter(|_| network.gateway.is_some())
            && let Some(first) = first_gateway.replace(field.key.span.clone())
        {
            let help = "keep the one that leads to the internet; a node has one default route";
            return Err(Fault::new(&field.key.span, "two networks have a `gateway`", help)
                .against(&first)
                .into());
        }
        Ok::<_, Faults>(network)
    }))
}

fn ports<'a>(
    node: &'a Node,
    networks: &'a networks::Networks,
) -> impl Iterator<Item = (usize, Ipv4Addr, Option<&'a str>)> {
    let addresses = [(networks.main, node.address)].into_iter().chain(node.other_addresses.iter().copied());
    addresses.map(|(network, address)| (network, address, node.interface(network, &networks.all[network])))
}

struct Reader<'a> {
    network: &'a Network,
    members: &'a [Member<'a>],
    networks: &'a networks::Networks,
    nodes: &'a Nodes,
}

impl Reader<'_> {
    fn complete(&self, table: &Table, notes: &mut Notes) -> Result<Network, Faults> {
        let mut faults = Faults::default();
        let kind = faults.keep(self.kind(table));
        let mtu = faults.keep(table.optional("mtu", |field| field.number(&MTUS)));
        let dns = faults.keep(table.optional("dns", name_servers));
        let gateway = faults.keep(table.optional("gateway", |field| self.gateway(field)));
        let router = gateway.as_ref().and_then(Option::as_ref);
        let dhcp = faults.keep(table.optional("dhcp", |field| self.dhcp(&field.text()?, router)));
        let (Some(kind), Some(mtu), Some(dns), Some(gateway), Some(dhcp)) = (kind, mtu, dns, gateway, dhcp)
        else {
            return Err(faults);
        };
        let bare = Network { kind, ..self.network.clone() };
        if self.is_managed() {
            return Ok(Network { mtu, gateway, dns: dns.unwrap_or_default(), dhcp: dhcp.flatten(), ..bare });
        }
        let lacks = if bare.interface.is_some() { "nodes" } else { "`interface`" };
        notes.unmanaged(
            &format!("[networks.{}]", bare.name),
            lacks,
            table,
            &["mtu", "gateway", "dns", "dhcp"],
        );
        Ok(bare)
    }

    fn is_managed(&self) -> bool {
        self.members.iter().any(|member| member.interface.is_some())
    }

    fn kind(&self, table: &Table) -> Result<NetworkKind, Fault> {
        let modes = [IpoibMode::Connected, IpoibMode::Datagram];
        let mode = table.optional("mode", |field| field.choice(IPOIB_MODES, modes))?;
        let version = table.optional("version", |field| field.number(&ROCE_VERSIONS))?;
        let version = version.map(|number| if number == 1 { RoceVersion::V1 } else { RoceVersion::V2 });
        let kinds = [
            NetworkKind::Ethernet,
            NetworkKind::Thunderbolt,
            NetworkKind::Ipoib(mode),
            NetworkKind::Roce(version),
        ];
        let kind = table.optional("kind", |field| field.choice(NETWORK_KINDS, kinds))?;
        for (key, owner, name) in [("mode", kinds[2], "ipoib"), ("version", kinds[3], "roce")] {
            if let Some(field) = table.get(key).filter(|_| kind != Some(owner)) {
                let help = format!("add kind = \"{name}\", or remove it");
                return Err(Fault::new(
                    &field.key.span,
                    format!("`{key}` is for networks of the kind `{name}`"),
                    help,
                ));
            }
        }
        if let Some(field) = table.get("mtu").filter(|_| mode == Some(IpoibMode::Datagram))
            && field.number(&MTUS).is_ok_and(|mtu| mtu > MAX_DATAGRAM_MTU)
        {
            let message = format!("in datagram mode, the MTU is {MAX_DATAGRAM_MTU} at most");
            return Err(Fault::new(&field.span(), message, "lower it, or use mode = \"connected\""));
        }
        Ok(kind.unwrap_or_else(|| self.kind_by_name()))
    }

    fn kind_by_name(&self) -> NetworkKind {
        let mut names = self.members.iter().filter_map(|member| member.interface);
        let is_thunderbolt = |name: &str| name.starts_with("thunderbolt");
        let named =
            self.network.interface.as_deref().is_some_and(is_thunderbolt) || names.any(is_thunderbolt);
        if named { NetworkKind::Thunderbolt } else { NetworkKind::Ethernet }
    }

    fn gateway(&self, field: &Field) -> Result<Gateway, Fault> {
        if let Ok(table) = field.table() {
            return self.nat(&table);
        }
        let help = || {
            let subnet = self.network.subnet;
            format!("write a router's address in {subnet}, or {{ node = \"NAME\", uplink = \"INTERFACE\" }}")
        };
        let text = field.text().map_err(|fault| Fault { help: help(), ..fault })?;
        text.pasted().map_or(Ok(()), Err)?;
        let address =
            networks::address(&text, self.network).map_err(|fault| Fault { help: help(), ..fault })?;
        if let Some(owner) = self.members.iter().find(|member| member.address == address) {
            let name = &self.nodes.all[owner.node].name;
            let help = format!(
                "to route through it, write gateway = {{ node = \"{name}\", uplink = \"INTERFACE\" }}"
            );
            return Err(Fault::new(
                &text.span,
                format!("{address} is the address of the node `{name}`"),
                help,
            ));
        }
        Ok(Gateway { address, nat: None })
    }

    fn nat(&self, table: &Table) -> Result<Gateway, Fault> {
        let name = table.require("node", "\"head\"")?.text()?;
        let written = table.require("uplink", "\"eth1\"")?.text()?;
        let (node, uplink) = (self.nodes.find(&name)?, interfaces::name(&written)?);
        let lacks = |what: &str, key: &str| {
            let message = format!("the gateway {} has no {what} on `{}`", name.quoted(), self.network.name);
            Fault::new(&name.span, message, format!("add that network to the node's `{key}`"))
        };
        let member = self.members.iter().find(|member| member.node == node);
        let member = member.ok_or_else(|| lacks("address", "addresses"))?;
        if member.interface.is_none() && self.is_managed() {
            return Err(lacks("interface", "interfaces"));
        }
        let mut ports = ports(&self.nodes.all[node], self.networks);
        if let Some((network, ..)) = ports.find(|(.., interface)| *interface == Some(&uplink)) {
            let network = &self.networks.all[network].name;
            let message = format!("`{uplink}` cannot be the uplink: {} has `{network}` on it", name.quoted());
            return Err(Fault::new(&written.span, message, "name the interface that leads to the internet"));
        }
        Ok(Gateway { address: member.address, nat: Some(Nat { node, uplink }) })
    }

    /// `None` where no node can serve it.
    fn dhcp(&self, text: &Text, gateway: Option<&Gateway>) -> Result<Option<Dhcp>, Fault> {
        let subnet = self.network.subnet;
        let help =
            || format!("write the first and the last address of a free part of {subnet}, as \"FIRST-LAST\"");
        let Some((first, last)) = text.value.split_once(['-', '–']) else {
            return Err(text.malformed(format!("{} is not a range of addresses", text.quoted()), help()));
        };
        let end = |part: &str| {
            let part = Text { value: part.trim(), span: text.span.clone() };
            networks::address(&part, self.network).map_err(|fault| Fault { help: help(), ..fault })
        };
        let (first, last) = (end(first)?, end(last)?);
        if first > last {
            return Err(Fault::new(
                &text.span,
                "the range runs backwards",
                format!("write \"{last}-{first}\""),
            ));
        }
        let inside = |address: &Ipv4Addr| (first..=last).contains(address);
        let holds = |address, owner: &str| {
            let message = format!("the DHCP range holds {address}, the address of {owner}");
            Fault::new(&text.span, message, "move the range clear of the nodes and the gateway")
        };
        if let Some(member) = self.members.iter().find(|member| inside(&member.address)) {
            return Err(holds(member.address, &format!("`{}`", self.nodes.all[member.node].name)));
        }
        if let Some(gateway) = gateway.filter(|gateway| inside(&gateway.address)) {
            return Err(holds(gateway.address, "the gateway"));
        }
        let able =
            || self.members.iter().filter(|member| member.interface.is_some()).map(|member| member.node);
        let server = gateway.and_then(|gateway| Some(gateway.nat.as_ref()?.node));
        let server =
            server.or_else(|| able().find(|&node| node == self.nodes.controller)).or_else(|| able().next());
        Ok(server.map(|server| Dhcp { first, last, server }))
    }
}

/// In written order, each once.
fn name_servers(field: &Field) -> Result<Vec<Ipv4Addr>, Fault> {
    const HELP: &str =
        r#"give each name server's address its own quotes, as in ["192.0.2.53", "192.0.2.54"]"#;
    let mut seen = std::collections::HashSet::new();
    let mut servers = Vec::new();
    for text in field.texts()? {
        let address = text.value.trim_matches(' ').parse::<Ipv4Addr>();
        let address =
            address.map_err(|_| text.malformed(format!("{} is not an IPv4 address", text.quoted()), HELP))?;
        if address.is_multicast() || address.is_unspecified() || address.is_broadcast() {
            return Err(Fault::new(&text.span, format!("{address} cannot be a name server"), HELP));
        }
        if seen.insert(address) {
            servers.push(address);
        }
    }
    Ok(servers)
}
