use std::collections::HashSet;

use slurm::options::Scope;

use super::{
    groups::{IMPLIED_PARTITION, is_all},
    hardware::MAX_MEMORY_MIB,
    limits::{Inherited, Limits, or_cores},
    nodes::Nodes,
    options::{self, Written},
};
use crate::{
    Node, Partition, SlurmDefaults,
    fault::{Fault, Faults, Span, gather},
    field::{Field, Table, Text},
    groups::GroupKind,
    values::{self, Word},
};

const NAME: Word = Word { what: "a partition's name", punctuation: "-_.", max_length: 63 };

/// What a partition says about being the default, and where.
type Claim = Option<(bool, Span)>;

pub fn read(slurm: &Table, nodes: &Nodes, inherited: &Inherited) -> Result<Vec<Partition>, Faults> {
    let compute: Vec<_> = (0..nodes.all.len()).filter(|&index| nodes.all[index].roles.compute).collect();
    let fields = slurm.fields_of("partitions")?;
    if fields.is_empty() {
        return Ok(vec![Partition {
            name: IMPLIED_PARTITION.to_owned(),
            nodes: compute,
            follows_all: false,
            default: true,
            max_minutes: None,
            default_minutes: None,
            sharing: or_cores(inherited.sharing.as_ref()),
            memory_per_cpu_mib: None,
            cpus_per_gpu: None,
            max_cpus_per_node: None,
            per_user: None,
            preemptible: false,
            options: Vec::new(),
        }]);
    }
    let reader = Reader { nodes, inherited, compute };
    let read = gather(fields.iter().map(|field| reader.partition(field)))?;
    let (mut partitions, claims): (Vec<_>, Vec<_>) = read.into_iter().unzip();
    let is_claimed = claims.iter().flatten().any(|(yes, _)| *yes);
    if is_claimed || inherited.defaults == SlurmDefaults::Beowright {
        partitions[default_index(&claims)?].default = true;
    }
    Ok(partitions)
}

/// The partition that claims it, else the first that does not decline.
fn default_index(claims: &[Claim]) -> Result<usize, Fault> {
    const HELP: &str = "set default = true in exactly one";
    let stated = || claims.iter().enumerate().filter_map(|(index, claim)| Some((index, claim.as_ref()?)));
    let mut willing = stated().filter(|(_, (yes, _))| *yes);
    match (willing.next(), willing.next()) {
        (Some((_, (_, first))), Some((_, (_, second)))) => {
            Err(Fault::new(second, "two partitions are the default", HELP).against(first))
        }
        (Some((index, _)), None) => Ok(index),
        _ => claims.iter().position(Option::is_none).ok_or_else(|| {
            let span = stated().next().map_or(0..0, |(_, (_, span))| span.clone());
            Fault::new(&span, "no partition is left to be the default", HELP)
        }),
    }
}

struct Reader<'a> {
    nodes: &'a Nodes,
    inherited: &'a Inherited,
    compute: Vec<usize>,
}

