//! `PartitionName` lines.

use std::collections::HashMap;

use slurm::{Conf, ConfPartition, Setting, options::Scope};

use super::{gpus, hosts::Host, ledger::Ledger};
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
    } else {
        partitions[default_index(&sources, ledger)].default = true;
    }
    note_memory_default(conf, &sources, ledger);
    note_gpu_default(conf, &sources, &workers, ledger);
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
    let nodes = members.iter().map(|host| host.name.clone()).collect();
    let mut new = Partition { name: old.name.clone(), nodes, ..Partition::default() };
    let exclusive = old.get("OverSubscribe").is_some_and(|value| value.eq_ignore_ascii_case("exclusive"));
    for setting in old.settings.iter().filter(|setting| !setting.is("Default") && !setting.is("DefaultTime"))
    {
        if setting.is("Nodes") && members.len() < old.nodes.len() {
            let unknown = nodeset::fold(old.nodes.iter().filter(|name| !workers.contains_key(name.as_str())));
            ledger.list(setting, format!("carried over without {unknown}, which no NodeName line defines"));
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
        } else if let Some(cpus) =
            count(setting, "MaxCPUsPerNode", "max_cpus_per_node").filter(|_| !exclusive)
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
        Ok(minutes) if max.is_some_and(|max| minutes.is_none_or(|minutes| minutes > max)) => {
            ledger.list(setting, "Slurm ignores it, as it is above MaxTime");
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
        && partition.get("MaxCPUsPerNode").is_none()
}

/// The value for `memory_per_cpu`, where that key can hold it. Else it passes as an option.
fn memory_per_cpu(setting: &Setting, partition: &ConfPartition, members: &[&Host]) -> Option<u64> {
    if !setting.is("DefMemPerCPU")
        || ["DefMemPerNode", "DefMemPerGPU"].iter().any(|key| partition.get(key).is_some())
    {
        return None;
    }
    let mib = setting.number().filter(|mib| (1..1 << 30).contains(mib))?;
    let offered = |host: &Host| host.node?.settings.find("RealMemory")?.number();
    members.iter().any(|host| offered(host).is_none_or(|offered| offered >= mib)).then_some(mib)
}

/// Slurm takes the last partition that claims it. A cluster file needs one even if none does.
fn default_index(partitions: &[&ConfPartition], ledger: &mut Ledger) -> usize {
    let claims = |partition: &&ConfPartition| partition.settings.find("Default").and_then(Setting::switch);
    let chosen =
        partitions.iter().rposition(|partition| claims(partition) == Some(true)).unwrap_or_else(|| {
            ledger.note("no partition was the default; now the first one is");
            0
        });
    for (index, partition) in partitions.iter().enumerate() {
        let Some(setting) = partition.settings.find("Default") else { continue };
        if setting.switch() == Some(index == chosen) {
            ledger.carry(setting);
        } else {
            ledger
                .list(setting, format!("exactly one partition is the default: {}", partitions[chosen].name));
        }
    }
    chosen
}

fn note_gpu_default(
    conf: &Conf,
    partitions: &[&ConfPartition],
    workers: &HashMap<&str, &Host>,
    ledger: &mut Ledger,
) {
    let has_gpus =
        |name: &String| workers.get(name.as_str()).and_then(|host| host.node).is_some_and(gpus::are_on);
    let without = partitions.iter().filter(|partition| {
        partition.get("DefCpuPerGPU").or(conf.get("DefCpuPerGPU")).is_none()
            && partition.nodes.iter().any(has_gpus)
    });
    let names: Vec<&str> = without.map(|partition| partition.name.as_str()).collect();
    if !names.is_empty() {
        ledger.note(format!(
            "in {}, a job that asks for GPUs but no CPUs will get a share for each GPU, not one CPU; \
             `cpus_per_gpu` sets the share",
            names.join(", ")
        ));
    }
}

fn note_memory_default(conf: &Conf, partitions: &[&ConfPartition], ledger: &mut Ledger) {
    const KEYS: [&str; 2] = ["DefMemPerCPU", "DefMemPerNode"];
    let counts_memory =
        conf.get("SelectTypeParameters").is_none_or(|unit| unit.to_ascii_lowercase().contains("memory"));
    if !counts_memory || KEYS.iter().any(|key| conf.get(key).is_some()) {
        return;
    }
    let without = partitions.iter().filter(|partition| KEYS.iter().all(|key| partition.get(key).is_none()));
    let names: Vec<&str> = without.map(|partition| partition.name.as_str()).collect();
    if !names.is_empty() {
        ledger.note(format!(
            "in {}, a job that asks for no memory will get a share for each of its CPUs, not all of a node's; \
             `memory_per_cpu` sets the share",
            names.join(", ")
        ));
    }
}
