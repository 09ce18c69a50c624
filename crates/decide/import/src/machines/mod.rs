//! From facts about running machines.

mod common;
mod networks;
mod with_slurm;

use ipnet::Ipv4Net;
use protocol::Hardware;

pub use self::with_slurm::{SlurmMachine, from_slurm_machines};
use crate::{
    Draft, Error, SshSettings,
    file::{ClusterFile, Group},
    names,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Machine {
    /// As the user typed it, perhaps after `user@`.
    pub ssh_host: String,
    pub hostname: String,
    /// By interface.
    pub addresses: Vec<(String, Ipv4Net)>,
    pub hardware: Hardware,
    pub runs_controller: bool,
    pub runs_worker: bool,
    /// The prefix of its Slurm, unless that is the distribution's or it has none.
    pub slurm_prefix: Option<String>,
    /// Local accounts of people, with their uid.
    pub users: Vec<(String, u32)>,
    /// Mount points of network file systems.
    pub shared_mounts: Vec<String>,
}

impl Machine {
    fn host(&self) -> &str {
        self.ssh_host.rsplit('@').next().unwrap_or_default()
    }
}

/// Writes a cluster of these machines, in this order.
pub fn from_machines(name: &str, machines: &[Machine], ssh: &SshSettings) -> Result<Draft, Error> {
    if machines.is_empty() {
        return Err(Error::Input("there are no machines to describe; name at least one".to_owned()));
    }
    let mut notes = Vec::new();
    let names = node_names(machines, &mut notes);
    let shared = networks::shared(machines, &mut notes)?;
    let groups = groups(machines, &names, &shared, &mut notes);
    ClusterFile {
        origin: "from running machines",
        name: name.to_owned(),
        ssh: SshSettings { user: ssh_user(machines, ssh)?, config: ssh.config.clone() },
        networks: shared.into_iter().map(|shared| shared.network).collect(),
        groups,
        shares: common::shares(machines, &mut notes),
        users: common::users(machines, &mut notes),
        slurm_prefix: slurm_prefix(machines, &mut notes),
        notes,
        ..ClusterFile::default()
    }
    .into_draft()
}

/// The controller's, or else the first that any machine has.
fn slurm_prefix(machines: &[Machine], notes: &mut Vec<String>) -> Option<String> {
    let controller = machines.iter().find(|machine| machine.runs_controller);
    let prefix = controller.or_else(|| machines.iter().find(|machine| machine.slurm_prefix.is_some()))?;
    let prefix = prefix.slurm_prefix.clone()?;
    let others = machines.iter().filter(|machine| machine.slurm_prefix.as_ref() != Some(&prefix));
    let others = nodeset::fold(others.map(|machine| &machine.hostname));
    if !others.is_empty() {
        notes.push(format!(
            "no such Slurm was found under {prefix} on {others}, and `apply` needs it on every node"
        ));
    }
    notes.push(format!(
        "the Slurm under {prefix} is not the distribution's, so `apply` configures it and leaves its installation to you"
    ));
    if prefix == protocol::slurm_source::SYSTEM_PREFIX {
        notes.push(
            "to have `apply` install SchedMD's packages, write source = { packages = \"DIR\" } or { tarball = \"FILE\" }"
                .to_owned(),
        );
    }
    Some(prefix)
}

fn ssh_user(machines: &[Machine], ssh: &SshSettings) -> Result<Option<String>, Error> {
    let typed = machines.iter().filter_map(|machine| Some(machine.ssh_host.rsplit_once('@')?.0));
    let mut users = ssh.user.as_deref().into_iter().chain(typed);
    let first = users.next();
    match first.zip(users.find(|&user| Some(user) != first)) {
        Some((first, other)) => Err(Error::Input(format!(
            "a cluster has one SSH user, not both {first:?} and {other:?}; set `User` per host in an SSH config"
        ))),
        None => Ok(first.map(str::to_owned)),
    }
}

fn node_names(machines: &[Machine], notes: &mut Vec<String>) -> Vec<String> {
    let hostnames: Vec<&str> = machines.iter().map(|machine| machine.hostname.as_str()).collect();
    // Where a host's own name will not do, the one that the user calls it by beats a number.
    let wishes: Vec<&str> = (machines.iter().zip(names::distinct(&hostnames)))
        .map(|(machine, name)| match names::short(machine.host()) {
            Some(typed) if names::short(&machine.hostname) != Some(&name) => typed,
            _ => &machine.hostname,
        })
        .collect();
    let names = names::distinct(&wishes);
    for (machine, name) in machines.iter().zip(&names) {
        if names::short(&machine.hostname) != Some(name) {
            notes.push(format!(
                "{} calls itself {:?}, which is not unique or cannot name a node; `apply` will rename it {name}",
                machine.host(),
                machine.hostname
            ));
        }
    }
    names
}

/// The controller's position and roles.
fn controller(
    machines: &[Machine],
    names: &[String],
    notes: &mut Vec<String>,
) -> (usize, &'static [&'static str]) {
    let running: Vec<usize> = (0..machines.len()).filter(|&at| machines[at].runs_controller).collect();
    let at = running.first().copied().unwrap_or(0);
    let name = &names[at];
    match running.len() {
        0 => notes.push(format!("no machine runs slurmctld, so the first, {name}, is the controller")),
        1 => notes.push(format!(
            "{name} runs Slurm, but its slurm.conf was not found, so this file has none of its options and partitions, \
             which `beowright init --from-slurm-conf` carries over"
        )),
        _ => notes.push(format!("several machines run slurmctld, but one controller is supported: {name}")),
    }
    let others_do_the_work = !running.is_empty()
        && !machines[at].runs_worker
        && machines.iter().any(|machine| machine.runs_worker);
    (at, if others_do_the_work { &["controller"] } else { &["controller", "compute"] })
}

fn groups(
    machines: &[Machine],
    names: &[String],
    shared: &[networks::Shared],
    notes: &mut Vec<String>,
) -> Vec<Group> {
    let (controller, controller_roles) = controller(machines, names, notes);
    let needs_ssh_host = |at: usize| machines[at].host() != shared[0].addresses[at].to_string();
    let kind = |at: usize| (at == controller, needs_ssh_host(at));
    let group = |run: &[usize]| Group {
        names: run.iter().map(|&at| names[at].clone()).collect(),
        roles: if run[0] == controller { controller_roles } else { &[] },
        addresses: shared.iter().map(|shared| run.iter().map(|&at| shared.addresses[at]).collect()).collect(),
        ssh_hosts: run
            .iter()
            .filter(|&&at| needs_ssh_host(at))
            .map(|&at| machines[at].host().to_owned())
            .collect(),
        comments: run
            .chunk_by(|&a, &b| describe(&machines[a].hardware) == describe(&machines[b].hardware))
            .map(|alike| {
                let names = nodeset::fold(alike.iter().map(|&at| &names[at]));
                format!("Found on {names}: {}.", describe(&machines[alike[0]].hardware))
            })
            .collect(),
        ..Group::default()
    };
    let positions: Vec<usize> = (0..machines.len()).collect();
    positions.chunk_by(|&a, &b| kind(a) == kind(b)).map(group).collect()
}

fn describe(hardware: &Hardware) -> String {
    let counted = |count: u32, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    format!(
        "{} of {}, {} per core, {:.1} GiB",
        counted(hardware.sockets, "socket"),
        counted(hardware.cores_per_socket, "core"),
        counted(hardware.threads, "thread"),
        hardware.memory_mib() as f64 / 1024.0
    )
}
