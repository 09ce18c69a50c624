//! Turns the checked keys into a `Cluster`, one module per part of the file.

mod hardware;
mod networks;
mod nodes;
mod options;
mod packages;
mod partitions;
mod scheduler;
mod shares;
mod ssh;
mod users;

use std::path::Path;

use crate::{
    Cluster,
    fault::{Fault, Faults},
    field::{Table, Text},
    unsupported::Unsupported,
    values::Word,
};

/// Reads every part that does not rest on a faulty one, so that one run reports many faults.
pub fn cluster(root: &Table, file: &Path, unsupported: Unsupported) -> Result<Cluster, Faults> {
    let mut faults = Faults::default();
    let name = faults.keep(name(root));
    let packages = faults.keep(packages::read(root));
    let shares = faults.keep(shares::read(root));
    let users = faults.keep(users::read(root));
    let networks = faults.keep(networks::read(root));
    let nodes = networks.as_ref().and_then(|networks| faults.keep(nodes::read(root, networks, unsupported)));
    let ssh = nodes.as_ref().and_then(|nodes| faults.keep(ssh::read(root, file, nodes)));
    let slurm = name.as_ref().zip(nodes.as_ref());
    let slurm = slurm.and_then(|(name, nodes)| faults.keep(scheduler::read(root, name, nodes)));
    let assemble = || {
        let (networks, nodes) = (networks?, nodes?);
        Some(Cluster {
            // Slurm does the same, and reports the name that way.
            name: name?.value.to_ascii_lowercase(),
            packages: packages?,
            ssh: ssh?,
            networks: networks.all,
            main_network: networks.main,
            nodes: nodes.all,
            controller: nodes.controller,
            shares: shares?,
            users: users?,
            slurm: slurm?,
        })
    };
    assemble().ok_or(faults)
}

fn name<'a>(root: &Table<'a>) -> Result<Text<'a>, Fault> {
    // The accounting database puts it into table names, which limits its length.
    const NAME: Word = Word { what: "a cluster's name", punctuation: "-_.", max_length: 40 };
    let name = root.require("name", "\"my-cluster\"")?.text()?;
    NAME.check(&name)?;
    Ok(name)
}