impl Reader<'_> {
    fn partition(&self, field: &Field) -> Result<(Partition, Claim), Faults> {
        let name = name(&field.key)?;
        let table = field.table()?;
        let members = self.nodes.groups.get(GroupKind::Partition, &name).unwrap_or_default().to_vec();
        let mut default = table.located("default", Field::flag)?;
        let mut max_time = table.located("max_time", values::time)?;
        let memory = table.located("memory_per_cpu", |field| self.memory_per_cpu(field, &members))?;
        let mut limits = Limits::read(&table, self.inherited)?;
        let preemptible = table.located("preemptible", Field::flag)?.filter(|(is_on, _)| *is_on);
        let options = options::read(&table, Scope::Partition, |option| match (option.name, &memory) {
            ("PriorityTier", _) => option.yields_to(&preemptible, "`preemptible`", |_| option.value == "0"),
            ("PreemptMode", _) if option.value.eq_ignore_ascii_case("off") => {
                option.yields_to(&preemptible, "`preemptible`", |_| false)
            }
            ("Nodes", _) => self.repeats_members(option, &table, &members),
            ("Default", _) => option.settle(yes_or_no(option)?, "`default`", &mut default),
            ("MaxTime", _) => option.settle(values::time_limit(&option.text())?, "`max_time`", &mut max_time),
            ("DefMemPerCPU", Some((mib, span))) => {
                option.must_agree(option.value.parse() == Ok(*mib), "`memory_per_cpu`", span)
            }
            ("DefMemPerNode" | "DefMemPerGPU", Some((_, span))) => {
                Err(option.contradicts("`memory_per_cpu`", span))
            }
            _ => limits.passes(option),
        })?;
        limits.check_time(&table, max_time.as_ref())?;
        let written = table.optional("nodes", Field::texts)?.unwrap_or_default();
        let says_all = matches!(&written[..], [only] if is_all(only.value));
        let partition = Partition {
            name,
            nodes: members,
            follows_all: says_all && self.inherited.defaults == SlurmDefaults::Slurm,
            default: false,
            sharing: limits.sharing(),
            max_minutes: max_time.and_then(|(minutes, _)| minutes),
            default_minutes: limits.default_time.and_then(|(minutes, _)| minutes),
            memory_per_cpu_mib: memory.map(|(mib, _)| mib),
            cpus_per_gpu: limits.cpus_per_gpu.map(|(cpus, _)| cpus),
            max_cpus_per_node: limits.max_cpus_per_node.map(|(cpus, _)| cpus),
            per_user: limits.per_user.map(|(limits, _)| limits),
            preemptible: preemptible.is_some(),
            options,
        };
        Ok((partition, default))
    }

    fn repeats_members(&self, option: &Written, table: &Table, members: &[usize]) -> Result<bool, Fault> {
        let Some(field) = table.get("nodes") else { return Err(option.set_by("`nodes`")) };
        let agrees = if is_all(&option.value) {
            members.len() == self.compute.len()
        } else {
            let names: HashSet<_> = nodeset::expand(&option.value).unwrap_or_default().into_iter().collect();
            names.len() == members.len()
                && members.iter().all(|&index| names.contains(self.nodes.all[index].name.as_str()))
        };
        option.must_agree(agrees, "`nodes`", &field.span())
    }

    /// MiB. A node whose memory is yet to be discovered may have enough, so it clears the partition.
    fn memory_per_cpu(&self, field: &Field, members: &[usize]) -> Result<u64, Fault> {
        let mib = values::size(field, 1..=MAX_MEMORY_MIB)? >> 20;
        let mut offers = members.iter().map(|&index| job_memory_mib(&self.nodes.all[index]));
        match offers.try_fold(0, |most: u64, offer| Some(most.max(offer?))) {
            Some(most) if most < mib => Err(Fault::new(
                &field.span(),
                format!(
                    "no node of this partition can give one CPU {mib}M: the largest has {most}M for jobs"
                ),
                "lower it, or remove it to share each node's memory among its cores",
            )),
            _ => Ok(mib),
        }
    }
}

fn name(key: &Text) -> Result<String, Fault> {
    if key.value.eq_ignore_ascii_case("default") {
        let help = "give it another name, and set default = true";
        return Err(Fault::new(&key.span, "Slurm reserves the partition name `default`", help));
    }
    NAME.check(key)
}

fn yes_or_no(option: &Written) -> Result<bool, Fault> {
    match option.value.to_ascii_lowercase().as_str() {
        "yes" | "true" | "1" => Ok(true),
        "no" | "false" | "0" => Ok(false),
        _ => Err(option
            .text()
            .malformed(format!("`{}` must be YES or NO", option.name), "write true or false")),
    }
}

fn job_memory_mib(node: &Node) -> Option<u64> {
    match node.options.iter().find(|option| option.key == "RealMemory") {
        Some(option) => option.value.parse().ok(),
        None => node.hardware.map(|hardware| hardware.job_memory_mib()),
    }
}
