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
        move_jobs(&of_qos, |_| true)?;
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
    let new =
        default.or(inherited("DefaultQOS")).unwrap_or(if choice.contains(',') { USUAL_QOS } else { &choice });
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
    move_jobs(&format!("--account={accounts}"), |qos| choice.split(',').all(|allowed| allowed != qos))?;
    set(format!("QOS={}", allowed.join(",")), default.unwrap_or("-1"))
}

/// Gives waiting jobs their account's default QOS. Slurm does not change that of a running job.
fn move_jobs(selection: &str, must_move: impl Fn(&str) -> bool) -> Result<()> {
    let queue = run(&["squeue", "--all", "--noheader", "--states=PENDING", "--format=%A %q", selection])?;
    let jobs = queue.lines().filter_map(|line| line.split_once(' '));
    let ids: Vec<_> = jobs.filter(|(_, qos)| must_move(qos)).map(|(id, _)| id).collect();
    for ids in ids.chunks(500) {
        // It complains of each that has started meanwhile, and moves the others.
        let _ = run(&["scontrol", "update", &format!("JobId={}", ids.join(",")), "QOS="]);
    }
    Ok(())
}
