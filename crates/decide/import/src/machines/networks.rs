//! The networks that all machines are on.

use std::{collections::HashSet, net::Ipv4Addr};

use ipnet::Ipv4Net;
use protocol::Problem;

use super::Machine;
use crate::{
    Error,
    file::{Network, table_name},
    subnet,
};

/// How the interfaces of container bridges, VM bridges and VPNs begin.
const NOT_FOR_A_CLUSTER: &str =
    "br- cali cni docker flannel lxcbr lxdbr incusbr podman tailscale tun vboxnet virbr vmnet wg zt";

pub struct Shared {
    pub network: Network,
    /// One for each machine.
    pub addresses: Vec<Ipv4Addr>,
}

/// Never empty. The first is to carry SSH, Slurm and MPI.
pub fn shared(machines: &[Machine], notes: &mut Vec<String>) -> Result<Vec<Shared>, Error> {
    let mut found: Vec<(&str, Ipv4Net, Vec<Ipv4Addr>)> = Vec::new();
    for (interface, own) in candidates(&machines[0]) {
        let subnet = own.trunc();
        let overlaps = found.iter().any(|(_, other, _)| other.contains(&subnet) || subnet.contains(other));
        // An address alone in its /32 tells nothing about the network around it.
        if !overlaps && subnet.prefix_len() < 32 {
            found.extend(addresses_on(subnet, machines).map(|addresses| (interface, subnet, addresses)));
        }
    }
    if found.is_empty() {
        return Ok(vec![routed(machines, notes)?]);
    }
    found.sort_by_key(|(interface, subnet, addresses)| {
        let typed = machines.iter().zip(addresses).filter(|(machine, address)| is_typed(machine, **address));
        (std::cmp::Reverse(typed.count()), interface.starts_with("ib"), !subnet.addr().is_private())
    });
    if let [(_, main, _), _, ..] = &found[..] {
        notes.push(format!(
            "the machines share {} networks; SSH, Slurm and MPI will use {main}, as `network` under [ssh] says",
            found.len()
        ));
    }
    let mut taken = HashSet::new();
    let named = found.into_iter().enumerate().map(|(index, (interface, subnet, addresses))| {
        let name = table_name(if index == 0 { "cluster" } else { interface }, &mut taken);
        let comment = format!("Every machine is on it; {} through {interface}.", machines[0].host());
        Shared { network: Network { name, subnet: Some(subnet), comment }, addresses }
    });
    Ok(named.collect())
}

fn is_typed(machine: &Machine, address: Ipv4Addr) -> bool {
    machine.host().parse() == Ok(address)
}

/// The addresses by which other machines might reach this one; the one that the user typed first.
fn candidates(machine: &Machine) -> Vec<(&str, Ipv4Net)> {
    let plausible = |(interface, own): &&(String, Ipv4Net)| {
        let is_virtual =
            interface == "lo" || NOT_FOR_A_CLUSTER.split(' ').any(|start| interface.starts_with(start));
        subnet::is_usable(own.addr())
            && (is_typed(machine, own.addr()) || !(is_virtual || own.addr().is_link_local()))
    };
    let mut found: Vec<_> =
        machine.addresses.iter().filter(plausible).map(|(name, own)| (&**name, *own)).collect();
    found.sort_by_key(|(_, own)| !is_typed(machine, own.addr()));
    found
}

/// Equal addresses betray a private network that each machine has to itself, as VMs behind NAT do.
fn addresses_on(subnet: Ipv4Net, machines: &[Machine]) -> Option<Vec<Ipv4Addr>> {
    let address_of = |machine| {
        let mut own = candidates(machine).into_iter().map(|(_, own)| own);
        own.find(|own| own.trunc() == subnet && subnet::has_host(subnet, own.addr())).map(|own| own.addr())
    };
    machines.iter().map(address_of).collect::<Option<Vec<_>>>().filter(|addresses| are_distinct(addresses))
}

fn are_distinct(addresses: &[Ipv4Addr]) -> bool {
    addresses.iter().collect::<HashSet<_>>().len() == addresses.len()
}

/// For machines with a router between them, as in several racks or a cloud.
fn routed(machines: &[Machine], notes: &mut Vec<String>) -> Result<Shared, Error> {
    let first_of = |machine| candidates(machine).first().map(|(_, own)| own.addr());
    let addresses = machines.iter().map(first_of).collect::<Option<Vec<_>>>();
    let addresses = addresses.filter(|addresses| are_distinct(addresses)).ok_or_else(|| apart(machines))?;
    let subnet = subnet::around(&addresses).ok_or_else(|| apart(machines))?;
    notes.push(format!(
        "the machines share no subnet, so {subnet} is a guess; they must reach each other in it"
    ));
    let network =
        Network { name: "cluster".to_owned(), subnet: Some(subnet), comment: subnet::GUESSED.to_owned() };
    Ok(Shared { network, addresses })
}

fn apart(machines: &[Machine]) -> Error {
    const MOST_SHOWN: usize = 10;
    let mut lines = vec!["the machines share no IPv4 network on which each has its own address".to_owned()];
    for machine in machines.iter().take(MOST_SHOWN) {
        let own: Vec<String> = candidates(machine).iter().map(|(_, own)| own.to_string()).collect();
        let own = if own.is_empty() { "none".to_owned() } else { own.join(", ") };
        lines.push(format!("{}: {own}", machine.host().escape_debug()));
    }
    Error::Refused(Problem::new(lines.join("\n  "), "put them on one subnet, and name each machine once"))
}
