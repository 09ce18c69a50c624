//! Shows the limits in Slurm's database that the cluster file does not set.

use connection::Connection;
use protocol::{HandSet, Problem};
use slurm::{Conf, impact::has_database};
use spec::Cluster;

const SHOWN: usize = 10;

/// `present` is the controller's `slurm.conf`. A database that does not answer shows in the plan's changes.
pub fn warning(connection: &Connection, cluster: &Cluster, present: Option<&Conf>) -> Option<Problem> {
    present.filter(|conf| cluster.slurm.accounting.is_some() && has_database(conf))?;
    let all = HandSet::all(&connection.slurm().database(&cluster.name).ok()?);
    let mut lines: String = all.iter().take(SHOWN).map(|found| format!("\n  {found}")).collect();
    if all.len() > SHOWN {
        lines += &format!("\n  and {} more, which `beowright check` lists", all.len() - SHOWN);
    }
    (!all.is_empty()).then(|| {
        Problem::new(
            format!("Slurm's database has limits that the cluster file does not set:{lines}"),
            "they stay, unless this plan shows otherwise; `sacctmgr modify ... set LIMIT=-1` clears one",
        )
    })
}
