//! `PartitionName` lines.

use std::collections::HashMap;

use slurm::{Conf, ConfPartition, Setting, Settings, options::Scope};

use super::{hosts::Host, ledger::Ledger};
use crate::{file::Partition, probe};

pub fn convert(conf: &Conf, hosts: &[Host], ledger: &mut Ledger) -> Vec<Partition> {
    let workers: HashMap<&str, &Host> =
        hosts.iter().filter(|host| host.node.is_some()).map(|host| (host.old_name, host)).collect();
    let (sources, mut partitions): (Vec<_>, Vec<_>) = conf
        .partitions()
        .iter()
        .filter_map(|old| Some((old, partition(conf, old, &workers, ledger)?)))
        .unzip();
    if partitions.is_empty() {
        ledger.note("no partition was carried over, so all compute nodes form one named main");
    } else if let Some(index) = default_index(&sources, ledger) {
        partitions[index].default = true;
    }
    partitions
}

fn partition(
    conf: &Conf,
    old: &ConfPartition,
    workers: &HashMap<&str, &Host>,
    ledger: &mut Ledger,
) -> Option<Partition> {
    let members: Vec<&Host> =
        old.nodes.iter().filter_map(|name| workers.get(name.as_str()).copied()).collect();
    let usable = if members.is_empty() {
        Err("this partition has no nodes".into())
    } else {
        probe::partition_name(&old.name)
    };
    if let Err(reason) = usable {
        ledger.list_line(&old.settings, &reason);
        return None;
    }
    ledger.carry(old.settings.head());
    let nodes = match old.get("Nodes") {
        Some(all) if all.eq_ignore_ascii_case("ALL") => vec!["ALL".to_owned()],
        _ => members.iter().map(|host| host.name.clone()).collect(),
    };
    let mut new = Partition { name: old.name.clone(), nodes, ..Partition::default() };
    let exclusive = old.get("OverSubscribe").is_some_and(|value| value.eq_ignore_ascii_case("exclusive"));
    for setting in old.settings.iter().filter(|setting| !setting.is("Default") && !setting.is("DefaultTime"))
    {
        if setting.is("Nodes") && members.len() < old.nodes.len() {
            let unknown = nodeset::fold(old.nodes.iter().filter(|name| !workers.contains_key(name.as_str())));
            ledger.list(setting, format!("carried over without {unknown}, which no NodeName line defines"));
        } else if setting.is("Nodes") && names_a_set(conf, setting) {
            ledger.list(setting, "its node sets are written out as the nodes that they hold now");
        } else if setting.is("Nodes") {
            ledger.carry(setting);
        } else if setting.is("MaxTime") {
            new.max_minutes = max_minutes(setting, ledger);
        } else if let Some(mib) = memory_per_cpu(setting, old, &members) {
            ledger.carry(setting);
            new.memory_per_cpu_mib = Some(mib);
        } else if let Some(cpus) = count(setting, "DefCpuPerGPU", "cpus_per_gpu") {
            ledger.carry(setting);
            new.cpus_per_gpu = Some(cpus);
        } else if let Some(cpus) = count(setting, "MaxCPUsPerNode", "max_cpus_per_node")
            .filter(|_| !exclusive && !old.gives_whole_nodes())
        {
            ledger.carry(setting);
            new.max_cpus_per_node = Some(cpus);
        } else if setting.is("OverSubscribe") && exclusive && can_say_exclusive(conf, old) {
            ledger.carry(setting);
            new.exclusive = true;
        } else {
            new.options.extend(ledger.pass(Scope::Partition, setting));
        }
    }
    if let Some(setting) = old.settings.find("DefaultTime") {
        new.default_minutes = default_minutes(setting, new.max_minutes, ledger);
    }
    Some(new)
}

fn names_a_set(conf: &Conf, nodes: &Setting) -> bool {
    let mut sets = conf.other_lines().iter().map(Settings::head).filter(|head| head.is("NodeSet"));
    sets.any(|set| nodes.value.split([',', ' ']).any(|word| word == set.value))
}

fn max_minutes(setting: &Setting, ledger: &mut Ledger) -> Option<u32> {
    match slurm::parse_minutes(&setting.value) {
        Ok(Some(0)) => ledger.list(setting, "a cluster file has no limit of 0, so the partition has none"),
        Ok(minutes) => {
            ledger.carry(setting);
            return minutes;
        }
        Err(error) => ledger.list(setting, error.message),
    }
    None
}

fn default_minutes(setting: &Setting, max: Option<u32>, ledger: &mut Ledger) -> Option<u32> {
    match slurm::parse_minutes(&setting.value) {
        Ok(Some(0)) => ledger.list(setting, "a cluster file has no default time of 0"),
        Ok(None) if max.is_none() => {
            ledger.list(setting, "not needed; without it a job gets MaxTime, which is no limit")
        }
        Ok(minutes) if max.is_some_and(|max| minutes.is_none_or(|minutes| minutes > max)) => {
            ledger.list(setting, "it is above MaxTime, so a job that names no time now gets MaxTime");
        }
        Ok(minutes) => {
            ledger.carry(setting);
            return minutes;
        }
        Err(error) => ledger.list(setting, error.message),
    }
    None
}

/// The value of `option`, where `key` can hold it.
fn count(setting: &Setting, option: &str, key: &str) -> Option<u64> {
    setting.number().filter(|&count| setting.is(option) && probe::partition_count(key, count).is_ok())
}

/// `sharing` rests on cons_tres and allows no cap on CPUs. Otherwise the option passes as it stands.
fn can_say_exclusive(conf: &Conf, partition: &ConfPartition) -> bool {
    matches!(conf.get("SelectType"), Some("select/cons_tres" | "select/cons_res"))
        && partition.get("MaxCPUsPerNode").or(partition.get("Exclusive")).is_none()
}

/// The value for `memory_per_cpu`, where that key can hold it. Else it passes as an option.
fn memory_per_cpu(setting: &Setting, partition: &ConfPartition, members: &[&Host]) -> Option<u64> {
    if !setting.is("DefMemPerCPU")
        || ["DefMemPerNode", "DefMemPerGPU"].iter().any(|key| partition.get(key).is_some())
    {
        return None;
    }
    let mib = setting.number().filter(|mib| (1..1 << 30).contains(mib))?;
    let offered = |host: &&Host| host.node?.settings.find("RealMemory")?.number();
    members.iter().filter_map(offered).any(|offered| offered >= mib).then_some(mib)
}

/// Slurm takes the last partition that claims it.
fn default_index(partitions: &[&ConfPartition], ledger: &mut Ledger) -> Option<usize> {
    let claims = |partition: &&ConfPartition| partition.settings.find("Default").and_then(Setting::switch);
    let chosen = partitions.iter().rposition(|partition| claims(partition) == Some(true));
    for (index, partition) in partitions.iter().enumerate() {
        let Some(setting) = partition.settings.find("Default") else { continue };
        match setting.switch() {
            Some(claim) if claim == (Some(index) == chosen) => ledger.carry(setting),
            Some(_) => ledger.list(setting, "a later partition claims it too, and Slurm takes the last"),
            None => ledger.list(setting, "it is neither YES nor NO"),
        }
    }
    chosen
}
