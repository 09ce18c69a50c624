//! From a `slurm.conf`.

mod accounting;
mod controllers;
mod globals;
mod gpus;
mod hardware;
mod hosts;
mod ledger;
mod partitions;

use std::net::Ipv4Addr;

use slurm::Conf;

use self::{hardware::Figures, hosts::Host, ledger::Ledger};
use crate::{
    Draft, Error, SshSettings,
    file::{ClusterFile, Group, Network},
    subnet,
};

/// Writes the cluster that `conf` describes. Each of its options is carried over, or listed with
/// its place and the reason.
///
/// `addresses` looks up a host name. Its loopback answers are ignored.
pub fn from_slurm_conf(
    conf: &Conf,
    ssh: &SshSettings,
    addresses: &dyn Fn(&str) -> Option<Ipv4Addr>,
) -> Result<Draft, Error> {
    let mut ledger = Ledger::new(conf);
    let (hosts, subnet) = hosts::find(conf, addresses, &mut ledger)?;
    let mut controllers = hosts.iter().filter(|host| host.is_controller);
    let (primary, standby) = (controllers.next(), controllers.next());
    let accounting = primary.is_some_and(|primary| accounting::is_on_primary(conf, primary, &mut ledger));
    let file = ClusterFile {
        origin: "from a slurm.conf",
        name: globals::name(conf, &mut ledger),
        ssh: ssh.clone(),
        networks: vec![Network { name: "cluster".to_owned(), subnet, comment: subnet::GUESSED.to_owned() }],
        groups: groups(&hosts, &mut ledger),
        state_dir: globals::state_dir(conf, &mut ledger),
        shares: Vec::from_iter(standby.and_then(|standby| state_share(conf, standby, &mut ledger))),
        accounting,
        options: globals::options(conf, accounting, &mut ledger),
        partitions: partitions::convert(conf, &hosts, &mut ledger),
        ..ClusterFile::default()
    };
    let (notes, left_out) = ledger.close(conf);
    ClusterFile { notes, left_out, ..file }.into_draft()
}

/// Slurm needs the folder to be shared already, so the share has no `server`.
fn state_share(conf: &Conf, standby: &Host, ledger: &mut Ledger) -> Option<(String, String)> {
    let folder = controllers::shared_state(conf)?;
    ledger.note(format!(
        "{} is the standby, so {folder} is taken for a share that neither controller serves; \
         if it only lies in one, correct the `path` of [shares.slurm-state]",
        standby.name
    ));
    Some(("slurm-state".to_owned(), folder.to_owned()))
}

/// Joins neighbours that are alike, so that the nodes keep their order.
fn groups(hosts: &[Host], ledger: &mut Ledger) -> Vec<Group> {
    let line_of = |host: &Host| host.node.map(|node| node.settings.head().index);
    let mut groups: Vec<Group> = Vec::new();
    for line in hosts.chunk_by(|a, b| line_of(a) == line_of(b)) {
        let Figures { hardware, gpus, options } =
            line[0].node.map(|node| hardware::figures(node, ledger)).unwrap_or_default();
        for host in line {
            let alike = |group: &&mut Group| {
                (group.roles, group.hardware, &group.gpus, &group.options)
                    == (host.roles(), hardware, &gpus, &options)
                    && group.addresses[0].is_empty() == host.address.is_none()
            };
            if let Some(group) = groups.last_mut().filter(alike) {
                group.names.push(host.name.clone());
                group.addresses[0].extend(host.address);
            } else {
                groups.push(Group {
                    names: vec![host.name.clone()],
                    roles: host.roles(),
                    addresses: vec![host.address.into_iter().collect()],
                    hardware,
                    gpus: gpus.clone(),
                    options: options.clone(),
                    ..Group::default()
                });
            }
        }
    }
    let undeclared = groups.iter().filter(|group| group.hardware.is_none() && group.roles != ["controller"]);
    let discovered = nodeset::fold(undeclared.flat_map(|group| &group.names));
    if !discovered.is_empty() {
        ledger.note(format!(
            "the hardware of {discovered} will be discovered, as slurm.conf does not give all of it; \
             jobs may get other CPUs and memory there than before"
        ));
    }
    if groups.iter().any(|group| group.gpus.as_deref() == Some(gpus::NONE)) {
        ledger.note("`gpus = 0` stands where slurm.conf has no GPUs; remove it to have them discovered");
    }
    groups
}
