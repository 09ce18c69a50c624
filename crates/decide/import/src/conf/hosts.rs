//! The machines behind the nodes and the controller: their names and addresses.

use std::{collections::HashSet, net::Ipv4Addr};

use ipnet::Ipv4Net;
use slurm::{Conf, ConfNode};

use super::{
    controllers::{self, Controller},
    ledger::Ledger,
};
use crate::{Companions, Error, names, subnet};

pub type Lookup<'a> = dyn Fn(&str) -> Option<Ipv4Addr> + 'a;

pub struct Host<'a> {
    /// In `slurm.conf`.
    pub old_name: &'a str,
    pub name: String,
    /// `None` for a machine that runs no jobs.
    pub node: Option<&'a ConfNode>,
    pub address: Option<Ipv4Addr>,
    pub is_controller: bool,
    /// Its position among the visits.
    pub visit: Option<usize>,
    /// Its own, where it was visited and reads them.
    pub files: Option<&'a Companions>,
}

/// A machine that `init` has logged in to.
pub struct Visit<'a> {
    pub hostname: &'a str,
    /// On the network that Slurm seems to use.
    pub address: Ipv4Addr,
    pub all_addresses: Vec<Ipv4Addr>,
    pub files: &'a Companions,
}

impl Host<'_> {
    pub fn roles(&self) -> &'static [&'static str] {
        match (self.is_controller, self.node) {
            (true, Some(_)) => &["controller", "compute"],
            (true, None) => &["controller"],
            (false, Some(_)) => &[],
            (false, None) => &["login"],
        }
    }
}

/// All hosts in written order, but with the standby after the primary, and the subnet that their addresses suggest.
pub fn find<'a>(
    conf: &'a Conf,
    visits: &[Visit<'a>],
    lookup: &Lookup,
    ledger: &mut Ledger,
) -> Result<(Vec<Host<'a>>, Option<Ipv4Net>), Error> {
    let lacks = |what| Error::Input(format!("this slurm.conf has no {what}; is it the whole file?"));
    let controllers = controllers::written(conf);
    if controllers.is_empty() {
        return Err(lacks("SlurmctldHost or ControlMachine"));
    }
    if conf.nodes().is_empty() {
        return Err(lacks("NodeName line"));
    }
    let host = |node: &'a ConfNode| Host {
        old_name: &node.name,
        name: String::new(),
        node: Some(node),
        address: resolve([node.get("NodeAddr"), node.get("NodeHostname"), Some(&node.name)], lookup),
        is_controller: false,
        visit: None,
        files: None,
    };
    let mut hosts: Vec<Host> = conf.nodes().iter().map(host).collect();
    let kept =
        add_controllers(&mut hosts, &controllers, controllers::shared_state(conf).is_some(), lookup, ledger);
    add_visits(&mut hosts, conf, visits, ledger);
    rename(&mut hosts, visits, ledger);
    let subnet = keep_one_network(&mut hosts, ledger);

    for (controller, host) in kept.into_iter().zip(hosts.iter().filter(|host| host.is_controller)) {
        controller.carry(resolve([controller.address], lookup), host.address, ledger);
    }
    hosts.iter().for_each(|host| account_for_node(host, lookup, ledger));
    Ok((hosts, subnet))
}

/// The first of these addresses or names that leads to a usable address.
pub fn resolve<'a>(hosts: impl IntoIterator<Item = Option<&'a str>>, lookup: &Lookup) -> Option<Ipv4Addr> {
    let mut addresses =
        hosts.into_iter().flatten().filter_map(|host| host.parse().ok().or_else(|| lookup(host)));
    addresses.find(|&address| subnet::is_usable(address))
}

pub fn same_host(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
        || names::short(a).zip(names::short(b)).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))
}

/// Marks the nodes that are controllers, or else adds hosts for them. Returns those that keep the role.
fn add_controllers<'a, 'c>(
    hosts: &mut Vec<Host<'a>>,
    controllers: &'c [Controller<'a>],
    can_share_state: bool,
    lookup: &Lookup,
    ledger: &mut Ledger,
) -> Vec<&'c Controller<'a>> {
    let mut kept = Vec::new();
    for controller in controllers {
        if kept.len() == 2 {
            controller.list("a cluster has at most one standby", ledger);
            continue;
        }
        let address = resolve([controller.address, Some(controller.name)], lookup);
        let is_the_only_machine = controller.name == "localhost" && address.is_none() && hosts.len() == 1;
        let found = position(hosts, controller.name, address).or(is_the_only_machine.then_some(0));
        // A cluster file takes its first controller for the primary.
        let earliest = hosts.iter().position(|host| host.is_controller).map_or(0, |primary| primary + 1);
        if found.is_some_and(|at| hosts[at].is_controller) {
            controller.list("it is the primary's machine", ledger);
        } else if !kept.is_empty() && !can_share_state {
            controller.list("a standby needs a StateSaveLocation on shared storage", ledger);
        } else {
            let new = Host {
                old_name: controller.name,
                name: String::new(),
                node: None,
                address,
                is_controller: true,
                visit: None,
                files: None,
            };
            let host = found.map_or(new, |at| hosts.remove(at));
            let at = found.map_or(earliest, |at| at.max(earliest.saturating_sub(1)));
            hosts.insert(at, Host { address: host.address.or(address), is_controller: true, ..host });
            kept.push(controller);
        }
    }
    kept
}

