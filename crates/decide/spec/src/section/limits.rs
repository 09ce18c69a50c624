//! What a partition gives to a job and to a user, and the options that would say the same.

use super::{hardware::MAX_MEMORY_MIB, options::Written};
use crate::{
    Sharing, SlurmDefaults, UserLimits,
    fault::{Fault, Span},
    field::{Field, Table},
    layout::{CPUS_OF_A_NODE, PER_USER, SHARING, USER_LIMITS},
    suggest::one_of,
    values,
};

/// What `[slurm]` settles for all partitions.
pub struct Inherited {
    pub defaults: SlurmDefaults,
    pub sharing: Option<(Sharing, Span)>,
    pub accounting: bool,
}

/// Each with the place where it was written.
pub struct Limits {
    sharing: Option<(Sharing, Span)>,
    pub default_time: Option<(Option<u32>, Span)>,
    pub cpus_per_gpu: Option<(u32, Span)>,
    pub max_cpus_per_node: Option<(u32, Span)>,
    pub per_user: Option<(UserLimits, Span)>,
    /// `OverSubscribe=EXCLUSIVE` or `Exclusive=NODE` stands in for `sharing`.
    exclusive_by_option: bool,
}

pub fn sharing(field: &Field) -> Result<Sharing, Fault> {
    field.choice(SHARING, [Sharing::Cores, Sharing::Exclusive])
}

pub fn or_cores(given: Option<&(Sharing, Span)>) -> Sharing {
    given.map_or(Sharing::Cores, |(sharing, _)| *sharing)
}

impl Limits {
    pub fn read(table: &Table, inherited: &Inherited) -> Result<Self, Fault> {
        let limits = Self {
            sharing: table.located("sharing", sharing)?.or_else(|| inherited.sharing.clone()),
            default_time: table.located("default_time", values::time)?,
            cpus_per_gpu: table.located("cpus_per_gpu", |field| field.number(&CPUS_OF_A_NODE))?,
            max_cpus_per_node: table.located("max_cpus_per_node", |field| field.number(&CPUS_OF_A_NODE))?,
            per_user: table.located("per_user", |field| per_user(field, inherited.accounting))?,
            exclusive_by_option: false,
        };
        if let (Some((Sharing::Exclusive, sharing)), Some((_, cap))) =
            (&limits.sharing, &limits.max_cpus_per_node)
        {
            let message =
                "`max_cpus_per_node` contradicts sharing = \"exclusive\", which gives a job whole nodes";
            let help = "remove it, or set sharing = \"cores\" in this partition";
            return Err(Fault::new(cap, message, help).against(sharing));
        }
        Ok(limits)
    }

    pub fn sharing(&self) -> Sharing {
        if self.exclusive_by_option { Sharing::Exclusive } else { or_cores(self.sharing.as_ref()) }
    }

    pub fn passes(&mut self, option: &Written) -> Result<bool, Fault> {
        let is = |word: &str| option.value.eq_ignore_ascii_case(word);
        let is_number = |number: &u32| option.value.parse() == Ok(*number);
        match option.name {
            "OverSubscribe" | "Shared" => match (&self.sharing, &self.max_cpus_per_node) {
                (None, Some((_, cap))) if is("exclusive") => {
                    Err(option.contradicts("`max_cpus_per_node`", cap))
                }
                (None, None) if is("exclusive") => {
                    self.exclusive_by_option = true;
                    Ok(false)
                }
                _ => option.yields_to(&self.sharing, "`sharing`", |sharing| match sharing {
                    Sharing::Cores => is("no"),
                    Sharing::Exclusive => is("exclusive"),
                }),
            },
            "Exclusive" => {
                let is_whole = is("node") || is("topo");
                self.exclusive_by_option = is_whole || (self.exclusive_by_option && is("user"));
                match &self.sharing {
                    Some((sharing, span)) if (*sharing == Sharing::Exclusive) != is_whole => {
                        Err(option.contradicts("`sharing`", span))
                    }
                    _ => Ok(true),
                }
            }
            "DefaultTime" => {
                option.settle(values::time_limit(&option.text())?, "`default_time`", &mut self.default_time)
            }
            "DefCpuPerGPU" => option.yields_to(&self.cpus_per_gpu, "`cpus_per_gpu`", is_number),
            "MaxCPUsPerNode" => match &self.sharing {
                Some((Sharing::Exclusive, span)) => Err(option.contradicts("`sharing`", span)),
                _ => option.yields_to(&self.max_cpus_per_node, "`max_cpus_per_node`", is_number),
            },
            // The limits become the partition's QOS, of which it has one.
            "QOS" => option.yields_to(&self.per_user, "`per_user`", |_| false),
            _ => Ok(true),
        }
    }

    pub fn check_time(&self, table: &Table, max_time: Option<&(Option<u32>, Span)>) -> Result<(), Fault> {
        match (&self.default_time, max_time) {
            (Some((default, span)), Some((Some(max), max_span)))
                if default.is_none_or(|default| default > *max) =>
            {
                let written = |key, option| if table.get(key).is_some() { key } else { option };
                let (default, max) = (written("default_time", "DefaultTime"), written("max_time", "MaxTime"));
                let help = format!("lower `{default}`, or raise `{max}`");
                Err(Fault::new(span, format!("`{default}` is above `{max}`"), help).against(max_span))
            }
            _ => Ok(()),
        }
    }
}

fn per_user(field: &Field, accounting: bool) -> Result<UserLimits, Fault> {
    let table = field.table()?;
    let count = |name| table.optional(name, |field| field.number(&USER_LIMITS));
    let limits = UserLimits {
        running_jobs: count("running_jobs")?,
        submitted_jobs: count("submitted_jobs")?,
        nodes: count("nodes")?,
        cpus: count("cpus")?,
        gpus: count("gpus")?,
        memory_mib: table.optional("memory", |field| Ok(values::size(field, 1..=MAX_MEMORY_MIB)? >> 20))?,
    };
    if limits == UserLimits::default() {
        let help = format!("remove it, or {}", one_of(PER_USER.keys.iter().map(|key| key.name)));
        return Err(Fault::new(&field.span(), "`per_user` sets no limit", help));
    }
    if !accounting {
        let message = "`per_user` needs the accounting database, where Slurm keeps such limits";
        return Err(Fault::new(&field.key.span, message, "set accounting = true in [slurm], or remove it"));
    }
    Ok(limits)
}
