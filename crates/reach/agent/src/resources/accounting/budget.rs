//! An account's budget: its QOS, and the account's tie to it. Jobs that wait move along, or Slurm would hold them.

use std::collections::BTreeSet;

use protocol::{Figures, Row};
use slurm::accounting::{Database, USUAL_QOS};

use super::{Sides, sacctmgr};
use crate::{
    error::{Error, Result},
    process::run,
};

/// A change of the limits keeps what has been used.
pub fn set(account: &str, Sides { before, after }: &Sides<Option<Figures>>) -> Result<()> {
    let qos = Row::budget_qos(account);
    let named = format!("name={qos}");
    let Some(after) = after else {
        let of_qos = format!("--qos={qos}");
        // Jobs that ran when the account lost its budget may have been requeued since.
        let listed =
            sacctmgr(&["list", "association", &format!("account={account}"), "format=DefaultQOS,QOS"])?;
        let (default, allowed) =
            listed.lines().next().and_then(|line| line.split_once('|')).unwrap_or_default();
        move_jobs(
            &of_qos,
            |_| true,
            qos_of_new_jobs(Some(default).filter(|name| !name.is_empty()), allowed),
        )?;
        if !run(&["squeue", "--all", "--noheader", "--states=RUNNING,SUSPENDED", &of_qos])?.is_empty() {
            return Err(Error::InUse(format!(
                "{account} has no budget any more, and the QOS {qos} goes with the first apply after its last job"
            )));
        }
        return sacctmgr(&["delete", "qos", "where", &named]).map(drop);
    };
    if before.is_none() {
        sacctmgr(&["add", "qos", &qos])?;
    }
    let names: BTreeSet<_> = before.iter().flatten().chain(after).map(|(name, _)| name).collect();
    let minutes = names.into_iter().filter_map(|name| {
        let limit = after.get(name).map_or("-1".to_owned(), u64::to_string);
        Some(format!("{}={limit}", name.strip_suffix(Row::MINUTES)?))
    });
    let minutes = Vec::from_iter(minutes).join(",");
    let flags: Vec<_> = Row::BUDGET_FLAGS.into_iter().filter(|flag| after.contains_key(*flag)).collect();
    let dropped: Vec<_> = Row::BUDGET_FLAGS.into_iter().filter(|flag| !flags.contains(flag)).collect();
    for (key, value) in [("Flags+", flags.join(",")), ("Flags-", dropped.join(",")), ("GrpTRESMins", minutes)]
    {
        if !value.is_empty() {
            sacctmgr(&["modify", "qos", "where", &named, "set", &format!("{key}={value}")])?;
        }
    }
    Ok(())
}

/// Without figures, the account inherits its QOS again.
pub fn set_charging(
    database: &Database,
    cluster: &str,
    account: &str,
    wanted: Option<&Figures>,
) -> Result<()> {
    let names = |prefix: &str| {
        Vec::from_iter(wanted.into_iter().flatten().filter_map(|(name, _)| name.strip_prefix(prefix)))
    };
    let (allowed, default) = (names(Row::ALLOWED_QOS), names(Row::DEFAULT_QOS).pop());
    let inherited =
        |key: &str| database.lineage(account).skip(1).find_map(|row| row.limits.get(key)).map(String::as_str);
    let choice =
        if allowed.is_empty() { inherited("QOS").unwrap_or(USUAL_QOS).to_owned() } else { allowed.join(",") };
    let new = qos_of_new_jobs(default.or(inherited("DefaultQOS")), &choice);
    let set = |allowed: String, default: &str| {
        let (named, in_cluster) = (format!("name={account}"), format!("cluster={cluster}"));
        let default = format!("DefaultQOS={default}");
        sacctmgr(&["modify", "account", "where", &named, &in_cluster, "set", &allowed, &default]).map(drop)
    };
    // Both are allowed while the jobs move.
    set(format!("QOS+={new}"), new)?;
    let below = database.of_user("").iter().map(|row| row.account.as_str());
    let below = below.filter(|name| database.lineage(name).any(|row| row.account == account));
    let accounts = Vec::from_iter(below.chain([account])).join(",");
    let budget = Row::budget_qos(account);
    // An account below may have a budget of its own.
    let must_move =
        |qos: &str| if new == budget { !qos.starts_with(Row::BUDGET_PREFIX) } else { qos == budget };
    move_jobs(&format!("--account={accounts}"), must_move, new)?;
    set(format!("QOS={}", allowed.join(",")), default.unwrap_or("-1"))
}

/// As Slurm chooses it. `allowed` is a list.
fn qos_of_new_jobs<'a>(default: Option<&'a str>, allowed: &'a str) -> &'a str {
    default.unwrap_or(if allowed.is_empty() || allowed.contains(',') { USUAL_QOS } else { allowed })
}

/// Only those that wait: Slurm does not change the QOS of a running job.
fn move_jobs(selection: &str, must_move: impl Fn(&str) -> bool, qos: &str) -> Result<()> {
    let waiting = || -> Result<BTreeSet<String>> {
        let queue = run(&["squeue", "--all", "--noheader", "--states=PENDING", "--format=%A %q", selection])?;
        let jobs = queue.lines().filter_map(|line| line.split_once(' '));
        Ok(jobs.filter(|(_, own)| must_move(own)).map(|(id, _)| id.to_owned()).collect())
    };
    for ids in Vec::from_iter(waiting()?).chunks(500) {
        let outcome =
            run(&["scontrol", "update", &format!("JobId={}", ids.join(",")), &format!("QOS={qos}")]);
        // It also complains of each job that has started meanwhile, and moves the others.
        if outcome.is_err() && waiting()?.iter().any(|id| ids.contains(id)) {
            return outcome.map(drop);
        }
    }
    Ok(())
}
