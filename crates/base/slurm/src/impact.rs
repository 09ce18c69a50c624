//! What a restart of slurmctld and every slurmd under a new `slurm.conf` would do to jobs.
//!
//! Jobs survive whatever is not listed here. That includes `ProctrackType`, `TaskPlugin` and
//! `MpiDefault`, which each step's own slurmstepd keeps from its start, and `SelectTypeParameters`,
//! since an allocation is saved as cores and memory whatever unit it was chosen in.

use std::{
    collections::{HashMap, HashSet},
    fmt,
};

use crate::{Conf, ConfNode, Version, queue::Job};

/// One difference between two files that jobs would not survive.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hazard {
    clause: String,
    remedy: Option<String>,
    victims: Victims,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Victims {
    All,
    Running,
    RunningOn(HashSet<String>),
    /// Jobs that run on, require or exclude one of these nodes.
    Naming(HashSet<String>),
    InPartitions(HashSet<String>),
}

impl Hazard {
    /// Whether `job` would be killed, requeued or lost.
    pub fn hits(&self, job: &Job) -> bool {
        let meets = |set: &HashSet<String>, names: &[String]| names.iter().any(|name| set.contains(name));
        match &self.victims {
            Victims::All => true,
            Victims::Running => job.holds_nodes(),
            Victims::RunningOn(nodes) => job.holds_nodes() && meets(nodes, &job.nodes),
            Victims::Naming(nodes) => {
                [&job.nodes, &job.required_nodes, &job.excluded_nodes].iter().any(|names| meets(nodes, names))
            }
            Victims::InPartitions(partitions) => meets(partitions, &job.partitions),
        }
    }

    /// It is void where the saved state was copied to the new folder.
    pub fn is_state_move(&self) -> bool {
        self.clause.starts_with("StateSaveLocation ")
    }

    /// What to write in `cluster.toml` to keep the old value.
    pub fn remedy(&self) -> Option<String> {
        self.remedy.clone()
    }
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.clause)
    }
}

/// Lists the hazards of going from `before` to `after` on a controller of release `version`.
///
/// Their number is bounded, whatever the number of nodes.
pub fn hazards(before: &Conf, after: &Conf, version: Version) -> Vec<Hazard> {
    let mut found = node_hazards(before, after, version);
    found.extend(removed_partitions(before, after));
    found.extend(moved_controller(before, after, version));
    found.extend(option_hazards(before, after, version));
    found.extend(sudden_enforcement(before, after));
    found
}