/// Finds each visited machine among the hosts. One that `slurm.conf` does not name only submits jobs.
fn add_visits<'a>(hosts: &mut Vec<Host<'a>>, conf: &Conf, visits: &[Visit<'a>], ledger: &mut Ledger) {
    let is_configless = super::configless::is_on(conf);
    let named = hosts.len();
    for (index, visit) in visits.iter().enumerate() {
        let by_address = || {
            hosts.iter().position(|host| host.address.is_some_and(|own| visit.all_addresses.contains(&own)))
        };
        let found =
            position(hosts, visit.hostname, None).filter(|&at| hosts[at].visit.is_none()).or_else(by_address);
        let at = found.unwrap_or_else(|| {
            let old_name = names::short(visit.hostname).unwrap_or(visit.hostname);
            hosts.push(Host {
                old_name,
                name: String::new(),
                node: None,
                address: None,
                is_controller: false,
                visit: None,
                files: None,
            });
            hosts.len() - 1
        });
        let host = &mut hosts[at];
        host.visit = Some(index);
        host.files = Some(visit.files).filter(|_| !is_configless);
        host.address = host.address.or(Some(visit.address));
    }
    if hosts.len() > named {
        let others = nodeset::fold(hosts[named..].iter().map(|host| host.old_name));
        ledger.note(format!("slurm.conf does not name {others}, which get the role \"login\""));
    }
}

fn position(hosts: &[Host], name: &str, address: Option<Ipv4Addr>) -> Option<usize> {
    let has_the_name = |host: &Host| {
        let hostname = host.node.and_then(|node| node.get("NodeHostname"));
        same_host(hostname.unwrap_or(host.old_name), name) || same_host(host.old_name, name)
    };
    let has_the_address = |host: &Host| address.is_some() && host.address == address;
    hosts.iter().position(has_the_name).or_else(|| hosts.iter().position(has_the_address))
}

fn rename(hosts: &mut [Host], visits: &[Visit], ledger: &mut Ledger) {
    let wishes: Vec<&str> = (hosts.iter())
        .map(|host| match host.visit {
            Some(at) if names::short(host.old_name).is_none() => visits[at].hostname,
            _ => host.old_name,
        })
        .collect();
    hosts.iter_mut().zip(names::distinct(&wishes)).for_each(|(host, name)| host.name = name);
    let renamed = || hosts.iter().filter(|host| host.name != host.old_name);
    if renamed().next().is_some() {
        ledger.note(format!(
            "{} became {}, as a node's name must be a short host name of its own; \
             jobs on a renamed node have to end before `apply`, and a topology.conf needs the new names",
            nodeset::fold(renamed().map(|host| host.old_name)),
            nodeset::fold(renamed().map(|host| &host.name)),
        ));
    }
}

/// Drops the addresses that one cluster file could not hold together.
fn keep_one_network(hosts: &mut [Host], ledger: &mut Ledger) -> Option<Ipv4Net> {
    let subnet = subnet::around_most(&hosts.iter().filter_map(|host| host.address).collect::<Vec<_>>());
    let mut taken = HashSet::new();
    let (mut unknown, mut outside, mut repeated) = (Vec::new(), Vec::new(), Vec::new());
    for host in hosts {
        let fault = match host.address {
            None => &mut unknown,
            Some(address) if !subnet.is_some_and(|subnet| subnet::has_host(subnet, address)) => &mut outside,
            Some(address) if !taken.insert(address) => &mut repeated,
            Some(_) => continue,
        };
        fault.push(host.name.clone());
        host.address = None;
    }
    for (names, why) in [
        (unknown, "none was found, apart from loopback ones"),
        (outside, "what was found is on another network than the other nodes"),
        (repeated, "what was found belongs to another node too"),
    ] {
        if !names.is_empty() {
            ledger.note(format!("fill in `addresses` for {}: {why}", nodeset::fold(names)));
        }
    }
    subnet
}

fn account_for_node(host: &Host, lookup: &Lookup, ledger: &mut Ledger) {
    let Some(node) = host.node else { return };
    ledger.carry(node.settings.head());
    if let Some(setting) = node.settings.find("NodeHostname") {
        if node.get("NodeHostname").is_some_and(|hostname| same_host(hostname, &host.name)) {
            ledger.carry(setting);
        } else {
            ledger.list(setting, "`apply` gives each machine its node's name as host name");
        }
    }
    if let Some(setting) = node.settings.find("NodeAddr") {
        let written = node.get("NodeAddr");
        if written == Some(&host.name)
            || (host.address.is_some() && resolve([written], lookup) == host.address)
        {
            ledger.carry(setting);
        } else {
            ledger.list(
                setting,
                "it does not give each node an IPv4 address of its own on the cluster's network",
            );
        }
    }
}
