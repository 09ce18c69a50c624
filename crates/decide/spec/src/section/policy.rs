//! Budgets and preemption, and the options of Slurm that would defeat them.

use std::collections::HashSet;

use slurm::options::Scope;

use super::{notes::Notes, options};
use crate::{
    Budget, Partition, Period, SlurmAccount,
    fault::{Fault, Faults, Span},
    field::Table,
    layout::{BUDGET_HOURS, PERIODS},
};

pub fn budget(account: &Table, has_database: bool) -> Result<Option<Budget>, Fault> {
    let hours = |key| account.optional(key, |field| field.number(&BUDGET_HOURS));
    let (gpu_hours, core_hours) = (hours("gpu_hours")?, hours("core_hours")?);
    let period = account.located("period", |field| field.choice(PERIODS, Period::ALL))?;
    match (account.get("gpu_hours").or(account.get("core_hours")), period) {
        (None, None) => Ok(None),
        (None, Some((_, span))) => Err(Fault::new(
            &span,
            "this `period` has no budget",
            "add `gpu_hours` or `core_hours`, or remove it",
        )),
        (Some(field), _) if !has_database => Err(Fault::new(
            &field.key.span,
            "a budget needs the accounting database, where Slurm keeps such limits",
            "set accounting = true in [slurm], or remove it",
        )),
        (Some(_), period) => Ok(Some(Budget {
            gpu_hours,
            core_hours,
            period: period.map_or(Period::Month, |(period, _)| period),
        })),
    }
}

/// `accounts` and `partitions` are in the order of their tables in `slurm`.
pub fn check_options(
    slurm: &Table,
    accounts: &[SlurmAccount],
    partitions: &[Partition],
) -> Result<(), Faults> {
    let places = |name| Ok::<_, Fault>(slurm.fields_of(name)?.into_iter().map(|field| field.key.span));
    let budgets: Vec<(Budget, Span)> = accounts
        .iter()
        .zip(places("accounts")?)
        .filter_map(|(account, span)| Some((account.budget?, span)))
        .collect();
    let preemptible =
        partitions.iter().zip(places("partitions")?).find(|(partition, _)| partition.preemptible);
    let preemptible = preemptible.map(|(_, span)| span);
    options::read(slurm, Scope::Global, |option| {
        let value = option.value.to_ascii_lowercase();
        let any_budget =
            |is_defeated: bool| budgets.first().filter(|_| is_defeated).map(|(_, span)| ("a budget", span));
        let preemption = |is_defeated: bool| {
            preemptible.as_ref().filter(|_| is_defeated).map(|span| ("`preemptible`", span))
        };
        let defeated = match option.name {
            // Only that plugin counts use.
            "PriorityType" => any_budget(!value.ends_with("multifactor")),
            "AccountingStorageEnforce" => any_budget(["", "0", "none"].contains(&value.as_str())),
            "PriorityUsageResetPeriod" => {
                (budgets.iter().find(|(budget, _)| !budget.period.survives_reset(&value)))
                    .map(|(_, span)| ("the period of a budget", span))
            }
            "PreemptType" => preemption(!value.ends_with("partition_prio")),
            "PreemptMode" => preemption(value == "off"),
            _ => None,
        };
        defeated.map_or(Ok(false), |(key, span)| Err(option.contradicts(key, span)))
    })
    .map(drop)
}

pub fn note_idle_preemption(partitions: &[Partition], notes: &mut Notes) {
    let (yielding, firm): (Vec<_>, Vec<_>) = partitions.iter().partition(|partition| partition.preemptible);
    if yielding.is_empty() {
        return;
    }
    let wanted: HashSet<_> = firm.iter().flat_map(|partition| &partition.nodes).collect();
    for partition in yielding.iter().filter(|own| !own.nodes.iter().any(|node| wanted.contains(node))) {
        let cause =
            format!("the partition {} shares no node with one that is not preemptible", partition.name);
        notes.no_effect(&cause, &["`preemptible`".to_owned()]);
    }
}