fn node_hazards(before: &Conf, after: &Conf, version: Version) -> Vec<Hazard> {
    let kept: HashMap<&str, &ConfNode> = after.nodes().iter().map(|node| (&*node.name, node)).collect();
    let those = |wanted: &dyn Fn(&ConfNode, Option<&ConfNode>) -> bool| -> Vec<&str> {
        let nodes = before.nodes().iter().filter(|old| wanted(old, kept.get(&*old.name).copied()));
        nodes.map(|node| node.name.as_str()).collect()
    };
    let changed = |differs: fn(&ConfNode, &ConfNode) -> bool| {
        those(&|old, new| new.is_some_and(|new| differs(old, new)))
    };

    // slurmctld compares only the product of sockets and cores, and only where it allocates cores.
    let allocates_cores = select_type(after, version) != "select/linear"
        || after.get("PreemptMode").is_some_and(|mode| mode.to_ascii_lowercase().contains("gang"));
    let other_cores = changed(|old, new| cores(old) != cores(new));
    let other_cores = if allocates_cores { other_cores } else { Vec::new() };
    let other_gres = changed(|old, new| old.get("Gres").is_some_and(|gres| Some(gres) != new.get("Gres")));
    let other_port = changed(|old, new| old.get("Port") != new.get("Port"));
    let other_address = changed(|old, new| {
        old.get("NodeAddr").zip(new.get("NodeAddr")).is_some_and(|(old, new)| {
            [old, new].iter().all(|address| address.parse::<std::net::Ipv4Addr>().is_ok()) && old != new
        })
    });
    let was_down: HashSet<&String> = before.down_nodes().iter().collect();
    let newly_down = after.down_nodes().iter().filter(|name| !was_down.contains(name)).map(String::as_str);

    let keep_hardware = "give `hardware` with the old sockets and cores_per_socket in the node's [[nodes]]";
    let removed = those(&|_, new| new.is_none());
    [
        hazard_of(
            "node",
            removed,
            ["is removed", "are removed"],
            Some("keep it in [[nodes]]"),
            Victims::Naming,
        ),
        running_on(other_cores, ["gets another core count", "get another core count"], Some(keep_hardware)),
        running_on(other_gres, ["loses or changes its Gres", "lose or change their Gres"], None),
        running_on(other_address, ["gets another address", "get other addresses"], None),
        running_on(other_port, ["gets another Port", "get another Port"], None),
        running_on(newly_down.collect(), ["is set DOWN", "are set DOWN"], None),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn cores(node: &ConfNode) -> u64 {
    let (sockets, cores_per_socket) = node.layout();
    u64::from(sockets) * u64::from(cores_per_socket)
}

/// A job that names several partitions fails if any one of them is gone.
fn removed_partitions(before: &Conf, after: &Conf) -> Option<Hazard> {
    let kept: HashSet<&str> = after.partitions().iter().map(|partition| &*partition.name).collect();
    let gone =
        before.partitions().iter().map(|partition| &*partition.name).filter(|name| !kept.contains(name));
    let remedy = Some("keep it under [slurm.partitions]");
    hazard_of("partition", gone.collect(), ["is removed", "are removed"], remedy, Victims::InPartitions)
}

fn running_on(nodes: Vec<&str>, verbs: [&str; 2], remedy: Option<&str>) -> Option<Hazard> {
    hazard_of("node", nodes, verbs, remedy, Victims::RunningOn)
}

fn hazard_of(
    noun: &str,
    names: Vec<&str>,
    [singular, plural]: [&str; 2],
    remedy: Option<&str>,
    victims: fn(HashSet<String>) -> Victims,
) -> Option<Hazard> {
    let clause = match names[..] {
        [] => return None,
        [name] => format!("{noun} {name} {singular}"),
        _ => format!("{noun}s {} {plural}", nodeset::fold(&names)),
    };
    let victims = victims(names.into_iter().map(str::to_owned).collect());
    Some(Hazard { clause, remedy: remedy.map(str::to_owned), victims })
}

/// Before 23.11 a running step reports its end to the controller that it knew at its start.
fn moved_controller(before: &Conf, after: &Conf, version: Version) -> Option<Hazard> {
    let primary = |conf: &Conf| Some(conf.controllers().first()?.split('.').next()?.to_owned());
    let (mut old, mut new) = (primary(before)?, primary(after)?);
    let address = |conf: &Conf| conf.controller_address()?.parse::<std::net::Ipv4Addr>().ok();
    let mut remedy = format!("keep the role \"controller\" on {old}");
    if let Some((from, to)) = address(before).zip(address(after)).filter(|_| old == new) {
        (old, new, remedy) = (from.to_string(), to.to_string(), format!("keep its address {from}"));
    }
    (old != new && version < Version::new(23, 11)).then(|| Hazard {
        clause: format!("the controller changes from {old} to {new}"),
        remedy: Some(remedy),
        victims: Victims::Running,
    })
}

/// Whether only users whom the database knows may have jobs.
pub fn enforces_accounts(conf: &Conf) -> bool {
    conf.get("AccountingStorageEnforce").is_some_and(|list| !["", "0", "none"].contains(&list))
}

/// Whether a job that its partition can never run is rejected at submission.
pub fn rejects_misfits(enforce_part_limits: &str) -> bool {
    ["ALL", "ANY", "YES", "UP", "TRUE", "1"].iter().any(|word| word.eq_ignore_ascii_case(enforce_part_limits))
}

pub fn has_database(conf: &Conf) -> bool {
    conf.get("AccountingStorageType").is_some_and(|kind| kind.ends_with("/slurmdbd"))
}

/// Associations can be entered only once slurmctld uses the database, and until then no job has one.
fn sudden_enforcement(before: &Conf, after: &Conf) -> Option<Hazard> {
    (enforces_accounts(after) && has_database(after) && !has_database(before)).then(|| Hazard {
        clause: "accounting is enforced from its first moment".to_owned(),
        remedy: Some("apply `accounting` first, and the limits afterwards".to_owned()),
        victims: Victims::All,
    })
}

fn select_type(conf: &Conf, version: Version) -> &str {
    conf.get("SelectType").unwrap_or(default_select_type(version))
}

fn default_select_type(version: Version) -> &'static str {
    if version < Version::new(23, 11) { "select/linear" } else { "select/cons_tres" }
}

fn option_hazards(before: &Conf, after: &Conf, version: Version) -> Vec<Hazard> {
    // Each with its default.
    let mut guarded = vec![
        // slurmctld cannot find, or cannot read, the saved queue.
        ("ClusterName", "", Victims::All),
        ("StateSaveLocation", "/var/spool", Victims::All),
        ("SelectType", default_select_type(version), Victims::All),
        // slurmd finds running steps by their sockets in this folder.
        ("SlurmdSpoolDir", "/var/spool/slurmd", Victims::Running),
        // Running steps and their srun keep the old value, and are no longer heard or believed.
        ("SlurmctldPort", "6817", Victims::Running),
        ("SlurmdPort", "6818", Victims::Running),
        ("AuthType", "auth/munge", Victims::Running),
        ("SlurmUser", "root", Victims::Running),
        ("SlurmdUser", "root", Victims::Running),
        ("SwitchType", "switch/none", Victims::Running),
    ];
    if version < Version::new(23, 2) {
        guarded.push(("JobAcctGatherType", "jobacct_gather/none", Victims::Running));
    }
    let hazard = |(key, default, victims)| {
        let (old, new) = (before.get(key).unwrap_or(default), after.get(key).unwrap_or(default));
        (!old.is_empty() && meaning(key, old) != meaning(key, new)).then(|| Hazard {
            clause: format!("{key} changes from {} to {}", old.escape_debug(), new.escape_debug()),
            remedy: Some(match key {
                "ClusterName" => format!("set name = {old:?}"),
                "StateSaveLocation" => format!("set state_dir = {old:?} under [slurm]"),
                _ => format!("set {key} = {old:?} under [slurm.options]"),
            }),
            victims,
        })
    };
    guarded.into_iter().filter_map(hazard).collect()
}

/// Equal for two values between which jobs can move.
fn meaning(key: &str, value: &str) -> String {
    match key {
        "ClusterName" => value.to_ascii_lowercase(),
        "StateSaveLocation" | "SlurmdSpoolDir" => {
            value.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
        }
        "SelectType" => value.replace("cons_res", "cons_tres"),
        _ => value.to_owned(),
    }
}
