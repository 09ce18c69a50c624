//! From the accounting database: shares, budgets and the limits for each user. Any other limit is listed.

use std::collections::{BTreeMap, HashSet};

use protocol::{HandSet, Row};
use slurm::{
    accounting::{Association, Database, resources},
    impact::enforces_accounts,
};
use spec::{Budget, Period, SlurmAccount};

use super::ledger::Ledger;
use crate::{
    SlurmFiles,
    file::{ClusterFile, Options, inline, size},
    probe,
};

const MINUTES: &str = "GrpTRESMins";
const MOST_LISTED: usize = 50;

pub fn carry_over(files: &SlurmFiles, database: &Database, file: &mut ClusterFile, ledger: &mut Ledger) {
    let mut rest = Vec::new();
    for row in database.associations() {
        let mut by_hand = HandSet::of_association(row);
        if let Some(account) = account(files, database, row, ledger) {
            // A budget overrides the association's own limit.
            by_hand.limits.retain(|key, _| account.budget.is_none() || key != MINUTES);
            file.accounts.push(account);
        }
        rest.push(by_hand);
    }
    let taken = per_user(database, file);
    rest.extend(
        database
            .qos
            .iter()
            .filter(|(name, _)| !taken.contains(*name))
            .map(|(name, qos)| HandSet::of_qos(name, qos)),
    );
    rest.retain(|by_hand| !by_hand.limits.is_empty());
    for by_hand in rest.iter().take(MOST_LISTED) {
        ledger.note(format!("{by_hand}; no key stands for that, so it stays in Slurm's database"));
    }
    if rest.len() > MOST_LISTED {
        ledger.note(format!(
            "{} more have limits that stay there; `beowright check` lists all",
            rest.len() - MOST_LISTED
        ));
    }
    let has_limits = !taken.is_empty() || file.accounts.iter().any(|account| account.budget.is_some());
    if has_limits && !enforces_accounts(&files.conf) {
        file.options.retain(|(key, _)| *key != "AccountingStorageEnforce");
        ledger.note("Slurm does not enforce its limits now; after `apply` it does, and only users whom its database knows can submit");
    }
}

/// `None` for one that needs no table, or can have none.
fn account(
    files: &SlurmFiles,
    database: &Database,
    row: &Association,
    ledger: &mut Ledger,
) -> Option<SlurmAccount> {
    let shares =
        row.shares.filter(|&shares| row.user.is_empty() && probe::account(&row.account, shares).is_ok())?;
    let budget = own_budget(files, database, &row.account).or_else(|| budget(files, database, row, ledger));
    let account =
        SlurmAccount { name: row.account.clone(), shares: shares.try_into().ok()?, budget, group: None };
    (shares != 1 || budget.is_some()).then_some(account)
}

/// `None` where it limits other resources too.
fn in_hours(minutes: &str, period: Period) -> Option<Budget> {
    let hours = |(name, minutes): (String, u64)| {
        Some((name, i32::try_from(minutes.div_ceil(60)).ok()?.unsigned_abs()))
    };
    let mut hours: BTreeMap<_, _> = resources(minutes).map(hours).collect::<Option<_>>()?;
    let (gpu_hours, core_hours) = (hours.remove("gres/gpu"), hours.remove("cpu"));
    (hours.is_empty() && gpu_hours.or(core_hours).is_some()).then_some(Budget {
        gpu_hours,
        core_hours,
        period,
    })
}

/// One that Beowright has set up.
fn own_budget(files: &SlurmFiles, database: &Database, account: &str) -> Option<Budget> {
    let (_, name) =
        files.periods.lines().filter_map(|line| line.split_once(' ')).find(|(own, _)| *own == account)?;
    let period = Period::ALL.into_iter().find(|period| period.name() == name)?;
    in_hours(database.qos.get(&Row::budget_qos(account))?.limits.get(MINUTES)?, period)
}

fn budget(files: &SlurmFiles, database: &Database, row: &Association, ledger: &mut Ledger) -> Option<Budget> {
    let reset = files.conf.get("PriorityUsageResetPeriod").unwrap_or("NONE").to_ascii_uppercase();
    let period = match reset.as_str() {
        "DAILY" => Period::Day,
        "NONE" | "MONTHLY" => Period::Month,
        "QUARTERLY" => Period::Quarter,
        "YEARLY" => Period::Year,
        _ => return None,
    };
    // A budget leaves an account no choice of QOS, and counts no account below it that has a budget of its own.
    let allowed = database.lineage(&row.account).find_map(|row| row.limits.get("QOS"));
    let has_one_qos =
        allowed.is_none_or(|list| database.qos.get(list).is_some_and(|qos| qos.limits.is_empty()));
    let is_leaf = database.of_user("").iter().all(|other| other.parent != row.account);
    let counts_use = files.conf.get("PriorityType").is_none_or(|plugin| plugin.ends_with("multifactor"));
    let budget =
        in_hours(row.limits.get(MINUTES)?, period).filter(|_| has_one_qos && is_leaf && counts_use)?;
    let guess =
        if reset == "NONE" { "; Slurm has no period for it, so check that `period` is right" } else { "" };
    ledger.note(format!(
        "the {MINUTES} of {} becomes a budget in whole hours, which counts from the first `apply` on{guess}",
        row.account
    ));
    Some(budget)
}

/// Takes over each QOS that one partition has to itself, and that holds nothing but such limits. Returns their names.
fn per_user(database: &Database, file: &mut ClusterFile) -> HashSet<String> {
    let qos_of = |options: &Options| {
        options.iter().find(|(key, _)| *key == "QOS").map(|(_, name)| name.to_lowercase())
    };
    let named: Vec<_> = file.partitions.iter().map(|partition| qos_of(&partition.options)).collect();
    let mut taken = HashSet::new();
    for (partition, name) in file.partitions.iter_mut().zip(&named) {
        let is_alone = named.iter().filter(|other| *other == name).count() == 1;
        let Some(name) = name.as_ref().filter(|_| is_alone) else { continue };
        let Some(keys) = keys_of(database, name) else { continue };
        partition.per_user = keys;
        partition.options.retain(|(key, _)| *key != "QOS");
        taken.insert(name.clone());
    }
    taken
}

fn keys_of(database: &Database, qos: &str) -> Option<Vec<(&'static str, String)>> {
    database.qos.get(qos).filter(|own| {
        let is_per_user = own.limits.keys().all(|key| Row::PER_USER.contains(&key.as_str()));
        // What else was set on one of ours stays with it.
        is_per_user || qos.starts_with(Row::PARTITION_PREFIX)
    })?;
    let key = |(name, figure): (String, u64)| {
        Some(match name.as_str() {
            Row::RUNNING_JOBS => ("running_jobs", figure.to_string()),
            Row::SUBMITTED_JOBS => ("submitted_jobs", figure.to_string()),
            "node" => ("nodes", figure.to_string()),
            "cpu" => ("cpus", figure.to_string()),
            "gres/gpu" => ("gpus", figure.to_string()),
            "mem" => ("memory", size(figure)),
            _ => return None,
        })
    };
    let keys: Vec<_> =
        Row::Limits(qos.to_owned()).found_in(database)?.into_iter().map(key).collect::<Option<_>>()?;
    probe::per_user(&inline(keys.iter().cloned())).is_ok().then_some(keys)
}
