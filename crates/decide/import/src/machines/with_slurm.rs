//! From machines on which Slurm is set up: its files say what the cluster is, and the machines add the rest.

use std::{net::Ipv4Addr, path::Path};

use super::{
    Machine, common,
    networks::{self, Shared},
    ssh_user,
};
use crate::{
    Companions, Draft, Error, SlurmFiles, SshSettings,
    conf::{self, Lookup, Visit, same_host},
    file::{ClusterFile, table_name},
    subnet,
};

/// So many nodes are looked up to learn which network Slurm uses.
const NODES_TRIED: usize = 10;

pub struct SlurmMachine {
    pub machine: Machine,
    /// Its own, which may differ from the controller's.
    pub files: Companions,
}

/// `files` are the controller's, and `addresses` looks up a host name as the controller does.
pub fn from_slurm_machines(
    files: &SlurmFiles,
    visited: &[SlurmMachine],
    ssh: &SshSettings,
    addresses: &dyn Fn(&str) -> Option<Ipv4Addr>,
) -> Result<Draft, Error> {
    let machines: Vec<_> = visited.iter().map(|visited| visited.machine.clone()).collect();
    if machines.is_empty() {
        return Err(Error::Input("there are no machines to describe; name at least one".to_owned()));
    }
    let shared = networks::shared(&machines, &mut Vec::new())?;
    let visits = visits(files, visited, &shared[0], addresses);
    let lookup = |name: &str| {
        // In the controller's file, `localhost` is the controller.
        let is_it = |(visit, machine): &(&Visit, &Machine)| {
            same_host(visit.hostname, name)
                || (name == "localhost" && (machine.runs_controller || visits.len() == 1))
        };
        let visit = || visits.iter().zip(&machines).find(is_it).map(|(visit, _)| visit);
        addresses(name).filter(|&address| subnet::is_usable(address)).or_else(|| Some(visit()?.address))
    };
    let (mut file, positions) = conf::describe(files, &visits, &lookup)?;
    for (group, &at) in file.groups.iter_mut().zip(&positions) {
        let typed = at.map(|at| machines[at].host());
        let is_its_address =
            |typed: &&str| typed.parse::<Ipv4Addr>().is_ok_and(|address| group.addresses[0] == [address]);
        group.ssh_hosts =
            typed.filter(|typed| !is_its_address(typed)).map(str::to_owned).into_iter().collect();
    }
    settle_subnet(&mut file, &machines);
    match positions.iter().copied().collect::<Option<Vec<_>>>() {
        Some(positions) => add_networks(&mut file, shared, &positions),
        None => {
            let unasked = file.groups.iter().zip(&positions).filter(|(_, at)| at.is_none());
            let names = nodeset::fold(unasked.flat_map(|(group, _)| &group.names));
            file.notes.push(format!(
                "slurm.conf also names {names}, which you did not, so their own files were not read"
            ));
        }
    }
    add_users_and_shares(&mut file, &machines);
    file.slurm_prefix = super::slurm_prefix(&machines, &mut file.notes);
    let ssh = SshSettings { user: ssh_user(&machines, ssh)?, config: ssh.config.clone() };
    ClusterFile { origin: "from machines with Slurm", ssh, ..file }.joined().into_draft()
}

fn visits<'a>(
    files: &SlurmFiles,
    visited: &'a [SlurmMachine],
    likeliest: &Shared,
    addresses: &Lookup,
) -> Vec<Visit<'a>> {
    let names =
        files.conf.nodes().iter().take(NODES_TRIED).map(|node| node.get("NodeAddr").unwrap_or(&node.name));
    let mut found = names.filter_map(|name| name.parse().ok().or_else(|| addresses(name)));
    let known = found.find(|&address| subnet::is_usable(address));
    let visit = |(SlurmMachine { machine, files }, &likeliest): (&'a SlurmMachine, &Ipv4Addr)| {
        let own = machine.addresses.iter().map(|(_, own)| own.addr());
        let all_addresses: Vec<_> = own.filter(|&address| subnet::is_usable(address)).collect();
        let nearest = known.and_then(|known| {
            all_addresses.iter().copied().min_by_key(|own| own.to_bits() ^ known.to_bits())
        });
        Visit { hostname: &machine.hostname, address: nearest.unwrap_or(likeliest), all_addresses, files }
    };
    visited.iter().zip(&likeliest.addresses).map(visit).collect()
}

/// Replaces the guess with a machine's own subnet, if that holds every node.
fn settle_subnet(file: &mut ClusterFile, machines: &[Machine]) {
    let all: Vec<_> = file.groups.iter().flat_map(|group| &group.addresses[0]).collect();
    let mut subnets = machines.iter().flat_map(|machine| &machine.addresses).map(|(_, own)| own.trunc());
    let holds_all = |own| !all.is_empty() && all.iter().all(|&&address| subnet::has_host(own, address));
    let main = &mut file.networks[0];
    match subnets.find(|&own| own.prefix_len() < 32 && holds_all(own)) {
        Some(own) => {
            (main.subnet, main.comment) = (Some(own), "Slurm's daemons reach each other on it.".to_owned())
        }
        None => file.notes.insert(0, subnet::doubt(main.subnet)),
    }
}

/// `positions` has the machine of each group.
fn add_networks(file: &mut ClusterFile, shared: Vec<Shared>, positions: &[usize]) {
    let Some(main) = file.networks[0].subnet else { return };
    let mut taken = [file.networks[0].name.clone()].into();
    for Shared { mut network, addresses } in shared {
        if network.subnet.is_some_and(|other| !other.contains(&main) && !main.contains(&other)) {
            network.name = table_name(&network.name, &mut taken);
            file.networks.push(network);
            file.groups
                .iter_mut()
                .zip(positions)
                .for_each(|(group, &at)| group.addresses.push(vec![addresses[at]]));
        }
    }
}

fn add_users_and_shares(file: &mut ClusterFile, machines: &[Machine]) {
    let found = common::shares(machines, &mut file.notes);
    file.shares.retain(|(_, state)| !found.iter().any(|(_, path)| Path::new(state).starts_with(path)));
    let mut taken = file.shares.iter().map(|(name, _)| name.clone()).collect();
    file.shares.extend(found.into_iter().map(|(name, path)| (table_name(&name, &mut taken), path)));
    if file.accounting {
        file.notes
            .push("no users are listed, so their accounts in Slurm's database stay as they are".to_owned());
    } else {
        file.users = common::users(machines, &mut file.notes);
    }
}
