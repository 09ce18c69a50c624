use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::interfaces;
use crate::{
    Network, NetworkKind,
    fault::{Fault, Faults, Span, gather},
    field::{Field, Table, Text},
    suggest::{choose, one_of},
    values::Word,
};

const NAME: Word = Word { what: "a network's name", punctuation: "-_", max_length: 63 };

/// Few enough to compare each with every other.
const MAX_NETWORKS: usize = 256;

/// With names, subnets and interfaces only: the rest needs the nodes, which need these.
pub struct Networks {
    pub all: Vec<Network>,
    pub interface_spans: Vec<Option<Span>>,
    pub main: usize,
}

pub fn read(root: &Table) -> Result<Networks, Faults> {
    let fields = root.fields_of("networks")?;
    if let Some(extra) = fields.get(MAX_NETWORKS) {
        let message = format!("the file has more than {MAX_NETWORKS} networks, which is the limit");
        return Err(Fault::new(&extra.key.span, message, "list only those that the cluster uses").into());
    }
    let mut earlier = Vec::new();
    let read = gather(fields.iter().map(|field| network(field, &mut earlier)))?;
    let (all, interface_spans): (Vec<_>, _) = read.into_iter().unzip();
    let main = match (named_in(root, "ssh")?, fields.as_slice()) {
        (_, []) => {
            let help = "add [networks.cluster] with the nodes' subnet, as in subnet = \"192.168.0.0/24\"";
            Err(Fault::new(&root.span, "the file has no network", help))
        }
        (Some(name), _) => find(&all, &name),
        (None, [_]) => Ok(0),
        (None, [_, second, ..]) => Err(Fault::new(
            &second.key.span,
            "with several networks, `network` in [ssh] must say which carries SSH, Slurm and NFS",
            one_of(all.iter().map(|network| network.name.as_str())),
        )),
    }?;
    Ok(Networks { all, interface_spans, main })
}

/// The `network` of a table at the top level.
pub fn named_in<'a>(root: &Table<'a>, table: &str) -> Result<Option<Text<'a>>, Fault> {
    Ok(root.optional(table, |field| field.table()?.optional("network", Field::text))?.flatten())
}

pub fn find(networks: &[Network], name: &Text) -> Result<usize, Fault> {
    let names = networks.iter().map(|network| network.name.as_str());
    names.clone().position(|known| known == name.value).ok_or_else(|| {
        name.malformed(format!("unknown network {}", name.quoted()), choose(name.value, names))
    })
}

fn network(field: &Field, earlier: &mut Vec<(Ipv4Net, Span)>) -> Result<(Network, Option<Span>), Fault> {
    let name = NAME.check(&field.key)?;
    let table = field.table()?;
    let text = table.require("subnet", "\"192.168.0.0/24\"")?.text()?;
    let subnet = subnet(&text)?;
    if let Some((other, span)) =
        earlier.iter().find(|(other, _)| other.contains(&subnet) || subnet.contains(other))
    {
        let message = format!("the subnet {subnet} overlaps {other}");
        return Err(Fault::new(&text.span, message, "give each network its own addresses").against(span));
    }
    earlier.push((subnet, text.span));
    let (interface, span) = table.located("interface", |field| interfaces::name(&field.text()?))?.unzip();
    let kind = NetworkKind::Ethernet;
    Ok((
        Network { name, subnet, kind, interface, mtu: None, gateway: None, dns: Vec::new(), dhcp: None },
        span,
    ))
}

pub fn subnet(text: &Text) -> Result<Ipv4Net, Fault> {
    // Not ipnet's parser: it takes leading zeros, which other programs read as octal.
    let parse = || {
        let (address, prefix) = text.value.trim_matches(' ').split_once('/')?;
        Ipv4Net::new(address.parse().ok()?, prefix.parse().ok()?).ok()
    };
    let subnet = parse().ok_or_else(|| {
        let help = "write its first address and prefix length, as in \"192.168.0.0/24\"";
        text.malformed(format!("{} is not an IPv4 subnet", text.quoted()), help)
    })?;
    if subnet != subnet.trunc() {
        let help = format!("did you mean `{}`?", subnet.trunc());
        return Err(Fault::new(&text.span, format!("the subnet {subnet} has host bits set"), help));
    }
    Ok(subnet)
}

/// An address that a node can have on `network`.
pub fn address(text: &Text, network: &Network) -> Result<Ipv4Addr, Fault> {
    let Network { name, subnet, .. } = network;
    let address: Ipv4Addr = text.value.parse().map_err(|_| {
        let help =
            "write four numbers up to 255, without leading zeros or a prefix length, as in 10.0.0.[1-4]";
        text.malformed(format!("{} is not an IPv4 address", text.quoted()), help)
    })?;
    // A point-to-point subnet has no network or broadcast address.
    let has_ends = subnet.prefix_len() < 31;
    let why = if address.is_loopback() {
        "is a loopback address, which other nodes cannot reach".to_owned()
    } else if address.is_multicast() || address.is_unspecified() || address.is_broadcast() {
        "cannot belong to one machine".to_owned()
    } else if !subnet.contains(&address) {
        format!("is outside {subnet}, the subnet of `{name}`")
    } else if has_ends && address == subnet.network() {
        format!("is the network address of {subnet}")
    } else if has_ends && address == subnet.broadcast() {
        format!("is the broadcast address of {subnet}")
    } else {
        return Ok(address);
    };
    let help = format!("write the address that the node has on `{name}`, or correct that network's subnet");
    Err(Fault::new(&text.span, format!("{address} {why}"), help))
}
